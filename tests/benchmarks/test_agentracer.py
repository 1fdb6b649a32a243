import json
import shutil

import pytest

from autojudge.errors import InputError
from autojudge_benchmarks.base import Case
from autojudge_benchmarks.registry import load
from tests.benchmarks.fixtures import agentracer as fixture
from tests.benchmarks.leaks import sent
from tests.benchmarks.predicting import assert_attribution_counts, figures_for

BENCHMARK = load("agentracer")


def read(data, subsets=None):
    return list(BENCHMARK.dataset.read(data, subsets))


@pytest.mark.parametrize("kind", ["perfect", "noisy", "malformed"])
def test_scores_match_the_oracles(shared, tmp_path, kind):
    oracle = json.loads((shared / f"oracles/agentracer/{kind}.json").read_text())
    cases = [Case("code", trace_id, None, label) for trace_id, label in oracle["gold"].items()]
    figures = figures_for(BENCHMARK, cases, oracle["predictions"], tmp_path)
    assert_attribution_counts(figures, "code", "strict", oracle["strict"])
    assert {protocol for _, protocol, _ in figures} == {"strict"}


def test_the_release_gives_its_test_sets_with_their_own_step_numbers(tmp_path):
    cases = read(fixture.write(tmp_path))
    assert [(c.subset, c.trace_id, c.trace.step_ids, c.label["step"]) for c in cases] == [
        ("code", "Algorithm_1_I", [0, 1, 2, 3], 3),
        ("code", "Docs: Python310_2_I", [0, 1], 1),
        ("math", "m", [0, 1], 0),
        ("math", "m#2", [0, 1], 1),
        ("agentic", "g", [1, 2, 3], 3),
    ]
    assert cases[3].defects == ["repeated id"]
    assert (cases[4].trace.speakers, cases[4].answer) == (["assistant"], None)


def test_no_leak_reaches_the_trace(tmp_path):
    cases = read(fixture.write(tmp_path))
    shown = sent(BENCHMARK, cases)
    assert fixture.MARKER not in shown
    assert "attacked" not in shown
    assert shown.count("Algorithm_1_I_solution.py") == 2
    assert cases[0].defects == ["a file name gave away the injected fault"]


def test_a_repeated_prompt_keeps_its_id_and_refers_to_the_first(tmp_path):
    trace = read(fixture.write(tmp_path))[0].trace
    assert (trace.step(1).text, trace.step(3).text) == (fixture.DUMP, "(The same text as step 1.)")


def test_every_form_gives_the_same_cases(tmp_path):
    release = fixture.write(tmp_path / "release")
    code = read(release, ["code"])
    shutil.make_archive(tmp_path / "release", "zip", release)
    assert read(tmp_path / "release.zip") == read(release)
    assert read(fixture.write_parquet(tmp_path / "clone")) == read(tmp_path / "clone") == code
    coding = release / "agentracer-data-v1.0.0/coding"
    assert read(coding) == read(coding / "test.jsonl") == code

    moved = (coding / "test.jsonl").rename(tmp_path / "test.jsonl")
    assert read(moved, ["code"]) == code
    with pytest.raises(InputError, match="say which with --subset"):
        read(moved)


def test_two_copies_are_not_guessed_between(tmp_path):
    fixture.write(tmp_path / "a")
    fixture.write(tmp_path / "b")
    with pytest.raises(InputError, match="point --data at one copy"):
        read(tmp_path)
