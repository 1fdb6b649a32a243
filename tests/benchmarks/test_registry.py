import shutil

import pytest

from autojudge.errors import InputError
from autojudge_benchmarks.registry import NAMES, load
from tests.benchmarks.fixtures import own_benchmark
from tests.benchmarks.predicting import figures_for


@pytest.mark.parametrize("name", NAMES)
def test_every_bundled_benchmark_is_whole(name):
    benchmark = load(name)
    assert benchmark.name == name
    assert (benchmark.folder / "README.md").is_file()
    assert set(benchmark.scorer.scored_fields) <= benchmark.objective.schema.fields.keys()
    assert {subset for subset, _, _ in benchmark.published} <= {*benchmark.dataset.subsets, "all"}


def test_an_unknown_name_lists_the_known_ones():
    with pytest.raises(InputError, match=r"'whoandwhen' is neither .*who_and_when, trail"):
        load("whoandwhen")


@pytest.fixture
def data(tmp_path):
    return own_benchmark.write(tmp_path)


def edited(data, *changes):
    reader = data.parent / "support/reader.py"
    for old, new in changes:
        assert old in reader.read_text()
        reader.write_text(reader.read_text().replace(old, new))
    return load(str(reader.parent))


def test_the_docs_page_loads_reads_and_scores(data):
    benchmark = edited(data)
    cases = list(benchmark.dataset.read(data, None))
    assert [(case.trace.id, case.trace.speakers) for case in cases] == [
        ("a", ["agent", "customer"]),
        ("b", ["agent"]),
    ]
    figures = figures_for(benchmark, cases, {"a": {"solved": True}, "b": {"solved": True}}, data.parent)
    assert (benchmark.name, benchmark.scorer.headline) == ("support", ("solved_accuracy",))
    assert [figure.value for figure in figures.values()][:4] == [0.5, 2 / 3, 0.5, 1]


def test_the_attribution_scorer_can_be_chosen(data):
    shutil.copyfile(load("sample").folder / "schema.json", data.parent / "support/schema.json")
    label = '{"agent": "agent", "step": 0}'
    benchmark = edited(data, ('"fields"', '"attribution"'), ('{"solved": chat["solved"]}', label))
    figures = figures_for(
        benchmark, benchmark.dataset.read(data, None), {"a": {"agent": "Agent", "step": 1}}, data.parent
    )
    assert [figures["test", "strict", name].value for name in benchmark.scorer.headline] == [0.5, 0]


def test_the_version_follows_the_reader(data):
    assert (
        edited(data).dataset.version
        == edited(data).dataset.version
        != edited(data, ("number", "place")).dataset.version
    )


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('chat["turns"]', 'chat["trns"]', r"reader\.py, line 12: KeyError: 'trns'"),
        ("def read(data):", "def read(data)", r"reader\.py: SyntaxError.*line 9"),
        ("def read", "def load", r"define read\(data\)"),
        ('"fields"', '"best"', 'SCORER must be "fields" or "attribution"'),
        ('"fields"', '"attribution"', "'agent' is scored, but"),
        ('"test"', '"dev"', "'dev' is not in SUBSETS"),
        ('chat["id"]', '"a"', "more than one trace has the id 'a'"),
        ('{"solved":', '{"slved":', "must be None or a dict with solved"),
    ],
)
def test_a_fault_in_a_users_reader_is_one_clear_line(data, old, new, message):
    with pytest.raises(InputError, match=message):
        list(edited(data, (old, new)).dataset.read(data, None))
