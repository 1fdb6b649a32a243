import pytest

from autojudge.gateway import Session
from autojudge.methods import Plan, judge_trace, prepare_trace
from autojudge.objective import Objective
from autojudge.settings import Settings
from autojudge.standalone import standalone_gateway
from tests.examples import SCHEMA, TAXONOMY, long_trace
from tests.stand_in import Error, Text

TOO_LONG = Error(400, "This model's maximum context length is 12000 tokens.")


def overflowing_at(stage):
    return lambda request: TOO_LONG if request.stage == stage and "| summary]" not in request.prompt else None


@pytest.mark.parametrize(
    ("script", "settings", "status"),
    [
        (lambda request: None, {}, "ok"),
        (lambda request: None, {"context": "summary"}, "ok"),
        (lambda request: None, {"graph": "generated", "max_judges": 1}, "ok"),
        (overflowing_at("pool"), {}, "ok"),
        (overflowing_at("aggregator"), {}, "ok"),
        (lambda request: Text("No.") if request.stage == "pool" else None, {}, "failed"),
    ],
)
async def test_writing_the_pool_first_changes_no_request_and_no_outcome(server, script, settings, status):
    edge = {"source": "only", "target": "FINAL_AGGREGATOR"}
    answers = {"pool": {"judges": [{"name": "only", "instructions": "Look."}]}, "graph": {"edges": [edge]}}
    server.script = lambda request: script(request) or answers.get(request.stage)
    settings = Settings.resolve({"model": "any", "base_url": server.url} | settings)
    plan, trace = Plan.of(Objective.of(TAXONOMY, SCHEMA), settings), long_trace(40, 1500)

    async def judged(in_two_steps):
        before, prepared = len(server.requests), None
        async with standalone_gateway(settings, plan.models) as gateway:
            session = Session(gateway)
            if in_two_steps:
                prepared = await prepare_trace(session, plan, trace)
                stages = {request.stage for request in server.requests[before:]}
                assert {"pool"} <= stages <= {"summary", "pool", "graph"}
                assert (bool(prepared.pool), bool(prepared.failure)) == (status == "ok", status == "failed")
            outcome = await judge_trace(session, plan, trace, prepared)
        calls = sorted((call.stage, call.replayed) for call in outcome.calls)
        requests = sorted(request.text for request in server.requests[before:])
        return outcome.status, outcome.error, outcome.pool, outcome.context, calls, requests

    alone = await judged(in_two_steps=False)
    assert alone[0] == status
    assert await judged(in_two_steps=True) == alone


@pytest.mark.parametrize("settings", [{"method": "cascade"}, {"method": "single"}, {"pool": "per-batch"}])
async def test_other_plans_have_nothing_to_prepare(server, settings):
    settings = Settings.resolve({"model": "any", "base_url": server.url} | settings)
    plan = Plan.of(Objective.of(TAXONOMY, SCHEMA), settings)
    async with standalone_gateway(settings, plan.models) as gateway:
        await prepare_trace(Session(gateway), plan, long_trace(3))
    assert (plan.writes_pool_per_trace, server.requests) == (False, [])
