"""A panel gives what a pool gives, from one call."""

import json
from pathlib import Path

import pytest

from autojudge import InputError, Judge, Pool
from autojudge.gateway import Session
from autojudge.methods import Plan, judge_trace, prepare_trace
from autojudge.objective import Objective
from autojudge.settings import Settings
from autojudge.standalone import standalone_gateway
from tests import strict
from tests.examples import SCHEMA, TAXONOMY, TRACE, VERDICT, long_trace, write_traces
from tests.runs.helpers import config, table
from tests.stand_in import Text

JUDGES = [
    Judge(name="Sums", instructions="Are the sums right?"),
    Judge(name="Care", instructions="Who checked?"),
]
CITED = {"Sums": (1, "17 times 3 is 41."), "Care": (2, "Nobody said this.")}
# That of the release before the panel.
PROMPT_HASH = "54cb9e183a4fea20f4b34fcc4e5ab32dc1e799abe1cd15abdb0760f1f47f84b9"


@pytest.fixture(autouse=True)
def _pool_file(_apart):
    Pool.of(JUDGES, Judge(name="FINAL_AGGREGATOR", instructions="Prefer the earliest.")).save("pool.json")


def finding(name):
    step, quote = CITED[name]
    candidates = [{"step": step, "quote": quote, "reason": "Why."}]
    return {"candidates": candidates, "answer": f"{name} answers.", "score": "poor"}


def panel(*names, verdict=VERDICT):
    findings = [{"judge": name} | finding(name) for name in names]
    return {
        "findings": findings,
        "candidates": finding("Sums")["candidates"],
        "answer": "",
        "verdict": verdict,
    }


def test_one_call_gives_the_findings_quotations_and_verdict_of_a_pool(server, judge):
    def separately(request):
        if request.stage == "judge":
            return finding("Sums" if 'judge "Sums"' in request.prompt else "Care") | {"verdict": None}
        return finding("Sums") | {"verdict": VERDICT}

    server.script = separately
    pooled = judge(pool="pool.json")
    server.script = lambda request: panel("Sums", "Care")
    together = judge(pool="pool.json", method="panel")

    [request] = server.requests[3:]
    assert all(text in request.own_text for text in ("Are the sums right?", "Who checked?", "the earliest."))
    assert list(request.schema["properties"]) == ["findings", "candidates", "answer", "verdict"]
    assert [found.evidence[0].verified for found in together.findings] == [True, False]
    assert [close.step for close in together.runners_up] == [2]
    assert dict(together) == dict(pooled) == VERDICT
    assert (together.findings, together.evidence) == (pooled.findings, pooled.evidence)


@pytest.mark.parametrize(
    "wrong",
    [
        panel("Care", "Sums"),
        panel("Sums", "Sums"),
        panel("Sums"),
        panel("Sums", "Care", verdict=VERDICT | {"step": 9}),
    ],
)
def test_a_misplaced_or_missing_finding_or_a_bad_verdict_goes_back_to_the_model(server, judge, wrong):
    answers = iter([wrong, panel("Sums", "Care")])
    server.script = lambda request: next(answers)
    verdict = judge(pool="pool.json", method="panel")
    assert [(found.judge, found.justification) for found in verdict.findings] == [
        ("Sums", "Sums answers."),
        ("Care", "Care answers."),
    ]
    assert (dict(verdict), len(server.requests)) == (VERDICT, 2)


@pytest.mark.parametrize("mode", strict.MODES)
@pytest.mark.parametrize("objective", ["failure-attribution", "error-finding"])
def test_strict_servers_take_a_panel(server, judge, mode, objective):
    server.mode = strict.MODES[mode]()
    verdict = judge(TRACE, None, None, objective=objective, pool="pool.json", method="panel")
    assert (verdict.status, len(verdict.findings)) == ("ok", 2)


def test_a_long_trace_is_summarized_to_leave_room_for_all_the_judges(server, judge):
    server.window = 8000
    verdict = judge(long_trace(60), method="panel", context_window=8000)
    assert (verdict.status, len(verdict.findings)) == ("ok", 6)
    assert (len(server.of_stage("pool")), [r for r in server.requests if r.fault]) == (1, [])


async def test_a_pool_is_written_in_a_step_of_its_own_and_outlasts_a_failed_panel(server):
    server.script = lambda request: None if request.stage == "pool" else Text("No.")
    settings = Settings.resolve({"model": "any", "base_url": server.url, "method": "panel"})
    plan = Plan.of(Objective.of(TAXONOMY, SCHEMA), settings)
    async with standalone_gateway(settings, plan.models) as gateway:
        session = Session(gateway)
        prepared = await prepare_trace(session, plan, TRACE)
        assert [request.stage for request in server.requests] == ["pool"]
        outcome = await judge_trace(session, plan, TRACE, prepared)
    assert (outcome.status, outcome.cause, outcome.verdict) == ("failed", "invalid_answer", None)
    assert (outcome.pool, len(server.of_stage("pool"))) == (prepared.pool.to_dict(), 1)


@pytest.mark.parametrize(("pool", "written"), [("per-trace", 4), ("per-batch", 1), ("pool.json", 0)])
def test_a_run_makes_the_calls_that_its_estimate_counts(cli, server, pool, written):
    write_traces("traces", 4)
    file = config(server, method="panel", pool=pool, max_judges=2)
    assert cli("estimate", file, "--json").json["total"]["calls"] == 4 + written
    assert cli("run", file, "--json").json["ok"] == 4
    assert sorted(table("calls")["stage"]) == ["panel"] * 4 + ["pool"] * written
    assert len(table("findings")) == 8
    assert len(json.loads(table("verdicts")["pool"][0])["judges"]) == 3


def test_what_one_call_cannot_do_is_refused_before_it_is_paid_for(server, judge):
    Pool.of([Judge(name="Sums", instructions="Look.", model="other")]).save("models.json")
    with pytest.raises(InputError, match="gives Sums the model other"):
        judge(method="panel", pool="models.json")
    with pytest.raises(InputError, match="follows no graph"):
        judge(method="panel", graph="generated")
    assert server.requests == []


def test_the_panels_prompts_do_not_make_other_runs_look_changed():
    def hash_of(**settings):
        return Plan.of(Objective.of(TAXONOMY, SCHEMA), Settings.resolve(settings)).prompt_hash

    Path("own").mkdir()
    Path("own/panel.md").write_text("Judge.")
    assert hash_of() == hash_of(method="single") == PROMPT_HASH
    assert len({PROMPT_HASH, hash_of(method="panel"), hash_of(method="panel", prompts="own")}) == 3
