import json
import re

import pytest

from autojudge import InputError, Judge, Pool, Step, Trace
from autojudge.meta_agents import PoolGenerator
from tests import strict
from tests.examples import SCHEMA, TAXONOMY, TRACE, VERDICT, long_trace

CATEGORIES = ["invented", "misread", "reasoning", "instruction", "tool_use", "planning"]


def candidate(step, quote, **more):
    return {"step": step, "quote": quote, "reason": f"Because of {step}."} | more


def role(*candidates, verdict=None, **more):
    return {
        "candidates": list(candidates),
        "answer": "So I think, having read it all. " * 6,
        "verdict": verdict,
    } | (more or {"score": "poor"})


def pool_of(*instructions):
    return {"judges": [{"name": f"j{n}", "instructions": text} for n, text in enumerate(instructions)]}


@pytest.mark.parametrize(("context", "window"), [("full", None), ("summary", None), ("auto", 6000)])
def test_the_aggregator_gets_every_candidate_with_its_category(server, judge, context, window):
    steps = [
        Step(n, "A", f"{'Filler. ' * 60}Before {n}, the slip number {n} happened, after {n}.")
        for n in range(18)
    ]

    def script(request):
        if request.stage == "pool":
            return pool_of(*(f"Is there a {name} error? I suspect the worst." for name in CATEGORIES))
        if request.stage == "judge":
            n = int(re.search(r'judge "j(\d)"', request.prompt)[1])
            return role(
                *(candidate(s, f"slip number {s}", category=CATEGORIES[n]) for s in range(3 * n, 3 * n + 3))
            )
        return None

    server.script, server.window = script, window
    verdict = judge(
        Trace("Work.", steps), None, None, objective="error-finding", context=context, context_window=window
    )
    [last] = server.of_stage("verdict")
    assert re.findall(r'(?m)^step (\d+) \((\w+)\): "slip number', last.prompt) == [
        (str(n), CATEGORIES[n // 3]) for n in range(18)
    ]
    assert len(server.of_stage("judge")) == 6
    assert (verdict.findings[1].evidence[0].category, verdict.findings[1].evidence[0].reason) == (
        "misread",
        "Because of 3.",
    )
    assert ("Asked: Is there a misread error?" in last.prompt, "suspect" in last.prompt) == (True, False)
    assert ("Merge" in last.prompt, "root cause" in last.prompt) == (True, False)
    if context == "summary":
        assert (
            "Before 7, the slip number 7 happened, after 7." in last.prompt,
            "get_content" in last.tools,
        ) == (True, True)


def test_advice_on_root_causes_is_given_only_where_the_schema_asks_for_one(server, judge):
    advised = {}
    for objective in ("failure-attribution", "error-finding", "task-success"):
        server.requests.clear()
        judge(TRACE, None, None, objective=objective, max_judges=1)
        advised[objective] = {"root cause" in request.prompt for request in server.requests}
    assert advised == {"failure-attribution": {True}, "error-finding": {False}, "task-success": {False}}


def test_the_aggregator_reads_all_that_a_users_own_judges_were_asked(server, judge):
    Pool.of([Judge(name="a", instructions="Check the sums. Mind the units too.")]).save("pool.json")
    judge(pool="pool.json")
    assert "Asked: Check the sums. Mind the units too." in server.requests[-1].prompt


@pytest.mark.parametrize("context", ["full", "summary"])
def test_the_aggregator_reads_the_trace_from_the_judges_cache(server, judge, context):
    judge(long_trace(60), context=context, max_judges=2)
    first, last = server.of_stage("judge")[0], server.requests[-1]
    assert last.cached > first.text.index("\nEND TRACE") - 64


def test_an_aggregator_that_gives_no_verdict_is_held_to_one(server, judge):
    answers = iter([role(), role(verdict=VERDICT)])
    server.script = lambda request: next(answers) if request.stage == "verdict" else None
    assert judge(max_judges=1) == VERDICT
    assert server.requests[-1].schema["properties"]["verdict"]["type"] == "object"


def test_a_self_hosted_model_is_given_only_its_own_part_of_the_shape(server, judge):
    server.mode = strict.LlamaCpp()
    judge(max_judges=1)
    assert [request.schema["properties"]["verdict"]["type"] for request in server.requests[1:]] == [
        "null",
        "object",
    ]


def test_runners_up_are_kept_with_their_quotations_and_the_task_can_be_cited(server, judge):
    answers = {
        "judge": role(candidate(0, "multiply 17 by 3"), candidate(2, "Looks right")),
        "verdict": role(
            candidate(1, "is 41."),
            candidate("task", "17 times 3"),
            candidate(2, "right to me"),
            verdict=VERDICT,
        ),
    }
    server.script = lambda request: answers.get(request.stage)
    verdict = judge(max_judges=2)
    assert [(e.step, e.verified) for e in verdict.evidence] == [(1, True), ("task", True)]
    assert [(e.step, e.quote, e.verified) for e in verdict.runners_up] == [
        *((2, "right to me", True), (0, "multiply 17 by 3", True))
    ]
    server.script = lambda request: VERDICT | {"runners_up": [{"step": 3, "quote": "The answer is"}]}
    single = judge(method="single")
    assert (single, [e.step for e in single.runners_up]) == (VERDICT, [3])


async def test_an_everyday_word_that_is_also_a_speaker_does_not_reject_a_batch_pool(server):
    trace = Trace(
        "Find it.", [Step(0, "search", "Found."), Step(1, "Check", "Fine."), Step(2, "WebSurfer", "No.")]
    )
    generator = PoolGenerator(output_schema=SCHEMA, taxonomy=TAXONOMY, model="any", base_url=server.url)
    server.script = lambda request: pool_of("Check each search. Check its result.")
    await generator.create_batch_pool([trace])
    assert len(server.requests) == 1
    server.script = lambda request: pool_of("Did the WebSurfer err in this step 2?")
    pool = await generator.create_batch_pool([trace])
    assert (pool.judges[0].instructions, len(server.requests)) == ("Did the agent err in this step?", 3)


def test_a_pool_has_at_least_min_judges(server, judge):
    answers = iter([pool_of("a", "b"), pool_of("a", "b", "c")])
    server.script = lambda request: next(answers) if request.stage == "pool" else None
    assert len(judge(min_judges=3).findings) == 3


def challenged(proposals, refutes):
    """Return a script whose judge proposes these steps in turn, and whose checks refute as `refutes` says."""
    steps = iter(proposals)

    def script(request):
        if request.stage == "verdict":
            step = next(steps)
            verdict = VERDICT | {"step": step, "agent": f"Agent{step % 3}"}
            return role(candidate(step, f"<{step}> www"), verdict=verdict, upheld=True)
        return role(
            candidate(0, "<0> " + "w" * 40),
            upheld=not refutes(int(re.search(r"proposes step (\d+)", request.prompt)[1]), request.own_text),
        )

    return script


def test_a_challenge_moves_on_from_a_refuted_step(server, judge):
    server.script = challenged([5, 2], lambda step, text: step == 5 and "earlier step" in text)
    verdict = judge(long_trace(30), method="challenge")
    assert (verdict["step"], [e.step for e in verdict.runners_up]) == (2, [5])
    assert [finding.score for finding in verdict.findings] == ["upheld", "refuted", *["upheld"] * 4]
    assert "is_the_first (step 5) | refuted" in server.of_stage("verdict")[1].prompt
    assert (len(server.requests), all(request.cached for request in server.requests[1:])) == (8, True)


@pytest.mark.parametrize(("proposals", "calls"), [([1, 1], 5), ([1, 2, 1], 9), ([1, 2, 3, 4], 13)])
def test_a_challenge_ends_when_the_judge_stands_firm_or_the_rounds_are_over(server, judge, proposals, calls):
    server.script = challenged(proposals, lambda step, text: True)
    assert (judge(long_trace(9), method="challenge")["step"], len(server.requests)) == (proposals[-1], calls)


def test_a_challenge_needs_a_step_and_is_partial_without_a_check(server, judge):
    with pytest.raises(InputError, match="challenge needs a schema with one top-level field"):
        judge(TRACE, None, None, objective="task-success", method="challenge")
    script = challenged([1], lambda step, text: False)
    server.script = lambda request: "filtered" if "Was it recovered" in request.prompt else script(request)
    assert judge(long_trace(3), method="challenge").status == "partial"


@pytest.mark.parametrize(("proposals", "refuted"), [([1], []), ([5, 2], [5]), ([1, 2, 3, 4], [1, 2, 3])])
def test_a_challenges_estimate_brackets_its_bill(cli, invoke, server, tmp_path, proposals, refuted):
    from tests.runs.helpers import config

    (tmp_path / "traces").mkdir()
    (tmp_path / "traces" / "t.json").write_text(json.dumps(long_trace(60).to_dict()))
    server.script = challenged(proposals, lambda step, text: step in refuted)
    total = invoke("estimate", config(server, method="challenge"), "--json").json["total"]
    assert cli("run", "run.toml").code == 0
    assert (total["calls_low"], total["calls"]) == (4, 13)
    assert total["usd_low"] < server.bill < total["usd_high"]
