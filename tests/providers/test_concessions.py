import json
import sqlite3
from contextlib import closing

import pytest

from autojudge import RunStopped
from tests import strict
from tests.examples import SCHEMA, VERDICT, long_trace
from tests.stand_in import Error, Lenient, Use

CLAUDE = "anthropic/claude-sonnet-5.5"
PROVIDERS = {
    "OpenRouter": (strict.OpenRouter, CLAUDE),
    "OpenRouter without a catalogue": (lambda: strict.OpenRouter(has_catalogue=False), CLAUDE),
    "OpenRouter with no format": (
        lambda: strict.OpenRouter(
            "acme/x", ("structured_outputs", "response_format", "tools"), False, Lenient()
        ),
        "acme/x",
    ),
    "Anthropic": (strict.Anthropic, "anthropic:claude-sonnet-5-5"),
    "Gemini": (strict.Gemini, "google:gemini-3.5-flash-lite"),
    "Gemini, compatible": (strict.Gemini, "gemini-3.5-flash-lite"),
    "OpenAI": (strict.OpenAI, "openai:gpt-5.4"),
    "OpenAI, Chat Completions": (strict.OpenAI, "openai-chat:gpt-5.4"),
    "OpenAI, compatible": (lambda: strict.OpenAI(most_tokens=4096), "any"),
    "Ollama": (strict.Ollama, "any"),
    "Ollama Cloud": (strict.OllamaCloud, "any"),
    "llama.cpp": (strict.LlamaCpp, "any"),
    "vLLM": (strict.VLLM, "any"),
    "vLLM behind a proxy": (lambda: strict.VLLM(window=6000, tells_window=False), "any"),
    "LM Studio": (strict.LMStudio, "any"),
    "DeepSeek": (strict.DeepSeek, "deepseek-chat"),
}


def refused(server):
    return [request for request in server.requests if request.fault]


def ledger_keys(file):
    with closing(sqlite3.connect(file)) as ledger:
        rows = ledger.execute("SELECT key, call FROM autojudge_calls").fetchall()
    return {key for key, call in rows if json.loads(call)["stage"] != "probe"}


@pytest.mark.parametrize("context", ["full", "summary"])
@pytest.mark.parametrize("provider", PROVIDERS)
def test_a_pool_ends_ok_on_every_provider_and_nothing_is_refused_again(
    server, judge, route, provider, context
):
    mode, model = PROVIDERS[provider]
    server.mode = mode()
    # A judge with tools goes on calling them until it is told to stop.
    server.script = lambda request: (
        Use("get_content", {"step": 1})
        if "search" in request.tools and "No more tools" not in request.prompt
        else None
    )
    settings = route(model) | {"context": context, "max_judges": 2}
    assert judge(long_trace(4), **settings).status == "ok"
    server.requests.clear()
    assert judge(long_trace(5), **settings).status == "ok"
    assert not refused(server)


@pytest.mark.parametrize(
    "mode", [strict.Anthropic, strict.OpenAI, strict.DeepSeek, strict.VLLM, strict.Gemini]
)
def test_a_concession_changes_no_requests_hash(server, judge, mode):
    judges = [{"name": name, "instructions": f"Check {name}."} for name in "ab"]
    server.script = lambda request: {
        "pool": {"judges": judges, "aggregator_instructions": "Weigh."},
        "judge": {"evidence": [], "justification": "Wrong.", "score": "poor"},
        "verdict": VERDICT,
    }[request.stage]
    judge(store="lenient.sqlite")
    server.mode = mode()
    verdict = judge(store="strict.sqlite")
    assert any(call.concessions for call in verdict.calls)
    assert ledger_keys("strict.sqlite") == ledger_keys("lenient.sqlite")


def test_the_hash_of_a_request_is_pinned(server, monkeypatch):
    from dataclasses import replace

    from pydantic_ai.messages import ModelResponse, TextPart, ThinkingPart, ToolCallPart

    from autojudge.gateway import Image, Question, Tool
    from autojudge.gateway.request import Request, Turn
    from autojudge.gateway.servers.concessions import NO_TEMPERATURE, Concessions
    from autojudge.gateway.servers.endpoint import Endpoint
    from autojudge.prompts import Prompts
    from autojudge.schemas.output import Shape
    from autojudge.settings import Settings

    texts = {"stage": "judge", "model": "a/b", "system": "s", "shared": "t", "own": "o"}
    question = Question(
        **texts, temperature=0.1, prompts=Prompts.builtin(), shape=Shape.of({"type": "object"})
    )
    endpoint = Endpoint("a/b", Settings())
    plain = Request(question, endpoint, 0, "")
    conceded = Request(question, endpoint, 0, "", 4096, Concessions(most_tokens=600).plus(NO_TEMPERATURE))
    # It was worked out with the first release.
    assert plain.key == conceded.key == "fdfc7f254146a928c00998699af35e35157c6e0f69c657214c0cde40ed97f476"

    tool = Tool("read", "Read é.", {"type": "object"}, lambda arguments, tokens: "")
    calls = [ToolCallPart("read", {"n": n}, f"c{n}") for n in (1, 2)]
    turn = Turn(
        ModelResponse([ThinkingPart("hm"), TextPart("so"), *calls]),
        ("漢", Image(b"x", "image/png", "c")),
        "n",
    )
    later = Request(replace(question, tools=[tool], draw=2), endpoint, 3, "m", 4096, doublings=1)
    # And this with release 0.2.0.
    assert (
        later.then(turn, must_answer=True).key
        == "afa1213702298daedda57151d7a9efd01d65a2c64549739bec770ab6618a7856"
    )


def test_a_concession_is_learnt_by_one_request_said_once_and_recorded(server, judge, caplog):
    server.mode, server.delay = strict.OpenAI(), 0.02
    verdict = judge(long_trace(60), context="summary", max_tokens=600, method="single", concurrency=4)
    assert sum("temperature" in request.body for request in server.requests) <= 4
    assert caplog.text.count("no temperature") == 1
    assert all("no temperature" in call.concessions for call in verdict.calls)


def test_what_is_stripped_from_a_schema_is_described_and_still_checked(server, judge):
    server.mode = strict.Anthropic()
    rating = {"type": "integer", "minimum": 1, "maximum": 5, "description": "How good."}
    answers = iter([{"rating": 87}, {"rating": 4}])
    server.script = lambda request: next(answers)
    assert judge(schema={"properties": {"rating": rating}, "required": ["rating"]}, method="single") == {
        "rating": 4
    }
    described = {"type": "integer", "description": "How good. (minimum: 1, maximum: 5)"}
    assert server.requests[-1].schema["properties"]["rating"] == described


def test_the_catalogue_spares_the_refusal_and_prices_a_model_that_no_list_has(server, judge, route):
    server.mode = strict.OpenRouter("acme/new", ("temperature", "structured_outputs"), behind=Lenient())
    server.states_cost = False
    verdict = judge(**route("acme/new:floor"), method="single")
    [request] = server.requests
    assert (request.body["response_format"], verdict.cost) == (
        {"type": "json_object"},
        pytest.approx(server.bill),
    )


def test_only_the_concessions_that_an_unexplained_refusal_needs_are_made(server, judge):
    server.mode = strict.Gemini()
    schema = SCHEMA | {"properties": SCHEMA["properties"] | {"reason": {"type": "string", "maxLength": 200}}}
    verdict = judge(schema=schema, method="single")
    assert server.requests[-1].body["temperature"] == 0.1
    assert "no schema keyword maxLength" in verdict.calls[-1].concessions


def test_a_refusal_of_one_trace_that_names_a_parameter_changes_nothing_for_the_others(server, judge):
    server.script = lambda r: (
        Error(400, "Cannot discuss the temperature.") if "17 times" in r.prompt else None
    )
    with pytest.raises(Exception, match="Cannot discuss"):
        judge(method="single")
    assert judge(long_trace(2), method="single").calls[0].concessions == []


def test_a_model_that_no_endpoint_serves_in_any_form_stops_the_run(server, judge, route):
    server.script = lambda request: Error(404, "No endpoints found that can handle the requested parameters.")
    with pytest.raises(RunStopped, match="No endpoints found"):
        judge(**route("acme/x"))


@pytest.mark.parametrize("method", ["pool", "cascade"])
def test_temperature_none_sends_none(server, judge, method):
    judge(long_trace(3), temperature="none", meta_temperature="None", method=method, context="summary")
    assert not [request for request in server.requests if "temperature" in request.body]


def test_reasoning_reaches_an_own_server_in_a_form_that_it_takes(server, judge):
    server.mode = strict.Ollama(model="qwen3")
    for reasoning in ("off", "minimal"):
        judge(model="qwen3", method="single", reasoning=reasoning)
    assert [request.body["reasoning_effort"] for request in server.requests] == ["none", "minimal", "low"]
    assert [request.body.get("max_tokens") for request in server.requests] == [2048] * 3


def test_a_server_that_ignores_max_completion_tokens_is_sent_max_tokens(server, judge):
    server.states_cost = False
    server.script = lambda request: VERDICT | {"reason": "long " * 400}
    for measurement in "ab":
        judge(method="single", max_tokens=100, measurement=measurement)
    assert [request.body.get("max_tokens") for request in server.requests] == [None, 100]


def test_a_workspace_is_shown_whole_to_a_server_without_tools(server, tmp_path):
    import autojudge

    server.mode = strict.LlamaCpp()
    (tmp_path / "project").mkdir()
    (tmp_path / "project" / "model.py").write_text("fitted = SVR().fit(x, y)")
    result = autojudge.verify(
        "project", ["An SVR is fitted.", "It is saved."], model="any", base_url=server.url
    )
    assert [row["error"] for row in result["requirements"]] == [None, None]
    assert ["SVR().fit" in request.prompt for request in server.requests if not request.fault] == [True, True]


@pytest.mark.filterwarnings("error:Sampling parameters")
def test_the_temperature_that_anthropics_api_takes_for_no_model_is_recorded_as_left_out(judge, route):
    verdict = judge(method="single", **route("anthropic:claude-haiku-4-5"))
    assert "no temperature" in verdict.calls[0].concessions
