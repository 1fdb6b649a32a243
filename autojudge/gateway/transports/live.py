"""The transport that sends each request to its server at once, and waits for the reply."""

import asyncio
import time
from dataclasses import replace
from typing import Any

from pydantic_ai.direct import model_request
from pydantic_ai.exceptions import AgentRunError, UserError
from pydantic_ai.messages import ModelResponse, TextPart, ThinkingPart

from autojudge.gateway.request import Request
from autojudge.gateway.servers.chat import keeping_reply
from autojudge.gateway.servers.endpoint import Endpoint
from autojudge.gateway.servers.faults import Fault, diagnose
from autojudge.gateway.transports import Exchange, wire
from autojudge.gateway.transports.billing import billed
from autojudge.plumbing.text import encodable
from autojudge.records import Call


class Live:
    """Sends requests through pydantic-ai, with the SDKs' own retries off."""

    pretends = False

    async def send(self, request: Request, call: Call) -> Exchange:
        endpoint = request.endpoint
        response = fault = None
        with keeping_reply() as raw:
            try:
                async with asyncio.timeout(endpoint.timeout):
                    response = await model_request(
                        endpoint.connect(),
                        wire.messages(request),
                        model_settings=wire.model_settings(request),
                        model_request_parameters=wire.parameters(request),
                        instrument=False,
                    )
            except (AgentRunError, UserError, TimeoutError) as error:
                fault = diagnose(error, raw.body, endpoint.secrets)
        return exchange_of(endpoint, call, raw.body, response, fault)


def exchange_of(
    endpoint: Endpoint, call: Call, body: Any, response: ModelResponse | None, fault: Fault | None
) -> Exchange:
    """Return what came of a call, live or in a batch. `body` is the reply's JSON, where it is at hand."""
    if _broke_off(response, body):
        fault = diagnose(None, body, endpoint.secrets)
    bill = billed(endpoint, body, response, batch=call.batch is not None)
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
