import itertools

import pytest

from autojudge import BudgetReached, InputError, RunStopped, TraceFailed
from tests.examples import TAXONOMY, VERDICT, long_trace
from tests.stand_in import PASSING_FAULTS, PRICE, Error, StandIn


def in_turn(*answers):
    remaining = iter(answers)
    return lambda request: next(remaining, None)


@pytest.mark.parametrize(
    "change",
    [
        {"model": "other"},
        {"taxonomy": TAXONOMY.replace("fail", "stall")},
        {"measurement": "tuesday"},
        {"temperature": 0.5},
        {"max_tokens": 999},
        {"provider_settings": {"seed": 1}},
    ],
    ids=lambda change: next(iter(change)),
)
def test_what_could_change_an_answer_is_a_new_request(server, judge, change):
    judge(method="single")
    judge(method="single", **change)
    assert len(server.requests) == 2


def test_another_server_is_a_new_request(judge):
    judge(method="single")
    with StandIn() as other:
        judge(method="single", base_url=other.url)
    assert len(other.requests) == 1


def test_another_key_concurrency_or_budget_replays(server, judge, store_url, monkeypatch):
    first = judge(store=store_url)
    monkeypatch.setenv("AUTOJUDGE_API_KEY", "another-key")
    again = judge(store=store_url, concurrency=1, timeout=9, budget=0, prices={"any": PRICE})
    assert len(server.requests) == 8
    assert (again, again.findings, again.cost) == (first, first.findings, pytest.approx(first.cost))
    assert all(call.replayed for call in again.calls)


def test_a_violation_goes_back_to_the_model_and_both_answers_are_paid_and_replayed(server, judge):
    server.script = in_turn(VERDICT | {"agent": "Nobody"}, VERDICT)
    for _ in range(2):
        verdict = judge(method="single")
        assert (verdict, verdict.cost) == (VERDICT, pytest.approx(server.bill))
    rejected, corrected = server.requests
    assert corrected.text.startswith(rejected.text)
    assert "$.agent: 'Nobody' is not one of" in corrected.prompt


@pytest.mark.parametrize(
    ("fault", "message", "requests"),
    [
        ("prose", "not a JSON object", 4),
        ("length", "cut off", 4),
        ("filtered", "declined", 1),
        ("500", "HTTP 500", 8),
    ],
)
def test_the_step_that_failed_is_asked_afresh_and_those_before_it_are_kept(
    server, judge, fault, message, requests
):
    server.script = lambda request: fault if request.stage == "verdict" else None
    with pytest.raises(TraceFailed, match=message):
        judge()
    assert len(server.requests) == 7 + requests
    server.script = lambda request: None
    assert judge().status == "ok"
    assert len(server.requests) == 7 + requests + 1


@pytest.mark.parametrize("fault", PASSING_FAULTS)
@pytest.mark.parametrize("route", ["server", "openrouter"])
def test_a_passing_fault_is_retried_billed_and_never_replayed(server, judge, monkeypatch, fault, route):
    monkeypatch.setenv("OPENROUTER_API_KEY", "sk-or-test")
    monkeypatch.setenv("OPENROUTER_BASE_URL", server.url)
    settings = {"model": "google/gemini-3.5-flash-lite", "base_url": None} if route == "openrouter" else {}
    settings |= {"method": "single", "timeout": 2 if fault == "hang" else 60}
    server.script = in_turn(fault, VERDICT)
    verdict = judge(**settings)
    assert (verdict, verdict.cost) == (VERDICT, pytest.approx(server.bill))
    assert judge(**settings) == VERDICT
    assert len(server.requests) == 2


@pytest.mark.parametrize(
    ("error", "cause"),
    [
        ("401", "key was refused"),
        ("402", "credit is spent"),
        ("404", "unknown"),
        (Error(400, "x/y is not a valid model ID"), "unknown"),
        (Error(429, "Daily limit", {"Retry-After": "86400"}), "rate limit"),
    ],
)
def test_what_no_retry_can_mend_stops_at_once(server, judge, error, cause):
    server.script = lambda request: error
    with pytest.raises(RunStopped, match=cause):
        judge()
    assert len(server.requests) == 1


def test_a_server_that_is_down_stops_the_run(judge):
    with StandIn() as gone:
        pass
    with pytest.raises(RunStopped, match=f"cannot reach {gone.url}"):
        judge(base_url=gone.url)


def test_retry_after_is_honoured(server, judge):
    server.script = in_turn(Error(429, "Slow down", {"Retry-After": "1"}))
    judge(method="single")
    assert server.requests[1].received - server.requests[0].received >= 1


def test_retry_after_also_holds_back_the_requests_that_are_waiting_to_leave(server, judge):
    server.script = in_turn(Error(429, "Slow down", {"Retry-After": "2"}))
    judge(long_trace(200), method="single", context="summary", max_tokens=300, concurrency=200)
    [refused] = [request for request in server.requests if request.fault]
    # A few had left before the refusal came back.
    assert sum(request.received < refused.answered + 2 for request in server.requests) < 100
    assert len(server.of_stage("summary")) > 200


def test_concurrency_narrows_to_what_the_server_takes(server, judge):
    server.delay = 0.03
    server.script = lambda request: "429" if server.in_flight > 3 else None
    judge(long_trace(100), method="single", context="summary", max_tokens=300, concurrency=32)
    late = server.requests[len(server.requests) // 2 :]
    assert sum(request.fault == "429" for request in late) < 0.3 * len(late)


def test_one_failed_judge_gives_a_partial_verdict_which_the_next_run_completes(server, judge):
    judges = itertools.count()
    server.script = lambda request: "400" if request.stage == "judge" and next(judges) == 3 else None
    partial = judge()
    assert partial.status == "partial"
    assert sum(finding.error is not None for finding in partial.findings) == 1
    assert "This judge gave no finding" in server.requests[-1].prompt
    assert judge().status == "ok"
    assert [request.stage for request in server.requests[8:]] == ["judge", "verdict"]


def test_one_judge_goes_ahead_and_the_others_read_its_cache_side_by_side(server, judge):
    server.delay = 0.5
    trace = long_trace(30)
    judge(trace)
    first, *others = server.of_stage("judge")
    assert all(request.cached > trace.characters for request in others)
    assert (first.cached, server.most_in_flight) == (0, 5)


def test_cost_is_the_replys_then_the_given_then_the_listed_and_else_unknown(server, judge):
    listed, dear = "google/gemini-3.5-flash-lite", {"input": 1e6, "output": 1e6}
    assert judge(method="single", prices={"any": dear}).cost == server.requests[-1].cost
    server.states_cost = False
    assert judge(method="single", model=listed).cost == pytest.approx(server.requests[-1].cost)
    given = judge(method="single", model=listed, prices={listed: dear}, measurement="again")
    assert given.cost == given.total_tokens
    assert judge(method="single", model="unheard-of").cost is None


def test_a_budget_needs_a_price_and_is_never_passed(server, judge):
    with pytest.raises(InputError, match="a budget needs a price"):
        judge(budget=1)
    with pytest.raises(BudgetReached, match="higher --budget"):
        judge(budget=0.01, max_tokens=2000, prices={"any": PRICE})
    assert 0 < server.bill < 0.01


def test_an_unanswered_request_keeps_its_reservation(server, judge):
    server.script = lambda request: "drop"
    with pytest.raises(BudgetReached):
        judge(budget=0.05, prices={"any": PRICE})
    assert len(server.requests) == 2  # Each could have cost a little over two cents.


def test_a_google_model_works_through_the_openrouter_class(server, judge, monkeypatch):
    monkeypatch.setenv("OPENROUTER_API_KEY", "sk-or-test")
    monkeypatch.setenv("OPENROUTER_BASE_URL", server.url)
    schema = {
        "properties": {"step": {"x-autojudge": "step"}, "grade": {"enum": [1, 5, 10]}, "ok": {"const": True}}
    }
    routing = {"service_tier": "flex", "openrouter_provider": {"order": ["google-vertex"]}}
    verdict = judge(
        long_trace(40),
        schema=schema,
        model="google/gemini-3.5-flash-lite",
        base_url=None,
        reasoning="low",
        provider_settings=routing,
    )

    assert server.requests[-1].schema["properties"]["verdict"]["properties"]["grade"]["enum"] == [
        "1",
        "5",
        "10",
    ]
    assert (verdict["grade"] in (1, 5, 10), verdict["ok"], len(server.requests)) == (True, True, 8)
    judges = [request.body for request in server.of_stage("judge")]
    assert len({body["session_id"] for body in judges}) == 1
    shared, own = judges[0]["messages"][1]["content"]
    assert ("cache_control" in shared, "cache_control" in own) == (True, False)
    assert judges[0]["plugins"] == [{"id": "context-compression", "enabled": False}]
    assert judges[0]["provider"] == {"require_parameters": True, "order": ["google-vertex"]}
    assert (judges[0]["service_tier"], judges[0]["reasoning"]["effort"]) == ("flex", "low")
    assert 8192 in (judges[0].get("max_tokens"), judges[0].get("max_completion_tokens"))
    assert server.requests[0].headers["authorization"] == "Bearer sk-or-test"


def test_another_pydantic_ai_provider_works_without_hidden_retries(server, judge, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-test")
    monkeypatch.setenv("OPENAI_BASE_URL", server.url)
    assert judge(model="openai-chat:gpt-4o", base_url=None, method="single").cost > 0
    server.script = lambda request: "500"
    with pytest.raises(TraceFailed):
        judge(model="openai-chat:gpt-4o", base_url=None, method="single", measurement="2")
    assert len(server.requests) == 1 + 8


def test_a_key_goes_only_to_its_own_server_and_never_into_an_error(server, judge, monkeypatch):
    monkeypatch.setenv("OPENROUTER_API_KEY", "sk-or-secret-1")
    monkeypatch.setenv("OPENAI_API_KEY", "sk-secret-2")
    judge(method="single")
    assert "secret" not in str(server.requests[0].headers)
    monkeypatch.setenv("AUTOJUDGE_API_KEY", "sk-secret-3")
    server.script = lambda request: Error(401, f"Bad key: {request.headers['authorization']}")
    with pytest.raises(RunStopped, match=r"Bad key: Bearer \*\*\*"):
        judge()


def test_with_no_key_and_no_model_the_three_ways_are_named(judge):
    with pytest.raises(InputError, match=r"OPENROUTER_API_KEY.*--base-url.*local:"):
        judge(model=None, base_url=None)
