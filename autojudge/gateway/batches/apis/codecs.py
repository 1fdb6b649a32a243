"""Writing a request as a batch's row, and reading a row's reply, just as pydantic-ai does when live."""

import json
from contextlib import suppress
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, cast

import httpx2
from pydantic_ai.direct import model_request
from pydantic_ai.exceptions import AgentRunError, UserError
from pydantic_ai.messages import ModelRequest, ModelResponse
from pydantic_ai.models.batch import BatchRequest, BatchResult
from pydantic_ai.settings import ModelSettings

from autojudge.errors import RunStopped
from autojudge.gateway import wire
from autojudge.gateway.request import Request
from autojudge.gateway.servers.chat import chat_model
from autojudge.gateway.servers.endpoint import NO_KEY, NO_URL, Endpoint
from autojudge.plumbing.text import one_line

OPENAI_URL = "https://api.openai.com/v1"


@dataclass(frozen=True, slots=True)
class Encoded:
    """A request's body as JSON text. Only those of one `group` can share a batch."""

    body: str
    group: str = ""
    concessions: tuple[str, ...] = ()  # what the batch itself will change in it


class LibraryCodec:
    """Uses the batch calls that pydantic-ai has for OpenAI's Responses, Anthropic and Gemini."""

    def __init__(self, endpoint: Endpoint) -> None:
        self._model = endpoint.connect()

    async def encode(self, request: Request) -> Encoded:
        try:
            encoded = await self._model.batch_encode(_batch_request(request))
        except UserError as error:
            raise RunStopped(f"{request.endpoint.name}: {one_line(error)}") from None
        return Encoded(encoded.body, encoded.group)

    async def decode(self, body: Any) -> ModelResponse:
        result = BatchResult(custom_id="row", status="succeeded", body=json.dumps(body))
        return self._model.batch_decode(result, _batch_request(None))


def _batch_request(request: Request | None) -> BatchRequest:
    if not request:
        return BatchRequest(custom_id="row", messages=[_ANY_QUESTION])
    settings = {name: value for name, value in wire.model_settings(request).items() if name != "timeout"}
    return BatchRequest(
        custom_id="row",
        messages=wire.messages(request),
        model_settings=cast(ModelSettings, settings),
        model_request_parameters=wire.parameters(request),
    )


@dataclass
class _Played:
    reply: Any
    sent: str = ""


_played: ContextVar[_Played] = ContextVar("played")
_ANY_QUESTION = ModelRequest.user_text_prompt("?")
_ANY_REPLY = {
    "choices": [{"index": 0, "finish_reason": "stop", "message": {"role": "assistant", "content": "."}}]
}


class ChatCodec:
    """Speaks Chat Completions. pydantic-ai has no batch calls for it, so its client is given no network."""

    def __init__(self, endpoint: Endpoint) -> None:
        http = httpx2.AsyncClient(transport=httpx2.MockTransport(_play), trust_env=False)
        # pydantic-ai adapts a request to the host that it goes to.
        url = endpoint.url or (OPENAI_URL if endpoint.kind == "provider" else NO_URL)
        self._model = chat_model(endpoint.kind, endpoint.model_id, url, NO_KEY, http)

    async def encode(self, request: Request) -> Encoded:
        _played.set(played := _Played(_ANY_REPLY))
        try:
            with suppress(AgentRunError):  # Only what was sent matters.
                await wire.send(request, self._model)
        except UserError as error:
            raise RunStopped(f"{request.endpoint.name}: {one_line(error)}") from None
        if not played.sent:
            raise RunStopped(f"{request.endpoint.name}: a request could not be written for a batch")
        # In ASCII, since some readers of JSON Lines also break lines at U+2028.
        return Encoded(json.dumps(json.loads(played.sent)))

    async def decode(self, body: Any) -> ModelResponse:
        _played.set(_Played(body))
        return await model_request(self._model, [_ANY_QUESTION], instrument=False)


async def _play(request: httpx2.Request) -> httpx2.Response:
    played = _played.get()
    played.sent = (await request.aread()).decode()
    return httpx2.Response(200, text=json.dumps(played.reply), headers={"Content-Type": "application/json"})
