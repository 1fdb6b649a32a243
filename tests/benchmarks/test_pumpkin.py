import json

import pytest
from hypothesis import given

from autojudge.errors import InputError
from autojudge_benchmarks.pumpkin import BENCHMARK
from autojudge_benchmarks.stats.scoring import score
from tests.benchmarks.fixtures import pumpkin
from tests.benchmarks.fixtures.pumpkin import BARE, CRASHED, LARGE, LEAK, SMALL_NAME, WRAPPED
from tests.benchmarks.leaks import sent, text_of
from tests.benchmarks.scorecard import Scorecard, judged, junk


@pytest.fixture(scope="module")
def cases(tmp_path_factory):
    return {
        case.trace_id: case
        for case in BENCHMARK.dataset.read(pumpkin.write(tmp_path_factory.mktemp("p")), None)
    }


def test_a_judge_sees_each_message_once_in_order_of_time_and_no_leak(cases):
    assert LEAK not in sent(BENCHMARK, cases.values())
    trace = cases[BARE].trace
    assert (trace.task, cases[BARE].answer) == (pumpkin.QUESTION, LEAK)
    assert [(step.id, step.speaker, step.text) for step in trace.steps] == [
        ("pool_1", "system", "agent Writer: Answer briefly.\nagent Finder\ngraph: Finder --> Writer"),
        ("Finder_1", "system", "Search."),
        ("Finder_2", "user", pumpkin.QUESTION),
        ("Finder_3", "Finder", '[tool call] search({"q": "ferry"})'),
        ("Finder_4", "search", "The ferry began in 1931."),
        ("Finder_5", "Finder", "1931, by the harbour's records."),
        ("Writer_1", "user", "Finder says 1931."),
        ("Writer_2", "Writer", "It was 1931."),
        ("response_1", "system", "1931"),
    ]
    assert cases[WRAPPED].trace.steps == trace.steps


def test_groups_labels_and_a_crashed_run(cases):
    assert {key: (case.subset, case.label["score"], case.defects) for key, case in cases.items()} == {
        BARE: ("small", "ideal", []),
        WRAPPED: ("small", "ideal", []),
        CRASHED: ("small", "poor", ["run crashed and has no pool"]),
        LARGE: ("large", "poor", []),
    }
    assert "The pool could not be built." in text_of(cases[CRASHED].trace)


@pytest.mark.parametrize("form", ["list", "lines", "download"])
def test_other_exports_and_a_label_without_a_trace(tmp_path, cases, form):
    record = pumpkin.trace(BARE, SMALL_NAME)
    download = {"trace": record | {"observations": []}, "observations": record["observations"]}
    value = {"list": [record], "lines": record, "download": download}[form]
    (tmp_path / ("export.jsonl" if form == "lines" else "export.json")).write_text(json.dumps(value))
    (tmp_path / "labels.csv").write_text(
        f"trace_id;ht\n{BARE};1\n{WRAPPED};0\n{LARGE};?\n", encoding="utf-8-sig"
    )
    (tmp_path / "predictions.jsonl").write_text(json.dumps({"trace_id": BARE, "verdict": None}))
    present, absent, unlabelled = BENCHMARK.dataset.read(tmp_path, None)
    assert present == cases[BARE]
    assert (absent.subset, absent.trace, absent.error) == ("small", None, "the export lacks this trace")
    assert (unlabelled.label, unlabelled.defects) == (None, ["label is neither success nor failure"])


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("more.csv", f"trace_id,ht\n{BARE.upper()},0\n", "more.csv, line 2: a+ is labelled twice"),
        ("more.csv", f"{'e' * 32},1\n", "more.csv: needs a header"),
        ("more.json", '{"id": "e"}', "more.json: not a Langfuse trace"),
        ("more.json", '{"id": ', "more.json: not valid JSON"),
    ],
)
def test_bad_input_is_named(tmp_path, name, text, message):
    (pumpkin.write(tmp_path) / name).write_text(text)
    with pytest.raises(InputError, match=message):
        list(BENCHMARK.dataset.read(tmp_path, None))


def test_labels_alone_can_be_scored_but_not_judged(tmp_path):
    labels = tmp_path / "labels.csv"
    labels.write_text(f"trace_id,ht\n{BARE},1\n{LARGE},0\n")
    cases = list(BENCHMARK.dataset.read_labels(labels, ["small"]))
    assert cases[0].defects == ["group unknown, taken as small"]
    figure = score(BENCHMARK.scorer, judged(cases, {BARE: {"score": "ideal"}, LARGE: {"score": "poor"}}))[0]
    assert (figure.metric, figure.value, figure.baseline) == ("f1", 1, pytest.approx(2 / 3))
    with pytest.raises(InputError, match="not public"):
        list(BENCHMARK.dataset.read(labels, None))


@given(junk("score", "good"))
def test_junk_is_scored_as_wrong(cases, verdict):
    assert Scorecard(BENCHMARK, judged(cases.values(), dict.fromkeys(cases, verdict))).strict["accuracy"] == 0


@pytest.mark.parametrize("name", ["noisy", "always_ideal", "missing", "malformed"])
def test_oracle_figures(shared, tmp_path, name):
    gold, given = (
        json.loads((shared / f"oracles/pumpkin/{file}.json").read_bytes()) for file in ("gold", name)
    )
    (tmp_path / "large.csv").write_text(
        "trace_id,ht\n" + "".join(f"{key},{ht}\n" for key, ht in gold.items())
    )
    verdicts = {key: {"score": said} for key, said in given["predictions"].items()}
    rows = judged(BENCHMARK.dataset.read_labels(tmp_path, None), verdicts)

    def check(rows, protocol, expected):
        card = Scorecard(BENCHMARK, rows)
        n, tp, fp, fn, tn = (expected[count] for count in ("n", "tp", "fp", "fn", "tn"))
        rates = {"f1": expected["f1"], "precision": tp / (tp + fp), "recall": tp / (tp + fn)}
        assert getattr(card, protocol) == pytest.approx(rates | {"accuracy": (tp + tn) / n})
        assert card.n[protocol, "f1"] == n

    check(rows, "strict", given["strict"])
    check(
        [row for row in rows if BENCHMARK.scorer.scored_part(row.verdict) is not None],
        "strict",
        given["autojudge_rule"],
    )
    if given["official"] == "KeyError":
        exact = sum(said in ("ideal", "fair", "poor") for said in given["predictions"].values())
        assert Scorecard(BENCHMARK, rows).n["official", "f1"] == exact
    else:
        check(rows, "official", given["official"])
