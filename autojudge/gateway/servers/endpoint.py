"""From a model's name to the server that answers for it."""

import json
from contextvars import ContextVar
from dataclasses import dataclass
from functools import cache
from ssl import SSLContext
from typing import Any, Literal, cast

import httpx2
from pydantic_ai.exceptions import UserError
from pydantic_ai.models import Model, infer_model
from pydantic_ai.profiles import ModelProfile
from pydantic_ai.settings import ModelSettings

from autojudge.errors import InputError
from autojudge.gateway.servers import local
from autojudge.gateway.servers.prices import PriceList
from autojudge.plumbing.environment import public_url, variable
from autojudge.plumbing.text import one_line
from autojudge.settings import Price, Settings

OPENROUTER_URL = "https://openrouter.ai/api/v1"
WAYS_TO_GET_A_MODEL = (
    "set OPENROUTER_API_KEY (in the environment or .env); "
    "or use your own server with --base-url URL --model NAME; "
    "or run a small model here with --model local:HuggingFaceTB/SmolLM2-135M-Instruct"
)


@dataclass
class RawReply:
    """The HTTP reply behind a request. pydantic-ai drops a server's cost, and the usage of a faulty reply."""

    status: int | None = None
    body: Any = None


raw_reply: ContextVar[RawReply] = ContextVar("raw_reply")


class Endpoint:
    """One model at one place. Its connection belongs to one event loop."""

    def __init__(self, name: str, settings: Settings) -> None:
        self.name = name
        self._settings = settings
        self._model: Model | None = None
        self._client: httpx2.AsyncClient | None = None
        self.kind, self._url, self._model_id, provider = _locate(name, settings)
        self.url = public_url(self._url)
        given = Price(input=0, output=0) if self.kind == "local" else settings.prices.get(name)
        self.prices = PriceList(
            self._model_id, provider, given, settings.provider_settings.get("service_tier")
        )

    @property
    def window(self) -> int | None:
        if self._settings.context_window:
            return self._settings.context_window
        return local.window(self._model_id) if self.kind == "local" else self.prices.window

    def options(self, temperature: float, max_tokens: int) -> dict[str, Any]:
        """The settings that can change an answer."""
        options: dict[str, Any] = {"temperature": temperature, "max_tokens": max_tokens}
        if reasoning := self._settings.reasoning:
            options["thinking"] = False if reasoning == "off" else reasoning
        return options | self._settings.provider_settings

    def model_settings(self, options: dict[str, Any], session_id: str) -> ModelSettings:
        settings = options | {"framing_announcement": "never"}
        if self.kind == "provider":
            settings["max_retries"] = 0
        if self.kind == "openrouter":
            # By default, OpenRouter may ignore the schema, and cut the middle out of a long prompt.
            settings["openrouter_provider"] = {"require_parameters": True} | options.get(
                "openrouter_provider", {}
            )
            ours = {"session_id": session_id, "plugins": [{"id": "context-compression", "enabled": False}]}
            settings["extra_body"] = ours | options.get("extra_body", {})
        return cast(ModelSettings, settings)

    def check(self) -> None:
        """Refuse at once what is sure to fail, without a request."""
        if self.kind == "openrouter" and not variable("OPENROUTER_API_KEY"):
            raise InputError(f"there is no key for {self.name}: {WAYS_TO_GET_A_MODEL}")
        if self.kind == "local":
            local.check(self._model_id)
        if self.kind == "provider":
            self.connect()
        if self._settings.budget is not None and self.prices.cost(1, 0, 1) is None:
            raise InputError(
                f"a budget needs a price, and none is known for {self.name}; give one in a config file: "
                f'prices."{self.name}" = {{ input = USD, output = USD }}, a million tokens'
            )

    def connect(self) -> Model:
        if self._model is None:
            try:
                self._model = self._build()
            except (UserError, ImportError) as error:
                raise InputError(f"{self.name}: {one_line(error)}") from None
        return self._model

    def _build(self) -> Model:
        if self.kind == "local":
            return local.model(self._model_id)
        if self.kind == "provider":
            return infer_model(self.name)

        from openai import AsyncOpenAI

        # The gateway keeps the deadline and does the retrying.
        self._client = httpx2.AsyncClient(
            verify=_tls(),
            timeout=httpx2.Timeout(None, connect=10),
            limits=httpx2.Limits(max_connections=None, max_keepalive_connections=None),
            event_hooks={"response": [_keep_raw_reply]},
        )
        # A key goes only to the server that it was meant for.
        key = variable("OPENROUTER_API_KEY" if self.kind == "openrouter" else "AUTOJUDGE_API_KEY") or "none"
        client = AsyncOpenAI(base_url=self._url, api_key=key, http_client=self._client, max_retries=0)
        profile = ModelProfile(supports_json_schema_output=True)
        if self.kind == "openrouter":
            from pydantic_ai.models.openrouter import OpenRouterModel
            from pydantic_ai.providers.openrouter import OpenRouterProvider

            return OpenRouterModel(
                self._model_id, provider=OpenRouterProvider(openai_client=client), profile=profile
            )

        from pydantic_ai.models.openai import OpenAIChatModel
        from pydantic_ai.providers.openai import OpenAIProvider

        return OpenAIChatModel(self._model_id, provider=OpenAIProvider(openai_client=client), profile=profile)

    async def close(self) -> None:
        if self._client:
            await self._client.aclose()


Kind = Literal["local", "server", "openrouter", "provider"]


def _locate(name: str, settings: Settings) -> tuple[Kind, str, str, str | None]:
    """The kind of endpoint, its URL, its own name for the model, and whose price list applies."""
    prefix, colon, rest = name.partition(":")
    if colon and prefix == "local":
        return "local", "", rest, "local"
    base_url = settings.base_url.get_secret_value() if settings.base_url else None
    if base_url and public_url(base_url) != OPENROUTER_URL:
        return "server", base_url, name, "openrouter" if "/" in name else None
    if "/" in prefix or prefix == "openrouter":
        url = variable("OPENROUTER_BASE_URL") or OPENROUTER_URL
        return "openrouter", url, name.removeprefix("openrouter:"), "openrouter"
    if colon:
        return "provider", variable(f"{prefix.partition('-')[0].upper()}_BASE_URL") or "", rest, prefix
    raise InputError(
        f"the model {name!r} needs --base-url, or the form vendor/name, provider:name or local:HF_ID"
    )


@cache
def _tls() -> SSLContext:
    """Reading the certificates stalls every request in flight, so it is done once."""
    return httpx2.create_ssl_context()


async def _keep_raw_reply(response: httpx2.Response) -> None:
    reply = raw_reply.get()
    content = await response.aread()
    reply.status = response.status_code
    try:
        reply.body = json.loads(content)
    except ValueError:
        reply.body = None
