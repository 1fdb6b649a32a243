"""Sending one request once, and reading from whatever comes back what it cost."""

import asyncio
import json
import time
import warnings
from dataclasses import dataclass
from typing import Any

from pydantic_ai.direct import model_request
from pydantic_ai.exceptions import AgentRunError, DeprecatedModelWarning, UserError
from pydantic_ai.messages import ModelMessagesTypeAdapter, ModelResponse

from autojudge.gateway.request import Request
from autojudge.gateway.servers.endpoint import RawReply, raw_reply
from autojudge.gateway.servers.faults import Fault, diagnose
from autojudge.plumbing.text import all_encodable, encodable
from autojudge.records import Call

# The calls table shows which model was served instead.
warnings.filterwarnings("ignore", category=DeprecatedModelWarning)


@dataclass(frozen=True)
class Exchange:
    """`call` is there when the reply carried usage or an answer; `response` is a JSON value."""

    call: Call | None
    response: Any = None
    fault: Fault | None = None


async def exchange(request: Request, call: Call, timeout: float | None) -> Exchange:
    endpoint = request.endpoint
    raw = RawReply()
    raw_reply.set(raw)
    response = fault = None
    try:
        async with asyncio.timeout(timeout):
            response = await model_request(
                endpoint.connect(),
                request.messages(),
                model_settings=endpoint.model_settings(request.options, request.session_id),
                model_request_parameters=request.parameters(),
                instrument=False,
            )
    except (AgentRunError, UserError, TimeoutError) as error:
        fault = diagnose(error, raw)
    if _broke_off(response, raw):
        fault = Fault("transient", "the provider failed in the middle of its answer")

    usage = _usage(raw, response)
    if fault and not usage:
        return Exchange(None, fault=fault)
    served = response.model_name if response else None
    facts = {"seconds": time.time() - call.started, "served_model": served and encodable(served)}
    call = call.model_copy(update=facts | _bill(request, usage) | {"fault": fault and fault.message})
    return Exchange(call, None if fault or not response else dump_response(response), fault)


def dump_response(response: ModelResponse) -> Any:
    plain = all_encodable(ModelMessagesTypeAdapter.dump_python([response], exclude_none=True))
    return json.loads(json.dumps(plain, default=str))


def load_response(stored: Any) -> ModelResponse:
    [response] = ModelMessagesTypeAdapter.validate_python(stored)
    assert isinstance(response, ModelResponse)
    return response


def _broke_off(response: ModelResponse | None, raw: RawReply) -> bool:
    """Such a reply comes as HTTP 200, with part of an answer."""
    match raw.body:
        case {"choices": [{"finish_reason": "error"} | {"error": dict()}, *_]}:
            return True
    return response is not None and response.finish_reason == "error"


def _usage(raw: RawReply, response: ModelResponse | None) -> dict[str, Any]:
    """In the words of Chat Completions, and empty when the reply gave none."""
    if isinstance(raw.body, dict):
        return usage if isinstance(usage := raw.body.get("usage"), dict) else {}
    if not response or not (counted := response.usage).input_tokens:
        return {}
    details = {"cached_tokens": counted.cache_read_tokens, "cache_write_tokens": counted.cache_write_tokens}
    return {
        "prompt_tokens": counted.input_tokens,
        "completion_tokens": counted.output_tokens,
        "prompt_tokens_details": details,
    }


def _bill(request: Request, usage: dict[str, Any]) -> dict[str, Any]:
    details = usage.get("prompt_tokens_details") or {}
    read, written = int(usage.get("prompt_tokens") or 0), int(usage.get("completion_tokens") or 0)
    cached = int(details.get("cached_tokens") or 0)
    prices = request.endpoint.prices
    listed = prices.cost(read, cached, written, int(details.get("cache_write_tokens") or 0)) if read else None
    uncached = prices.cost(read, 0, written) if cached else listed
    cost = usage.get("cost")
    if isinstance(cost, int | float) and usage.get("is_byok"):
        # With the user's own provider key, OpenRouter's cost is only its fee.
        cost += (usage.get("cost_details") or {}).get("upstream_inference_cost") or 0
    return {
        "input_tokens": read,
        "cached_tokens": cached,
        "output_tokens": written,
        "cost_usd": float(cost) if isinstance(cost, int | float) else listed,
        "saved_usd": None if listed is None or uncached is None else uncached - listed,
    }
