import itertools
import re

import pytest

from autojudge import InputError, TraceFailed
from tests.examples import VERDICT, long_trace


def shown_steps(request):
    return [int(number) for number in re.findall(r"^\[#\w+ step (\d+) ", request.prompt, re.MULTILINE)]


def test_single_is_one_call(server, judge):
    server.script = lambda request: VERDICT
    assert judge(method="single") == VERDICT
    assert len(server.requests) == 1


def test_step_by_step_shows_no_later_step_and_stops_at_the_first_decisive_one(server, judge):
    server.script = lambda r: {"reason": "", "decisive": 7 in shown_steps(r)} if r.stage == "search" else None
    assert judge(long_trace(12), method="step-by-step")["step"] == 7
    searches = server.of_stage("search")
    assert [shown_steps(request) for request in searches] == [list(range(n + 1)) for n in range(8)]
    assert searches[-1].cached > 0.7 * len(searches[-2].text)


def test_step_by_step_has_no_default_verdict(server, judge):
    server.script = lambda request: {"reason": "", "decisive": False}
    with pytest.raises(TraceFailed, match="no step decisive"):
        judge(method="step-by-step")


@pytest.mark.parametrize("context", ["full", "summary"])
@pytest.mark.parametrize("target", [0, 5, 10])
def test_binary_search_homes_in_on_a_step(server, judge, target, context):
    def script(request):
        if request.stage == "search":
            middle = int(re.search(r"first half \(steps \d+ to (\d+)", request.prompt)[1])
            assert target in shown_steps(request)
            return {"reason": "", "half": "first" if target <= middle else "second"}
        return None

    server.script = script
    assert judge(long_trace(11), method="binary-search", context=context)["step"] == target
    assert len(server.of_stage("search")) in (3, 4)


@pytest.mark.parametrize("method", ["step-by-step", "binary-search"])
def test_a_search_needs_one_step_field(server, judge, method):
    with pytest.raises(InputError, match="one top-level field that names a step"):
        judge(schema='{"errors": [{"step": "where"}]}', method=method)
    assert not server.requests


def test_a_cascade_stops_when_the_votes_differ_only_in_their_wording(server, judge):
    count = itertools.count()
    server.script = lambda request: VERDICT | {"reason": f"Wording {next(count)}"}
    verdict = judge(method="cascade", cascade_model="cheap")
    assert verdict["step"] == 1
    assert [request.model for request in server.requests] == ["cheap"] * 3


def test_a_cascade_calls_the_pool_when_the_votes_disagree(server, judge):
    steps = iter([1, 2, 1, 3])
    server.script = lambda request: VERDICT | {"step": next(steps)} if request.stage == "verdict" else None
    verdict = judge(method="cascade")
    assert verdict["step"] == 3
    assert [call.stage for call in verdict.calls] == ["vote"] * 3 + ["pool"] + ["judge"] * 6 + ["aggregator"]


def test_a_field_that_allows_anything_is_sent_as_an_empty_schema(server, judge):
    judge(schema={"properties": {"notes": {"type": "array", "items": True}, "more": True}}, method="single")
    fields = server.requests[0].schema["properties"]
    assert (fields["notes"]["items"], fields["more"]) == ({}, {})


@pytest.mark.parametrize("method", ["single", "cascade", "binary-search", "pool"])
@pytest.mark.parametrize("name", ["cited_evidence", "runners_up", "verdict", "score", "candidates", "answer"])
def test_a_users_field_may_have_the_name_of_one_of_ours(judge, name, method):
    schema = {"properties": {name: {"const": "mine"}, "step": {"type": "integer", "x-autojudge": "step"}}}
    verdict = judge(schema=schema, method=method, max_judges=1)
    assert (list(verdict), verdict[name]) == ([name, "step"], "mine")


@pytest.mark.parametrize(
    "limit",
    [
        {"maxProperties": 1},
        {"propertyNames": {"enum": ["fine"]}},
        {"patternProperties": {"": {"type": "boolean"}}},
    ],
)
def test_limits_on_a_verdicts_keys_hold_for_the_users_fields_alone(server, judge, limit):
    cited = {"cited_evidence": [{"step": "task", "quote": "Invented."}], "fine": True}
    answers = iter([cited | {"more": "text"}, cited])
    server.script = lambda request: next(answers)
    schema = {"properties": {"fine": {"type": "boolean"}}} | limit
    assert judge(schema=schema, method="single") == {"fine": True}
    assert len(server.requests) == 2
    assert not server.requests[0].schema.keys() & {"maxProperties", "propertyNames"}
