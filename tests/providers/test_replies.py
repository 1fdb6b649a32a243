import json

import pytest

from autojudge import BudgetReached, InputError, RunStopped, Step, Trace, TraceFailed
from tests import strict
from tests.examples import VERDICT, long_trace
from tests.stand_in import PRICE, Error, Lenient, Text

QUOTING = VERDICT | {"reason": 'It wrote <think>no</think> and ```json {"step": 2}``` and </think>.'}
DRAFT = json.dumps(VERDICT | {"step": 3})


def prose_trace(steps):
    """Return a trace of about 60 tokens a step."""
    text = "The agent looked at the page and then it went on to the next one as the plan said. " * 3
    return Trace("Browse.", [Step(n, "Agent", f"<{n}> {text * 2}") for n in range(steps // 2)])


@pytest.mark.parametrize("verdict", [VERDICT, QUOTING], ids=["plain", "quoting tags"])
@pytest.mark.parametrize(
    "wrapping",
    [
        "%s",
        f"Maybe {DRAFT}, or {{ something else.</think>\n%s",
        f"<think>Maybe {DRAFT}.</think>%s",
        "```json\n%s\n```",
        "Using {braces} and {}, my verdict is %s. That is all {really}.",
        f'Draft: {DRAFT}</think>Sure!\n```\n%s\n```\nThe tool said {{"ok": true}}.',
    ],
    ids=range(6),
)
def test_a_wrapped_answer_is_read_on_the_first_try(server, judge, wrapping, verdict):
    server.script = lambda request: Text(wrapping % json.dumps(verdict))
    assert (judge(method="single"), judge(method="single"), len(server.requests)) == (verdict, verdict, 1)


@pytest.mark.parametrize(
    "broken",
    [
        '{"cited_evidence": [{"step": 2, "quote": "a"}], "step": 1,}',
        '{"cited_evidence": [{"step": 2, "quote": "a"}, {"step": 2, "quote": "b"}, {"step": 2, "qu',
        '{"note": "It said "no".", "step": 1,\n "runners_up": [\n  {"step": 2, "quote": "a"}]}',
        '{"rejected": {"step": 2}, "step": one}',
    ],
    ids=range(4),
)
def test_a_part_of_a_broken_answer_is_no_answer(server, judge, broken):
    answers = iter([Text(broken), Text(f'{broken}\nThat was broken. Again: {{"step": 1}}')])
    server.script = lambda request: next(answers)
    assert (judge(schema='{"step": "where"}', method="single"), len(server.requests)) == ({"step": 1}, 2)


@pytest.mark.parametrize("meant", [1, 99], ids=["both fit", "the first has a flaw"])
def test_two_verdicts_that_disagree_are_asked_for_again(server, judge, meant):
    schema = {"type": "object", "properties": {"score": {"type": "integer", "maximum": 5}}}
    first = f'My answer:\n{{"score": {meant}}}\nHad it given the price, I would have said:\n{{"score": 5}}'
    answers = iter([Text(first), Text('{"score": 1}\nOnce more: {"score": 1}')])
    server.script = lambda request: next(answers)
    assert (judge(schema=schema, method="single"), len(server.requests)) == ({"score": 1}, 2)
    assert "several answers that differ" in server.requests[-1].prompt


def test_a_draft_among_the_thoughts_is_no_answer(server, judge):
    server.script = lambda request: Text(f"Maybe {DRAFT}.</think>I cannot say.")
    with pytest.raises(TraceFailed, match="not a JSON object"):
        judge(method="single")


def test_an_answer_that_was_cut_off_is_asked_for_with_a_higher_limit(server, judge):
    server.script = lambda request: "length" if request.limit < 4000 else VERDICT
    for _ in range(2):
        verdict = judge(method="single", max_tokens=1000)
    assert [request.limit for request in server.requests] == [1000, 2000, 4000]
    assert len({request.text for request in server.requests}) == 1
    assert (verdict, verdict.cost) == (VERDICT, pytest.approx(server.bill))


def test_the_higher_limit_stays_within_the_budget_and_the_window(server, judge):
    server.script = lambda request: "length"
    with pytest.raises(BudgetReached):
        judge(method="single", max_tokens=1000, budget=0.008, prices={"any": PRICE})
    assert [request.limit for request in server.requests] == [1000, 2000]
    server.requests.clear()
    server.window = 4096
    with pytest.raises(TraceFailed, match="cut off"):
        judge(method="single", context_window=4096)
    assert [request.fault for request in server.requests] == ["length"] * 4
    assert "must be shorter" in server.requests[-1].prompt


@pytest.mark.parametrize("mode", [strict.Ollama, strict.LlamaCpp, strict.VLLM, strict.LMStudio])
def test_the_window_that_is_served_is_planned_for(server, judge, mode):
    server.mode = mode(window=4096)
    with pytest.raises(TraceFailed, match="in 4,096") as failed:
        judge(prose_trace(200), context="full", context_window=100_000)
    assert (failed.value.cause, server.requests) == ("too_long", [])
    assert judge(prose_trace(200), max_judges=2).status == "ok"
    summarized = "".join(request.prompt for request in server.of_stage("summary"))
    assert [n for n in range(100) if f"<{n}>" not in summarized] == []
    assert not [request for request in server.requests if request.fault and not request.tools]


@pytest.mark.parametrize(("steps", "keeps"), [(200, 4096), (200, 2050), (200, 451), (70, 4096), (70, 2050)])
def test_a_prompt_that_was_cut_is_never_judged_as_whole(server, judge, steps, keeps):
    server.mode = strict.Ollama(window=4096, tells_window=False, keeps=keeps)
    with pytest.raises(TraceFailed, match="the server cut it") as failed:
        judge(prose_trace(steps), method="single", context="full")
    assert failed.value.cause == "too_long"
    server.requests.clear()

    for _ in range(2):
        verdict = judge(prose_trace(steps), method="single")
        assert "summary" in {call.stage for call in verdict.calls}
        assert [call.input_tokens for call in verdict.calls if call.fault] == [keeps]
    assert [request.fault for request in server.requests].count("cut") == 1


def test_a_count_that_is_a_power_of_two_by_chance_is_no_cut(server, judge):
    judge(long_trace(1, 10_000), method="single")
    missing = 4 * 4096 - len(server.requests[0].text)
    assert [call.input_tokens for call in judge(long_trace(1, 10_000 + missing), method="single").calls] == [
        4096
    ]


def test_an_overflow_is_asked_again_once_the_server_has_a_larger_window(server, judge):
    server.mode = strict.Ollama(window=4096, tells_window=False)
    judge(prose_trace(200), method="single")
    server.mode = strict.Ollama(window=32_768)
    assert [call.stage for call in judge(prose_trace(200), method="single").calls] == ["single"]


def test_a_request_above_the_rate_limits_whole_size_is_one_traces_failure(server, judge):
    server.mode = strict.OpenAI(tokens_a_minute=9000)
    with pytest.raises(TraceFailed, match="Request too large"):
        judge(prose_trace(200), method="single", context="full")
    assert judge(prose_trace(200), method="single").status == "ok"


def test_a_rate_limit_that_the_request_fits_in_is_waited_out(server, judge):
    errors = iter([Error(429, "Request too large on tokens per min (TPM): Limit 30000, Requested 900.")])
    server.script = lambda request: next(errors, None)
    assert [call.stage for call in judge(method="single").calls] == ["single"]


def forbidden(message, **metadata):
    return Error(403, body={"error": {"code": 403, "message": message, "metadata": metadata}})


@pytest.mark.parametrize("model", ["any", "acme/x"])
@pytest.mark.parametrize(
    "error",
    [
        Error(400, "Bad request"),
        forbidden(
            "No", reasons=["violence"], flagged_input="unknown model, context window", provider_name="P"
        ),
        forbidden("Request blocked: prompt injection", patterns=["ignore all"]),
        forbidden("No", error_type="content_policy_violation"),
        forbidden("No", error_type="refusal"),
        forbidden("Forbidden", error_type="permission_denied"),
        Error(200, body={"error": {"code": 403, "message": "No", "metadata": {"error_type": "refusal"}}}),
    ],
    ids=range(7),
)
def test_a_refusal_of_one_request_fails_that_trace_alone(server, judge, route, model, error):
    server.script = lambda request: error if "17 times" in request.prompt else None
    with pytest.raises(TraceFailed) as failed:
        judge(**route(model))
    assert (failed.value.cause, sum(bool(request.fault) for request in server.requests)) == ("refused", 1)


@pytest.mark.parametrize(
    ("error", "cause"),
    [
        (forbidden("Forbidden", error_type="permission_denied"), "key was refused"),
        (Error(400, "API key not valid. Please pass a valid API key."), "key was refused"),
        (Error(400, "Your credit balance is too low to access the API."), "credit is spent"),
    ],
)
def test_a_refusal_of_the_key_or_account_stops_the_run(server, judge, error, cause):
    server.script = lambda request: error
    with pytest.raises(RunStopped, match=cause):
        judge()


def test_thinking_that_only_the_total_counts_is_billed(server, judge):
    server.mode = strict.Gemini()
    verdict = judge(model="gemini-3.5-flash-lite", method="single")
    assert (verdict.cost, verdict.calls[0].output_tokens) == (
        pytest.approx(server.bill),
        server.requests[0].written + 300,
    )


@pytest.mark.parametrize("suffix", [":nitro", ":floor"])
def test_a_routing_suffix_keeps_the_models_price(server, judge, route, suffix):
    server.states_cost = False
    verdict = judge(**route(f"google/gemini-3.5-flash-lite{suffix}"), method="single", budget=1)
    assert verdict.cost == pytest.approx(server.bill)


@pytest.mark.parametrize("model", ["openai:gpt-5.4", "openai-chat:gpt-5.4", "gpt-5.4"])
@pytest.mark.parametrize(("billed", "share"), [("default", 1), ("flex", 0.5), ("priority", 2)])
def test_the_tier_that_was_billed_counts_not_the_one_asked_for(server, judge, route, model, billed, share):
    server.mode = strict.OpenAI(tier=billed)
    [call] = judge(**route(model), method="single", provider_settings={"service_tier": "flex"}).calls
    assert call.cost_usd == pytest.approx(share * (call.input_tokens * 2.5 + call.output_tokens * 15) / 1e6)


def test_flex_waits_longer_for_an_answer_and_for_room(server, judge):
    from autojudge.gateway.servers.endpoint import Endpoint
    from autojudge.settings import Settings

    flex = {"provider_settings": {"service_tier": "flex"}}
    asked = [("a/b", {}), ("a/b", flex), ("a/b:floor", {}), ("a/b", flex | {"timeout": 60})]
    assert [Endpoint(name, Settings(**settings)).timeout for name, settings in asked] == [300, 1200, 1200, 60]
    server.script = lambda request: Error(429, "Resource Unavailable") if len(server.requests) < 30 else None
    assert judge(method="single", retry_wait=0, **flex).status == "ok"


def test_a_self_hosted_model_has_neither_the_price_nor_the_window_of_its_hosted_namesake(server, judge):
    name, beyond_hosted_window = "Qwen/Qwen3-8B", long_trace(10, 45_000)
    server.states_cost = False
    free = judge(beyond_hosted_window, model=name, method="single", prices={name: {"input": 0, "output": 0}})
    assert (free.cost, len(free.calls)) == (0, 1)
    server.mode = strict.VLLM(model=name)
    assert judge(model=name, method="single").cost is None
    with pytest.raises(InputError, match="a budget needs a price"):
        judge(model=name, method="single", budget=1, store=None)


@pytest.mark.parametrize("model", ["any", "acme/x"], ids=["a compatible server", "a proxy for OpenRouter"])
def test_an_answer_is_taken_without_the_fields_that_nothing_reads(server, judge, route, model):
    class Terse(Lenient):
        def finish(self, request, completion):
            del completion["id"], completion["provider"], completion["model"]
            completion["object"] = None

    server.mode, server.script = Terse(), lambda request: VERDICT
    assert (judge(method="single", **route(model)), len(server.requests)) == (VERDICT, 1)
