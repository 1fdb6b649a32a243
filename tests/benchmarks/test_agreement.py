import json
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from autojudge.schemas.output import OutputSchema
from autojudge_benchmarks.base import Judged
from autojudge_benchmarks.reading.labels import read_labels
from autojudge_benchmarks.registry import load
from autojudge_benchmarks.scorers.fields import confusion, field_scorer
from autojudge_benchmarks.stats.scoring import score
from autojudge_benchmarks.stats.traces import Traces
from tests.benchmarks import simulations


def test_agreement_suits_each_kind_of_field(shared):
    folder = shared / "cases/reported"
    schema = OutputSchema.load(folder / "agreement-schema.json")
    labels = read_labels(folder / "agreement-labels.csv", schema)
    answers = map(json.loads, (folder / "agreement-answers.jsonl").read_text().splitlines())
    rows = [Judged("all", a["trace_id"], labels[a["trace_id"]], a["verdict"]) for a in answers]
    found = {figure.metric: figure for figure in score(field_scorer(schema, labels.values()), rows)}
    expected = {"success_accuracy": 0.9, "success_kappa": 0, "kind_accuracy": 0.8, "kind_kappa": 0}
    expected |= {"kind_recall/class:fine": 1, "kind_recall/class:slip": 0, "kind_recall/class:loop": 0}
    expected |= {"near_mean_absolute_error": 1, "near_quadratic_kappa": 0.8}
    expected |= {"far_mean_absolute_error": 3.2, "far_quadratic_kappa": -1}
    assert {name: found[name].value for name in expected} == pytest.approx(expected)
    assert all(found[name].ci_low < found[name].ci_high for name in expected)
    assert confusion(schema, rows)["kind"]["slip"] == {"fine": 1, "slip": 0, "loop": 0, None: 0}


def test_an_explanation_is_known_by_its_type():
    fields = {"理由": {"type": "string"}, "通过": {"type": "boolean"}, "reason": {"enum": ["a", "b"]}}
    schema = OutputSchema.of({"type": "object", "properties": fields})
    label = {"理由": "答案正确", "通过": True}
    scorer = field_scorer(schema, [label])
    assert scorer.scored_fields == ("通过",)
    assert scorer.is_right(Judged("all", "t0", label, {"理由": "无误", "通过": True}))
    assert field_scorer(schema).scored_fields == ("通过", "reason")


def some(values):
    return st.lists(st.sampled_from(values), min_size=1, max_size=3, unique_by=str)


OWN = {
    "yes": {"type": "boolean"},
    "kind": {"enum": ["a", "b", "c"]},
    "rating": {"type": "integer", "minimum": 1, "maximum": 5},
    "tags": {"type": "array", "items": {"enum": ["x", "y", "z"]}},
}
FAULTS = [{"agent_name": name, "error_type": code} for name in "AB" for code in ("FM-1.1", "FM-2.2")]
ERRORS = [{"location": at, "category": name} for at in "12" for name in ("Rate Limiting", "Goal Deviation")]
YES_OR_NO = st.sampled_from(["Yes", "No"])
ANSWERS = {
    "own": st.fixed_dictionaries(
        {
            "yes": st.booleans(),
            "kind": st.sampled_from("abc"),
            "rating": st.integers(1, 5),
            "tags": some("xyz"),
        }
    ),
    "aegis": st.fixed_dictionaries({"faulty_agents": some(FAULTS)}),
    "trail": st.fixed_dictionaries({"errors": some(ERRORS)}),
    "pumpkin": st.fixed_dictionaries({"score": st.sampled_from(["ideal", "poor"])}),
    "agent_reward_bench": st.fixed_dictionaries(
        {
            "success": st.sampled_from(["Successful", "Unsuccessful"]),
            "side": YES_OR_NO,
            "loop": YES_OR_NO,
            "optimal": st.just("2. Suboptimal"),
        }
    ),
    "devai": st.lists(st.sampled_from(["met", "not_met"]), min_size=3, max_size=3).map(
        lambda words: {
            "requirements": [
                {"id": n, "verdict": w, "prerequisites": [], "category": "c"} for n, w in enumerate(words)
            ]
        }
    ),
}
SCORERS = {name: load(name).scorer for name in ANSWERS if name != "own"}
SCORERS["own"] = field_scorer(OutputSchema.of({"type": "object", "properties": OWN}), [OWN])


@pytest.mark.parametrize("name", ANSWERS)
@given(data=st.data())
def test_a_failed_trace_improves_no_strict_figure(name, data):
    pairs = data.draw(st.lists(st.tuples(ANSWERS[name], ANSWERS[name]), min_size=2, max_size=5))
    rows = [Judged("s", str(n), *pair, 0, ["1", "2"], ["A", "B"]) for n, pair in enumerate(pairs)]

    def merits(rows):
        traces, signs = Traces(rows), {"higher": 1, "lower": -1, "neither": 0}
        strict = [metric for metric in SCORERS[name].metrics(traces.rows) if metric.protocol == "strict"]
        return {m.name: signs[m.better] * value for m in strict if (value := traces.value(m)) is not None}

    answered, failed = merits(rows), merits([replace(rows[0], verdict=None), *rows[1:]])
    assert [metric for metric in answered if failed.get(metric, -99) > answered[metric] + 1e-9] == []


def test_agreement_intervals_cover_with_20_labels():
    assert min(simulations.agreement_coverage(traces=20, trials=60).values()) >= 0.93
