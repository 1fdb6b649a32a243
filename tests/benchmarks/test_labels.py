import pytest

from autojudge.errors import InputError
from autojudge.objective import Objective
from autojudge_benchmarks.base import Judged
from autojudge_benchmarks.reading.labels import labelled_benchmark, read_labels
from autojudge_benchmarks.stats.scoring import score
from tests.benchmarks.predicting import write_lines

STEP = {"type": "integer", "x-autojudge": "step"}
FIELDS = {
    "reason": {"type": "string"},
    "solved": {"type": "boolean"},
    "step": {"anyOf": [STEP, {"type": "null"}]},
    "grade": {"enum": ["ideal", "poor"]},
    "tags": {"type": "array", "items": {"type": "string"}},
    "weight": {"type": "number"},
    "errors": {"type": "array", "items": {"type": "object", "properties": {"at": STEP}}},
}
OBJECTIVE = Objective.of("Judge it.", {"type": "object", "properties": FIELDS})
CSV = 'trace_id,solved,step,grade,tags,weight\n007,true,3,ideal,"slow,rude",0.5\n7,false,,poor,[],\n8,,,,,\n'
LABELS = {
    "007": {"solved": True, "step": 3, "grade": "ideal", "tags": ["slow", "rude"], "weight": 0.5},
    "7": {"solved": False, "grade": "poor", "tags": []},
}


def read(folder, text):
    (folder / "labels.csv").write_bytes(text if isinstance(text, bytes) else text.encode())
    return read_labels(folder / "labels.csv", OBJECTIVE.schema)


@pytest.mark.parametrize(
    "text",
    [
        CSV,
        "\ufeff" + CSV.replace("\n", "\r\n"),
        "My labels\n\n" + CSV + "\n,,,,,\n",
        CSV + CSV,
        CSV.replace("0.5", "5E-01"),
        "sep=;\nTrace ID;Solved;Step;Grade;Tags;Weight;By\n"
        "007;YES;3,0;Ideal ;slow, rude;0,5;me\n7;0;;poor;[]\n",
    ],
)
def test_csv_as_spreadsheets_save_it(tmp_path, text):
    assert read(tmp_path, text) == LABELS


def test_json_lines_flat_or_wrapped(tmp_path):
    lines = [{"trace_id": "007", **LABELS["007"]}, {"trace_id": 7, "verdict": LABELS["7"] | {"weight": None}}]
    path = write_lines(tmp_path / "labels.jsonl", [*lines, {"trace_id": "9", "step": None}])
    assert read_labels(path, OBJECTIVE.schema) == LABELS | {"9": {"step": None}}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("id,solved\n1,yes", "no header row with trace_id"),
        ("trace_id,slved\n1,yes", "no labels; .* solved, step"),
        ("trace_id,solved\n1,maybe", "line 2: solved: expected true or false, not 'maybe'"),
        ("trace_id,grade\n1,fair", "expected one of ideal, poor"),
        ('trace_id,weight\n1,"1,234"', "expected a number"),
        ("trace_id,step\n1,1.000", "expected a whole number"),
        ("trace_id,tags\n1,slow,rude", "line 2: more cells than columns"),
        ('trace_id,tags\n1,"slow\n2,rude', "line 2: a quotation mark is never closed"),
        ("trace_id,solved\n1,yes\n1,no", "line 3: trace '1' already has another label"),
        ("trace_id,solved\n,yes", "line 2: a label needs a trace_id"),
        ("trace_id,solved,Solved\n1,yes,no", "more than one column is called solved"),
        ("trace_id,solved\n1,yes".encode("utf-16"), "save it as UTF-8"),
    ],
)
def test_doubtful_labels_are_refused_with_the_cause(tmp_path, text, message):
    with pytest.raises(InputError, match=rf"labels\.csv.*{message}"):
        read(tmp_path, text)


def test_each_field_is_scored_on_the_traces_that_have_its_label():
    labels = {
        "a": {
            "reason": "mine",
            "solved": True,
            "step": 3,
            "tags": ["slow", "rude\u0301"],
            "errors": [{"at": 1}],
        },
        "b": {"solved": True, "tags": ["slow"]},
        "c": {"solved": False, "step": None},
    }
    verdicts = {
        "a": {"solved": True, "step": 3, "tags": ["Rudé", "slow"], "errors": [{"at": 1, "kind": "x"}]},
        "b": {"solved": False, "step": 0, "tags": ["wrong"]},
        "c": None,
    }
    benchmark = labelled_benchmark("mine", OBJECTIVE, labels)
    rows = [Judged("all", name, labels[name], verdicts[name]) for name in labels]
    figures = {figure.metric: figure for figure in score(benchmark, rows)}
    assert {name: (figures[name].value, figures[name].n) for name in benchmark.scorer.headline} == {
        "solved_accuracy": (1 / 3, 3),
        "step_accuracy": (1 / 2, 2),
        "tags_f1": (2 / 3, 2),
        "errors_f1": (1, 1),
    }
    assert (figures["solved_accuracy"].baseline, figures["tags_recall"].baseline) == (2 / 3, 1)
    assert [benchmark.scorer.is_right(row) for row in rows] == [True, False, False]


def test_without_labels_verdicts_can_still_be_compared():
    benchmark = labelled_benchmark("mine", OBJECTIVE, {})
    assert (benchmark.scorer.headline, score(benchmark, []), benchmark.objective) == ((), [], OBJECTIVE)
    assert benchmark.scorer.scored_part({"reason": "a", "solved": True}) == benchmark.scorer.scored_part(
        {"reason": "b", "solved": True}
    )
    assert benchmark.scorer.scored_part({"solved": True}) != benchmark.scorer.scored_part({"solved": False})
