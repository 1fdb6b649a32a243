"""Asking a server what it serves. These requests are free, and go only to the model's own server."""

import asyncio
from contextlib import suppress
from typing import Any

import httpx2
from pydantic import BaseModel

from autojudge.gateway.servers import concessions
from autojudge.gateway.servers.prices import listed_name
from autojudge.settings import Price

ANSWER_SECONDS = 10
LOADING_SECONDS = 300
_MALFORMED = (AttributeError, KeyError, IndexError, TypeError, ValueError, StopIteration)

# The concession that each of OpenRouter's `supported_parameters` makes needless.
_PARAMETERS = {
    "temperature": concessions.NO_TEMPERATURE,
    "reasoning": concessions.NO_REASONING,
    "tools": concessions.NO_TOOLS,
    "tool_choice": concessions.NO_FORCED_TOOL,
    "structured_outputs": concessions.NO_JSON_SCHEMA,
    "response_format": concessions.NO_JSON_OBJECT,
}


class Served(BaseModel):
    """What a server says of a model."""

    server: str = ""  # Ollama, llama.cpp, vLLM, LM Studio or OpenRouter
    window: int | None = None
    price: Price | None = None
    most_tokens: int | None = None
    concessions: list[str] = []

    @property
    def self_hosted(self) -> bool:
        return self.server not in ("", "OpenRouter")


async def ask_openrouter(client: httpx2.AsyncClient, url: httpx2.URL, model: str) -> Served | None:
    """Return the model's entry in OpenRouter's catalogue, if there is one."""
    catalogue = await _get(client, url, f"{url.path.rstrip('/')}/models")
    with suppress(*_MALFORMED):
        entry = next(entry for entry in catalogue["data"] if entry["id"] == listed_name(model))
        top, takes = entry.get("top_provider") or {}, entry.get("supported_parameters") or _PARAMETERS
        windows = filter(None, [entry.get("context_length"), top.get("context_length")])
        return Served(
            server="OpenRouter",
            window=min(windows, default=None),
            price=_price(entry.get("pricing")),
            most_tokens=top.get("max_completion_tokens"),
            concessions=[concession for name, concession in _PARAMETERS.items() if name not in takes],
        )
    return None


def _price(pricing: Any) -> Price | None:
    """Convert from strings in dollars a token. A router's price is -1, which Price refuses."""
    names = {"input": "prompt", "output": "completion", "cached_input": "input_cache_read"}
    with suppress(*_MALFORMED):
        return Price(**{ours: float(pricing[key]) * 1e6 for ours, key in names.items() if key in pricing})
    return None


async def ask_own_server(client: httpx2.AsyncClient, url: httpx2.URL, model: str) -> Served | None:
    """Return the window being served, if the server is Ollama, llama.cpp, vLLM or LM Studio."""
    base = url.path.rstrip("/")
    root = base.removesuffix("/v1")
    paths = [f"{base}/models", f"{root}/props", f"{root}/api/v1/models", f"{root}/api/ps"]
    vllm, llama, studio, ollama = await asyncio.gather(*(_get(client, url, path) for path in paths))
    with suppress(*_MALFORMED):
        return Served(
            server="vLLM", window=next(m for m in vllm["data"] if m["id"] == model)["max_model_len"]
        )
    with suppress(*_MALFORMED):
        return Served(server="llama.cpp", window=llama["default_generation_settings"]["n_ctx"] or None)
    with suppress(*_MALFORMED):
        windows = [
            instance["config"]["context_length"]
            for entry in studio["models"]
            for instance in entry["loaded_instances"]
            if model in (entry["key"], instance.get("id"))
        ]
        return Served(server="LM Studio", window=min(windows, default=None))
    if isinstance(ollama, dict) and isinstance(ollama.get("models"), list):
        if not (window := _ollama_window(ollama, model)):
            # Ollama lists a model only while it is loaded. A request without a prompt loads it.
            with suppress(httpx2.HTTPError, TimeoutError):
                async with asyncio.timeout(LOADING_SECONDS):
                    await client.post(url.copy_with(path=f"{root}/api/generate"), json={"model": model})
            window = _ollama_window(await _get(client, url, paths[-1]), model)
        # It would ignore max_completion_tokens in silence.
        return Served(server="Ollama", window=window, concessions=[concessions.MAX_TOKENS])
    return None


def _ollama_window(loaded: Any, model: str) -> int | None:
    names = (model.lower(), f"{model.lower()}:latest")
    with suppress(*_MALFORMED):
        entry = next(m for m in loaded["models"] if (m.get("name") or m["model"]).lower() in names)
        return int(entry["context_length"])
    return None


async def _get(client: httpx2.AsyncClient, url: httpx2.URL, path: str) -> Any:
    """Return the JSON at a path of the server, or None if there is none."""
    with suppress(httpx2.HTTPError, TimeoutError, ValueError):
        async with asyncio.timeout(ANSWER_SECONDS):
            return (await client.get(url.copy_with(path=path))).raise_for_status().json()
    return None
