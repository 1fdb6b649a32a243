from autojudge.plumbing.text import count_tokens
from autojudge_benchmarks.registry import load
from tests.benchmarks.leaks import text_of


def test_the_sample_is_small_and_every_label_is_a_valid_verdict():
    sample = load("sample")
    cases = list(sample.dataset.read(sample.dataset.folder, None))
    assert len(cases) == 6
    assert len(sample.objective.taxonomy) < 500
    assert "model-labelled" in sample.notice
    for case in cases:
        assert count_tokens(text_of(case.trace)) < 450
        assert case.label["reason"] not in text_of(case.trace)
        assert sample.objective.schema.bind(case.trace).problems(case.label) == []
        assert case.defects == []
