"""The pydantic-ai models that speak Chat Completions, and the HTTP client that they go through."""

import json
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass, replace
from functools import lru_cache
from ssl import SSLContext
from typing import Any

import httpx2
from openai import AsyncOpenAI
from openai.types import CompletionUsage
from openai.types.chat import ChatCompletion
from pydantic_ai.models import ModelRequestParameters
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.models.openrouter import OpenRouterModel
from pydantic_ai.output import OutputObjectDefinition
from pydantic_ai.profiles import ModelProfile
from pydantic_ai.providers.openai import OpenAIProvider
from pydantic_ai.providers.openrouter import OpenRouterProvider
from pydantic_core import from_json, to_json

from autojudge.gateway.servers.prices import stated_cost

KEPT_SCHEMAS = 256
# pydantic-ai insists on these, but a paid answer is worth having without them.
_DISPENSABLE = {"id": "", "object": "chat.completion", "created": 0, "model": "", "provider": ""}


@dataclass
class RawReply:
    """A reply's JSON. pydantic-ai drops a server's cost, and the usage of a faulty reply."""

    body: Any = None


_raw_reply: ContextVar[RawReply] = ContextVar("raw_reply")


@contextmanager
def keeping_reply() -> Iterator[RawReply]:
    """Yield what will hold the reply that this task gets through an `http_client`."""
    token = _raw_reply.set(reply := RawReply())
    try:
        yield reply
    finally:
        _raw_reply.reset(token)


def http_client(url: str, tls: SSLContext) -> httpx2.AsyncClient:
    """Return a client for the server at a URL. The gateway keeps the deadline and does the retrying."""
    query = httpx2.URL(url).query

    async def prepare(request: httpx2.Request) -> None:
        if query:
            request.url = request.url.copy_with(query=b"&".join(filter(None, [query, request.url.query])))
        for name in [name for name in request.headers if name.startswith("x-stainless")]:
            del request.headers[name]  # They describe this machine.

    async def keep(response: httpx2.Response) -> None:
        if reply := _raw_reply.get(None):
            with suppress(ValueError):
                reply.body = json.loads(await response.aread())

    return httpx2.AsyncClient(
        verify=tls,
        timeout=httpx2.Timeout(None, connect=10),
        limits=httpx2.Limits(max_connections=None, max_keepalive_connections=None),
        event_hooks={"request": [prepare], "response": [keep]},
    )


class _ChatModel(OpenAIChatModel):
    """Takes replies that lack dispensable fields, and adapts a schema once for all the judges of a trace."""

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self._adapted = lru_cache(KEPT_SCHEMAS)(self._adapt)

    def validate_completion(self, response: ChatCompletion) -> Any:
        lacking = {
            name: blank for name, blank in _DISPENSABLE.items() if getattr(response, name, None) is None
        }
        if isinstance(usage := response.usage, CompletionUsage) and stated_cost(dict(usage)) is None:
            # pydantic-ai would refuse the answer over a cost that is no number.
            lacking["usage"] = usage.model_copy(update={"cost": None, "cost_details": None})
        return super().validate_completion(response.model_copy(update=lacking if response.choices else {}))

    def customize_request_parameters(self, parameters: ModelRequestParameters) -> ModelRequestParameters:
        if not (output := parameters.output_object):
            return super().customize_request_parameters(parameters)
        return replace(parameters, output_object=self._adapted(output.name, to_json(output.json_schema)))

    def _adapt(self, name: str | None, schema: bytes) -> OutputObjectDefinition | None:
        alone = ModelRequestParameters(output_object=OutputObjectDefinition(from_json(schema), name=name))
        return super().customize_request_parameters(alone).output_object


class _OpenRouterModel(_ChatModel, OpenRouterModel):
    """Does the same for OpenRouter."""


def chat_model(kind: str, model_id: str, url: str, key: str, http: httpx2.AsyncClient) -> OpenAIChatModel:
    """Return the model for an endpoint of this kind. Only a provider's own is known well enough by name."""
    # The SDK would put the path after a query, such as Azure's ?api-version=, so `http_client` adds that.
    client = AsyncOpenAI(base_url=url.partition("?")[0], api_key=key, http_client=http, max_retries=0)
    profile = ModelProfile(supports_json_schema_output=True, supports_json_object_output=True)
    if kind == "openrouter":
        return _OpenRouterModel(model_id, provider=OpenRouterProvider(openai_client=client), profile=profile)
    provider = OpenAIProvider(openai_client=client)
    return _ChatModel(model_id, provider=provider, profile=None if kind == "provider" else profile)
