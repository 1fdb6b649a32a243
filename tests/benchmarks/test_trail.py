import json
import shutil

import pytest
from hypothesis import given

from autojudge.errors import InputError
from autojudge_benchmarks.stats.scoring import score
from autojudge_benchmarks.trail import BENCHMARK
from autojudge_benchmarks.trail.categories import CATEGORIES, official_category, strict_category
from tests.benchmarks.fixtures import trail
from tests.benchmarks.fixtures.trail import CLEAN, LEAK, ORPHANS, PLAIN, REPAIRED, SWE, Run
from tests.benchmarks.leaks import sent, text_of
from tests.benchmarks.scorecard import Scorecard, judged, junk


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return trail.write(tmp_path_factory.mktemp("trail"))


@pytest.fixture(scope="module")
def cases(data):
    return {case.trace_id: case for case in BENCHMARK.dataset.read(data, None)}


def read_one(folder, record):
    (folder / "GAIA").mkdir()
    (folder / "GAIA" / "one.json").write_text(json.dumps(record))
    [case] = BENCHMARK.dataset.read(folder, None)
    return case.trace


def test_no_leak_reaches_a_judge(cases):
    assert len(cases) == 5
    assert LEAK not in sent(BENCHMARK, cases.values())
    assert cases[PLAIN].answer == cases[SWE].answer == LEAK
    assert cases[PLAIN].trace.task == trail.TASK
    assert "OSError: disk full" in text_of(cases[SWE].trace)


@pytest.mark.parametrize("steps", [3, 14])
def test_repeated_history_is_left_out_and_nothing_else(tmp_path, steps):
    run = Run(PLAIN)
    record = run.gaia(steps)
    trace = read_one(tmp_path, record)
    text = text_of(trace)
    assert len(text.encode()) <= len(json.dumps(record)) / 4
    assert [step for step in trace.step_ids if step in run.calls] == run.calls
    assert trail.ERROR in text
    for role, message in run.history:
        assert text.count(message.split("Execution logs:\n")[-1]) == 1, role


@pytest.mark.parametrize("lost", [("input.value", "output.value"), ("llm.",), ("llm.input_messages.0.",)])
def test_either_copy_of_a_model_call_is_enough(tmp_path, lost):
    run = Run(PLAIN)
    run.history += [("user", f"note {number}.") for number in range(11)]
    span = run.model_call("Seven.")
    span["span_attributes"] = {k: v for k, v in span["span_attributes"].items() if not k.startswith(lost)}
    [step] = read_one(tmp_path, run.record(span)).steps
    places = [step.text.index(text) for _, text in run.history]
    assert places == sorted(places)


def test_a_reply_that_only_calls_a_tool_and_a_message_that_recurs_are_shown(tmp_path):
    run = Run(PLAIN)
    spans = []
    for _ in range(2):
        run.history.append(("tool-response", "Nothing found."))
        spans.append(run.model_call(""))
        call = "llm.output_messages.0.message.tool_calls.0.tool_call.function"
        spans[-1]["span_attributes"] |= {f"{call}.name": "page_down", f"{call}.arguments": '{"": ""}'}
    for step in read_one(tmp_path, run.record(*spans)).steps:
        assert step.text.endswith('Nothing found.\ncall: page_down {"": ""}')


def test_defects_are_reported(cases):
    assert {trace_id: set(case.defects) for trace_id, case in cases.items()} == {
        PLAIN: {"category in a variant spelling", "error labelled twice"},
        REPAIRED: {"label is invalid JSON, repaired"},
        CLEAN: {"label lacks its trace id"},
        SWE: {"category in a variant spelling", "location is not a span id"},
        ORPHANS: {
            "repeated span id",
            "span whose parent is absent",
            "no agent span, so the first prompt is the task",
        },
    }
    assert cases[REPAIRED].label["errors"][0]["evidence"].endswith("[a,]")
    assert trail.TASK in cases[ORPHANS].trace.task


def test_every_form_gives_the_same_cases(data, cases, tmp_path):
    everything = list(cases.values())
    assert list(BENCHMARK.dataset.read(trail.write_parquet(tmp_path), None)) == everything
    for inside, expected in {
        "data": everything,
        "data/SWE Bench": everything[3:],
        "processed_annotations_gaia": everything[:3],
        f"data/GAIA/{PLAIN}.json": everything[:1],
    }.items():
        assert list(BENCHMARK.dataset.read(data / "benchmarking" / inside, None)) == expected


def test_absent_and_broken_traces(data, tmp_path):
    folder = shutil.copytree(data, tmp_path / "copy") / "benchmarking/data/GAIA"
    (folder / f"{PLAIN}.json").unlink()
    case = next(BENCHMARK.dataset.read(tmp_path, ["gaia"]))
    assert (case.trace, case.error) == (None, f"data/GAIA/{PLAIN}.json is absent")
    for broken in ('{"spans": [', "[]", '{"spans": [{}]}'):
        (folder / f"{CLEAN}.json").write_text(broken)
        with pytest.raises(InputError, match=CLEAN):
            list(BENCHMARK.dataset.read(tmp_path, None))
    shutil.rmtree(folder.parent)
    with pytest.raises(InputError, match="clone"):
        list(BENCHMARK.dataset.read(tmp_path, None))
    assert len(list(BENCHMARK.dataset.read_labels(tmp_path, None))) == 5


def test_listing_everything_wins_recall_but_not_f1(cases):
    rows = judged(cases.values(), {trace_id: case.label for trace_id, case in cases.items()})
    figures = {(f.subset, f.metric): f for f in score(BENCHMARK.scorer, rows) if f.protocol == "strict"}
    assert [figures["gaia", name].value for name in BENCHMARK.scorer.headline] == [1] * 5
    assert figures["gaia", "joint_accuracy"].baseline == pytest.approx(2 / 3)
    assert figures["gaia", "joint_f1"].baseline_name == "no errors"
    assert figures["swe_bench", "location_accuracy"].ceiling == 0.75
    assert figures["swe_bench", "weighted_f1"].ceiling == 1
    assert all(map(BENCHMARK.scorer.is_right, rows))


def test_no_verdict_is_no_better_than_a_wrong_one(cases):
    labels = {trace_id: case.label for trace_id, case in cases.items()}
    wrong = {"errors": [{"location": "0" * 16, "category": "Resource Abuse"}]}
    failed, mistaken = (
        Scorecard(BENCHMARK, judged(cases.values(), labels | {CLEAN: verdict})).strict
        for verdict in (None, wrong)
    )
    assert all(failed[name] <= mistaken[name] < 1 for name in BENCHMARK.scorer.headline)


def test_the_schema_and_taxonomy_name_every_category(cases):
    objective = BENCHMARK.objective
    assert objective.schema.fields["errors"]["items"]["properties"]["category"]["enum"] == list(CATEGORIES)
    assert all(f"- {category}:" in objective.taxonomy for category in CATEGORIES)
    case = cases[REPAIRED]
    verdict = {key: case.label[key] for key in ("errors", "scores")}
    assert objective.schema.bind(case.trace).problems(verdict) == []
    assert objective.schema.bind(cases[PLAIN].trace).problems(verdict)


def test_strict_spellings_come_from_a_table():
    variants = ["Context Handling Failure", "Language-Only", "Instruction Non-Compliance", "Tool Selection"]
    variants += ["Task Orchestration Errors", "Task Orchestration Error", "Instruction non complience"]
    variants += [
        "Formatting Error",
        "Goal deviation",
        "Poor Information retrieval",
        " Incorrect Problem Identification",
    ]
    assert all(strict_category(variant) in CATEGORIES for variant in variants)
    assert strict_category("tool") not in CATEGORIES


@given(
    junk("errors", "category", "location", "scores"),
    junk("category", "location", "overall", "reliability_score"),
)
def test_junk_is_scored_as_wrong(cases, verdict, part):
    for shaped in (verdict, {"errors": [part], "scores": [part]}):
        card = Scorecard(BENCHMARK, judged([cases[PLAIN]], {PLAIN: shaped}))
        assert card.strict["joint_f1"] == 0


def oracle(shared, name):
    return json.loads((shared / "oracles/trail" / f"{name}.json").read_bytes())


@pytest.fixture(scope="module")
def gold(shared, tmp_path_factory):
    folder = tmp_path_factory.mktemp("gold") / "processed_annotations_gaia"
    folder.mkdir()
    for trace_id, text in oracle(shared, "gold")["label_file_text"].items():
        (folder / f"{trace_id}.json").write_text(text)
    return list(BENCHMARK.dataset.read_labels(folder, None))


@pytest.mark.parametrize("name", ["perfect", "empty", "noisy", "list_everything", "missing_and_malformed"])
def test_official_figures(shared, gold, name):
    given = oracle(shared, name)
    expected = given["official"]
    card = Scorecard(BENCHMARK, judged(gold, given["prediction_file_text"]))
    for metric in ("weighted_f1", "location_accuracy", "joint_accuracy"):
        assert card.official[metric] == pytest.approx(expected[metric], abs=1e-9)
        assert (card.n["official", metric], card.n["strict", metric]) == (expected["denominator"], 30)
    for category, figures in expected["per_category"].items():
        for metric in ("precision", "recall", "f1"):
            assert card.official[f"{metric}/category:{category}"] == pytest.approx(figures[metric], abs=1e-9)
    for rating in ("reliability", "security", "instruction_adherence", "plan_optimization", "overall"):
        metric, figures = f"{rating}_correlation", expected["correlations"].get(rating, {"r": None, "n": 0})
        assert card.official[metric] == pytest.approx(figures["r"], abs=1e-9)
        assert card.n["official", metric] == figures["n"]


def test_a_row_that_upstream_half_counts_is_left_out(shared, gold):
    given = oracle(shared, "late_exception")
    replies, expected = given["prediction_file_text"], given["official"]
    others = {key: reply for key, reply in replies.items() if key not in expected["skipped_error"]}
    card = Scorecard(BENCHMARK, judged(gold, replies))
    assert card.official == Scorecard(BENCHMARK, judged(gold, others)).official
    assert card.n["official", "location_accuracy"] == expected["denominator"]
    assert card.official["location_accuracy"] <= 1 < expected["location_accuracy"]


def test_official_category_matching(shared):
    expected = oracle(shared, "category_normalisation")
    assert {name: official_category(name) for name in expected} == expected


def test_without_traces_only_categories_have_a_baseline(shared, gold):
    figures = {f.metric: f for f in score(BENCHMARK.scorer, judged(gold, {})) if f.protocol == "official"}
    everything = oracle(shared, "list_everything")["official"]
    assert figures["weighted_f1"].baseline == pytest.approx(everything["weighted_f1"])
    assert figures["location_accuracy"].baseline is None
