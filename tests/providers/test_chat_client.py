"""Our quicker Chat Completions client must send and read just what the libraries would."""

import httpx2
import pytest
from openai import AsyncOpenAI
from pydantic_ai.direct import model_request
from pydantic_ai.messages import ModelRequest
from pydantic_ai.models import ModelRequestParameters
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.models.openrouter import OpenRouterModel
from pydantic_ai.output import OutputObjectDefinition
from pydantic_ai.providers.openai import OpenAIProvider
from pydantic_ai.providers.openrouter import OpenRouterProvider
from pydantic_ai.tools import ToolDefinition

from autojudge.gateway.servers.chat import ChatClient, model_for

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


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("name", ["google/gemini-3-flash-preview", "openai/gpt-5.4"])
@pytest.mark.parametrize("kind", LIBRARY)
async def test_requests_and_replies_are_those_of_the_libraries(server, monkeypatch, kind, name, form):
    monkeypatch.setenv("OPENAI_ADMIN_KEY", "not-to-be-sent")
    question = [ModelRequest.user_text_prompt('Zoë said "\0\u2028😀" <|im_end|>')]
    asked = {"model_settings": SETTINGS, "model_request_parameters": ModelRequestParameters(**FORMS[form])}
    model, provider = LIBRARY[kind]
    async with httpx2.AsyncClient(trust_env=False) as http:
        given = {"base_url": server.url, "api_key": "key", "http_client": http}
        theirs = model(name, provider=provider(openai_client=AsyncOpenAI(**given)), profile=PROFILE)
        ours = model_for(kind, name, ChatClient(**given))
        replies = [await model_request(each, question, **asked) for each in (theirs, ours, ours)]

    def headers(request):
        return {key: value for key, value in request.headers.items() if key != "content-length"}

    (first, *others), (expected, *read) = server.requests, replies
    assert [(request.body, headers(request)) for request in others] == [(first.body, headers(first))] * 2
    assert [(reply.parts, reply.usage) for reply in read] == [(expected.parts, expected.usage)] * 2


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

    http = httpx2.AsyncClient(transport=httpx2.MockTransport(answer))
    model = model_for("server", "any", ChatClient(base_url=base, api_key="key", http_client=http))
    assert (await model_request(model, [ModelRequest.user_text_prompt("Where?")])).text == url
