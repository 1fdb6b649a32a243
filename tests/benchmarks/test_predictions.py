import pytest

from autojudge.errors import InputError
from autojudge_benchmarks.reading.predictions import read_predictions
from autojudge_benchmarks.registry import load
from autojudge_benchmarks.stats.scoring import score
from tests.benchmarks.fixtures import who_and_when
from tests.benchmarks.predicting import write_lines

BENCHMARK = load("who_and_when")
VERDICT = {"agent": "WebSurfer", "step": 3}


def read(folder, *lines):
    cases = BENCHMARK.dataset.read(who_and_when.write(folder / "data"), None)
    file = write_lines(folder / "p.jsonl", lines)
    return read_predictions(file, cases, BENCHMARK.dataset.subsets, BENCHMARK.scorer.scored_fields)


def test_every_labelled_trace_is_a_row_whatever_was_predicted(tmp_path):
    rows, notes = read(
        tmp_path,
        {"trace_id": "shared", "subset": "hand_crafted", "verdict": VERDICT},
        {"trace_id": "h2", "verdict": '{"agent": "Orchestrator", "step": "4"}'},
        {"trace_id": "a2", "verdict": "It was the terminal"},
        {"trace_id": "a3", "verdict": [1]},
        {"trace_id": 7, "verdict": VERDICT},
    )
    assert [row.verdict for row in rows[:4]] == [None, "It was the terminal", [1], VERDICT]
    assert [f.value for f in score(BENCHMARK.scorer, rows) if f.metric == "joint_accuracy"] == [0, 1]
    assert notes == [
        "1 prediction names an unknown trace",
        "1 trace has no prediction",
        "2 verdicts have none of the scored fields",
    ]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ({"trace_id": "shared", "verdict": VERDICT}, "'shared' is in algorithm_generated and hand_crafted"),
        ({"trace_id": "h2", "subset": "hand_crafted", "verdict": None}, "'h2' already .* on line 1"),
        ({"trace_id": "a2", "subset": "Hand", "verdict": VERDICT}, "no subset 'Hand'"),
        ({"trace_id": "a2", **VERDICT}, 'each line .* "verdict"'),
        ([], "each line must be an object"),
    ],
)
def test_a_doubtful_line_is_named(tmp_path, line, message):
    with pytest.raises(InputError, match=rf"p\.jsonl, line 2: {message}"):
        read(tmp_path, {"trace_id": "h2", "verdict": VERDICT}, line)


def test_a_file_for_other_data_is_not_a_score_of_zero(tmp_path):
    with pytest.raises(InputError, match="no line names a trace of this data, whose ids are like 'shared'"):
        read(tmp_path, {"trace_id": "1.json", "verdict": VERDICT})
