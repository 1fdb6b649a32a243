"""What came of sending a request once: its response or its fault, its tokens and its cost."""

import time
from dataclasses import dataclass, replace
from typing import Any

from pydantic_ai.messages import ModelResponse, TextPart, ThinkingPart

from autojudge.gateway.servers.cache_rules import Tokens
from autojudge.gateway.servers.endpoint import Endpoint
from autojudge.gateway.servers.faults import Fault, diagnose
from autojudge.gateway.servers.prices import stated_cost, tier_named
from autojudge.plumbing.text import encodable
from autojudge.records import Call


@dataclass(frozen=True)
class Exchange:
    """The result of one attempt. It has a `call` if the reply had usage or an answer."""

    call: Call | None
    response: ModelResponse | None = None
    fault: Fault | None = None


@dataclass(frozen=True)
class Reply:
    """A model's response, with the record of the call that gave it."""

    response: ModelResponse
    call: Call


def exchange_of(
    endpoint: Endpoint, call: Call, body: Any, response: ModelResponse | None, fault: Fault | None
) -> Exchange:
    """Return what came of a call, live or in a batch. `body` is the reply's JSON, where it is at hand."""
    if _broke_off(response, body):
        fault = diagnose(None, body, endpoint.secrets)
    bill = _billed(endpoint, body, response, batch=call.batch is not None)
    if fault and not bill:
        return Exchange(None, fault=fault)
    served = response.model_name if response else None
    facts = {"seconds": time.time() - call.started, "served_model": encodable(served) if served else None}
    call = call.model_copy(update=facts | bill | {"fault": fault and fault.message})
    return Exchange(call, None if fault or not response else _as_written(response), fault)


def _broke_off(response: ModelResponse | None, body: Any) -> bool:
    """Say whether the reply came as HTTP 200, with an error after part of an answer."""
    match body:
        case {"choices": [{"finish_reason": "error"} | {"error": dict()}, *_]}:
            return True
    return response is not None and response.finish_reason == "error"


def _as_written(response: ModelResponse) -> ModelResponse:
    """Put back the <think> tags that pydantic-ai took out after the text began: the answer quotes them."""
    parts = list(response.parts[:1])
    for part in response.parts[1:]:
        last, tagged = parts[-1], isinstance(part, ThinkingPart) and part.id == "content"
        if (
            isinstance(last, TextPart)
            and isinstance(part, TextPart | ThinkingPart)
            and (tagged or part.part_kind == "text")
        ):
            text = f"<think>{part.content}</think>" if tagged else part.content
            parts[-1] = replace(last, content=last.content + text)
        else:
            parts.append(part)
    return replace(response, parts=parts)


def _billed(endpoint: Endpoint, body: Any, response: ModelResponse | None, *, batch: bool) -> dict[str, Any]:
    """Return a call's fields for tokens and cost, or nothing if the reply gave no usage."""
    if not (usage := _usage(body, response)):
        return {}
    details = usage.get("prompt_tokens_details") or {}
    read, cached = int(usage.get("prompt_tokens") or 0), int(details.get("cached_tokens") or 0)
    # Gemini's compatible endpoint counts thinking in the total alone.
    written = max(int(usage.get("completion_tokens") or 0), int(usage.get("total_tokens") or 0) - read)
    # What was billed can differ from what was asked for.
    said = body if isinstance(body, dict) else (response and response.provider_details) or {}
    billed_tier = said.get("traffic_type") or said.get("service_tier", endpoint.service_tier)
    tier = None if batch else tier_named(billed_tier)

    prices = endpoint.batch_prices if batch else endpoint.prices
    stored = int(details.get("cache_write_tokens") or 0)
    listed = endpoint.cache_rules.cost(prices, Tokens(read, written, cached, stored), tier) if read else None
    uncached = prices.cost(read, 0, written, tier=tier) if cached or stored else listed
    cost = stated_cost(usage)
    return {
        "input_tokens": read,
        "cached_tokens": cached,
        "output_tokens": written,
        "cost_usd": listed if cost is None else cost,
        "saved_usd": None if listed is None or uncached is None else uncached - listed,
    }


def _usage(body: Any, response: ModelResponse | None) -> dict[str, Any]:
    """Return the usage in the words of Chat Completions."""
    if isinstance(body, dict):
        return usage if isinstance(usage := body.get("usage"), dict) else {}
    if not response or not (counted := response.usage).input_tokens:
        return {}
    details = {"cached_tokens": counted.cache_read_tokens, "cache_write_tokens": counted.cache_write_tokens}
    return {
        "prompt_tokens": counted.input_tokens,
        "completion_tokens": counted.output_tokens,
        "prompt_tokens_details": details,
    }
