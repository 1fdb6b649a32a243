"""An exchange as the ledger stores it, and as it is read back."""

import json
from typing import Any

from pydantic_ai.messages import ModelMessagesTypeAdapter, ModelResponse

from autojudge.gateway.exchange import Exchange
from autojudge.gateway.request import Request
from autojudge.gateway.servers.faults import Fault
from autojudge.gateway.servers.truncation import window_that_cut
from autojudge.plumbing.text import all_encodable
from autojudge.records import Call
from autojudge.store.ledger import Ledger, Payer, Settlement, State


def recorded(ledger: Ledger, payer: Payer, request: Request) -> Exchange | None:
    """Return what the ledger holds for a request: an answer, or the fact that it was too long."""
    if not (found := ledger.find(request.key, payer)):
        return None
    call, stored = found
    if "overflow" in stored:
        return Exchange(call, fault=Fault("overflow", stored["overflow"], window=stored["window"]))
    exchange = Exchange(call, load_response(stored))
    # A batch's prompts were not at hand when it was collected.
    return noticing_cuts(request, exchange) if call.batch else exchange


def noticing_cuts(request: Request, exchange: Exchange) -> Exchange:
    """Turn the answer to a prompt that the server cut into an overflow, which stays on the bill."""
    endpoint, call = request.endpoint, exchange.call
    if not call or exchange.fault:
        return exchange
    # Some servers leave cached tokens out of their count.
    counted = call.input_tokens + (call.cached_tokens if call.cached_tokens > call.input_tokens else 0)
    if not (
        window := window_that_cut(request.text, counted, endpoint.served.window, self_hosted=endpoint.may_cut)
    ):
        return exchange
    message = f"the server cut it, and read only {call.input_tokens:,} tokens"
    return Exchange(
        call.model_copy(update={"fault": message}), fault=Fault("overflow", message, window=window)
    )


def settlement_of(sent: Call, exchange: Exchange) -> Settlement:
    """Return the ledger's record of an exchange."""
    call, fault = exchange.call, exchange.fault
    if fault and fault.kind == "overflow":
        # Remembered, so that a resumed run takes the same turn without asking again.
        refusal = call or sent.model_copy(update={"cost_usd": 0.0, "fault": fault.message})
        return Settlement(
            sent.id, "answered", refusal.model_dump(), {"overflow": fault.message, "window": fault.window}
        )
    if call and exchange.response:
        return Settlement(sent.id, "answered", call.model_dump(), _dump(exchange.response))
    if call:
        return Settlement(sent.id, "wasted", call.model_dump())
    state: State = "unconfirmed" if fault and fault.billed is None else "free"
    return Settlement(sent.id, state)


def _dump(response: ModelResponse) -> Any:
    text = json.dumps(ModelMessagesTypeAdapter.dump_python([response], exclude_none=True), default=str)
    return all_encodable(json.loads(text)) if "\\ud" in text else json.loads(text)  # Few have surrogates.


def load_response(stored: Any) -> ModelResponse:
    """Return the response that the ledger stored."""
    [response] = ModelMessagesTypeAdapter.validate_python(stored)
    assert isinstance(response, ModelResponse)
    return response
