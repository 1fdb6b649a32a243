"""The pydantic-ai models that speak Chat Completions, made to spend less processor time on each call."""

from dataclasses import replace
from functools import cached_property, lru_cache
from ssl import SSLError
from types import SimpleNamespace
from typing import Any

import httpx2
from anyio import EndOfStream
from openai import APIConnectionError, APITimeoutError, AsyncOpenAI, NotGiven, Omit
from openai.types.chat import ChatCompletion
from pydantic_ai.models import ModelRequestParameters
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.models.openrouter import OpenRouterModel
from pydantic_ai.output import OutputObjectDefinition
from pydantic_ai.profiles import ModelProfile
from pydantic_ai.providers.openai import OpenAIProvider
from pydantic_ai.providers.openrouter import OpenRouterProvider
from pydantic_core import ValidationError, from_json, to_json

KEPT_SCHEMAS = 256
# pydantic-ai insists on these, but a paid answer is worth having without them.
_DISPENSABLE = {"id": "", "object": "chat.completion", "created": 0, "model": "", "provider": ""}


class ChatClient(AsyncOpenAI):
    """Sends the SDK's requests and raises its errors, without its slow walks over each request and reply."""

    @cached_property
    def chat(self) -> Any:
        return SimpleNamespace(completions=SimpleNamespace(create=self._complete))

    @cached_property
    def _chat_url(self) -> httpx2.URL:
        # The SDK would put the path after a query, such as Azure's ?api-version=.
        return self.base_url.join("chat/completions").copy_with(query=self.base_url.query or None)

    @cached_property
    def _chat_headers(self) -> httpx2.Headers:
        """Return the SDK's headers, without those that describe this machine."""
        usual = {"Authorization": f"Bearer {self.api_key}", **self.default_headers}
        return httpx2.Headers({k: v for k, v in usual.items() if isinstance(v, str) and "Stainless" not in k})

    async def _complete(self, *, extra_headers: Any, extra_body: Any, timeout: Any, **fields: Any) -> Any:
        fields |= extra_body or {}
        body = {name: value for name, value in fields.items() if not isinstance(value, Omit | NotGiven)}
        (headers := self._chat_headers.copy()).update(extra_headers)
        timeout = self.timeout if isinstance(timeout, NotGiven) else timeout
        request = self._client.build_request(
            "POST", self._chat_url, content=to_json(body), headers=headers, timeout=timeout
        )
        try:
            response = await self._client.send(request)
        except httpx2.TimeoutException as error:
            raise APITimeoutError(request) from error
        except (httpx2.RequestError, SSLError, EndOfStream) as error:  # httpx2 lets the last two through.
            raise APIConnectionError(request=request) from error
        if not response.is_success:
            raise self._make_status_error_from_response(response)
        return _completion_in(response)


def _completion_in(response: httpx2.Response) -> Any:
    """Return the completion in a reply, or else whatever it holds, for pydantic-ai to refuse."""
    try:
        data = response.json()
    except ValueError:
        return response.text
    if not isinstance(data, dict):
        return data
    if data.get("choices"):
        data |= {name: blank for name, blank in _DISPENSABLE.items() if data.get(name) is None}
    try:
        return ChatCompletion.model_validate(data, strict=True)
    except ValidationError:
        return ChatCompletion.construct(**data)  # This is slower, and takes anything.


class _ChatModel(OpenAIChatModel):
    """Adapts an answer's schema to the server once, and not again for each judge of a trace."""

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self._adapted = lru_cache(KEPT_SCHEMAS)(self._adapt)

    def customize_request_parameters(self, parameters: ModelRequestParameters) -> ModelRequestParameters:
        if not (output := parameters.output_object):
            return super().customize_request_parameters(parameters)
        return replace(parameters, output_object=self._adapted(output.name, to_json(output.json_schema)))

    def _adapt(self, name: str | None, schema: bytes) -> OutputObjectDefinition | None:
        alone = ModelRequestParameters(output_object=OutputObjectDefinition(from_json(schema), name=name))
        return super().customize_request_parameters(alone).output_object


class _OpenRouterModel(_ChatModel, OpenRouterModel):
    """Does the same for OpenRouter."""


def model_for(kind: str, model_id: str, client: ChatClient) -> OpenAIChatModel:
    """Return the model for an endpoint of this kind. Only a provider's own is known well enough by name."""
    profile = ModelProfile(supports_json_schema_output=True, supports_json_object_output=True)
    if kind == "openrouter":
        return _OpenRouterModel(model_id, provider=OpenRouterProvider(openai_client=client), profile=profile)
    provider = OpenAIProvider(openai_client=client)
    return _ChatModel(model_id, provider=provider, profile=None if kind == "provider" else profile)
