"""Our Chat Completions models must send and read just what the libraries' own would."""

from ssl import SSLError
from unittest.mock import ANY

import httpx2
import pytest
from anyio import EndOfStream
from openai import AsyncOpenAI
from pydantic_ai.direct import model_request
from pydantic_ai.exceptions import ModelAPIError
from pydantic_ai.messages import ModelRequest
from pydantic_ai.models import ModelRequestParameters
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.models.openrouter import OpenRouterModel
from pydantic_ai.output import OutputObjectDefinition
from pydantic_ai.providers.openai import OpenAIProvider
from pydantic_ai.providers.openrouter import OpenRouterProvider
from pydantic_ai.tools import ToolDefinition

from autojudge.gateway.servers.chat import chat_model, http_client
from autojudge.gateway.servers.endpoint import tls
from autojudge.gateway.servers.faults import diagnose
from tests.stand_in import ERRORS, Error

QUESTION = [ModelRequest.user_text_prompt('Zoë said "\0\u2028😀" <|im_end|>')]
FIELDS = {"step": {"enum": [0, 1], "type": "integer"}, "why": {"type": "string", "maxLength": 9}}
SCHEMA = {"type": "object", "properties": FIELDS, "required": ["step", "why"], "additionalProperties": False}
FORMS = {
    "schema": {"output_mode": "native", "output_object": OutputObjectDefinition(SCHEMA, name="answer")},
    "tool": {
        "output_mode": "tool",
        "output_tools": [ToolDefinition(name="final_result", parameters_json_schema=SCHEMA, kind="output")],
    },
}
SETTINGS = {"temperature": 1e-7, "seed": 2**62, "extra_body": {"seed": 1}, "extra_headers": {"X-Team": "a"}}
PROFILE = {"supports_json_schema_output": True, "supports_json_object_output": True}
LIBRARY = {"server": (OpenAIChatModel, OpenAIProvider), "openrouter": (OpenRouterModel, OpenRouterProvider)}


def theirs_and_ours(kind, name, url, http, ours=None):
    model, provider = LIBRARY[kind]
    given = {"base_url": url, "api_key": "key", "http_client": http, "max_retries": 0}
    theirs = model(name, provider=provider(openai_client=AsyncOpenAI(**given)), profile=PROFILE)
    return theirs, chat_model(kind, name, url, "key", ours or http)


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("name", ["google/gemini-3-flash-preview", "openai/gpt-5.4"])
@pytest.mark.parametrize("kind", LIBRARY)
async def test_requests_and_replies_are_those_of_the_libraries(server, monkeypatch, kind, name, form):
    monkeypatch.setenv("OPENAI_ADMIN_KEY", "not-to-be-sent")
    monkeypatch.setenv("OPENAI_PROJECT_ID", "judging")
    asked = {"model_settings": SETTINGS, "model_request_parameters": ModelRequestParameters(**FORMS[form])}
    async with httpx2.AsyncClient(trust_env=False) as http, http_client(server.url, tls()) as own:
        theirs, ours = theirs_and_ours(kind, name, server.url, http, own)
        expected, *read = [await model_request(each, QUESTION, **asked) for each in (theirs, ours, ours)]

    first, *others = server.requests
    headers = {key: value for key, value in first.headers.items() if not key.startswith("x-stainless")}
    headers["content-length"] = ANY
    assert [(request.body, request.headers) for request in others] == [(first.body, headers)] * 2
    assert [(reply.parts, reply.usage) for reply in read] == [(expected.parts, expected.usage)] * 2


async def faults(kind, url, http):
    """Return what the gateway makes of the libraries' failure, and of ours."""
    found = []
    for model in theirs_and_ours(kind, "acme/x", url, http):
        with pytest.raises(ModelAPIError) as failure:
            await model_request(model, QUESTION, model_settings={"timeout": 30})
        fault = diagnose(failure.value, None, ())
        found.append((fault.kind, fault.billed, fault.retry_after))
    return found


@pytest.mark.parametrize("fault", [*ERRORS, "drop", "html", "cut-off", "error in 200", Error(307)], ids=str)
@pytest.mark.parametrize("kind", LIBRARY)
async def test_a_servers_fault_is_taken_as_the_libraries_take_it(server, kind, fault):
    server.script = lambda request: fault
    async with httpx2.AsyncClient(trust_env=False) as http:
        theirs, ours = await faults(kind, server.url, http)
    assert (ours, len(server.requests)) == (theirs, 2)


@pytest.mark.parametrize(
    "error",
    [httpx2.ConnectError, httpx2.ConnectTimeout, httpx2.ReadTimeout, httpx2.ReadError, SSLError, EndOfStream],
)
async def test_a_broken_connection_is_taken_as_the_libraries_take_it(error):
    def fail(request):
        raise error("broken")

    http = httpx2.AsyncClient(transport=httpx2.MockTransport(fail))
    theirs, ours = await faults("server", "http://model.test", http)
    assert ours == theirs


@pytest.mark.parametrize(
    ("base", "url"),
    [
        ("http://model.test", "http://model.test/chat/completions"),
        ("http://model.test/v1/", "http://model.test/v1/chat/completions"),
        ("http://model.test/v1?api-version=2", "http://model.test/v1/chat/completions?api-version=2"),
    ],
)
async def test_the_path_goes_before_a_query(base, url):
    def answer(request):
        message = {"role": "assistant", "content": str(request.url)}
        return httpx2.Response(200, json={"choices": [{"message": message, "index": 0}], "model": "any"})

    hooks = http_client(base, tls()).event_hooks
    http = httpx2.AsyncClient(transport=httpx2.MockTransport(answer), event_hooks=hooks)
    model = chat_model("server", "any", base, "key", http)
    assert (await model_request(model, QUESTION)).text == url
