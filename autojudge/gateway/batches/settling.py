"""From the results of a batch to the ledger's entries: which row answers which call, and what each cost."""

import re
import time
from dataclasses import dataclass, field, replace
from typing import Any

from pydantic_ai.exceptions import AgentRunError

from autojudge.gateway import recording
from autojudge.gateway.batches.apis.base import NOT_RUN, BatchApi, Results, Row
from autojudge.gateway.batches.apis.codecs import ChatCodec
from autojudge.gateway.batches.failures import Failure
from autojudge.gateway.exchange import Exchange, exchange_of
from autojudge.gateway.servers.faults import Fault, diagnose
from autojudge.records import Call
from autojudge.store.batches import Batch, Reservation
from autojudge.store.ledger import Settlement

_PLACE = re.compile(r"requests[.\[](\d+)")
_TOO_MUCH_AT_ONCE = re.compile(r"token_limit_exceeded|enqueued|quota|too much", re.IGNORECASE)


@dataclass
class Settled:
    """How each call of a batch ended. A call that is in neither map was free, and is asked again."""

    entries: dict[str, Settlement] = field(default_factory=dict)
    failures: dict[str, Failure] = field(default_factory=dict)
    paid: list[Call] = field(default_factory=list)
    answered: int = 0
    too_large: bool = False  # whether the account takes only smaller batches
    fatal: Fault | None = None


def named_rows(batch: Batch, errors: list[str]) -> list[Row]:
    """Return a refusal for each row that a failed batch's errors name, by its id or by its place."""
    return [
        Row(
            batch.call_id(int(place)),
            400,
            {"error": {"message": error.replace(f"{batch.id}-{place}", "row")}},
        )
        for error in errors
        for place in re.findall(rf"{batch.id}-(\d+)", error) or _PLACE.findall(error)
    ]


async def settle(api: BatchApi, batch: Batch, results: Results, reserved: dict[str, Reservation]) -> Settled:
    """Match the rows to the calls by id. Of two for one call an answer wins, and strangers are ignored."""
    rows: dict[str, list[Row]] = {}
    for row in [*results.rows, *named_rows(batch, results.errors)]:
        if row.id in reserved:
            rows.setdefault(row.id, []).append(row)
    about = {"batch": batch.name or batch.id, "started": batch.created}
    calls = {
        key: Call(**reservation.details["call"] | about, id=key) for key, reservation in reserved.items()
    }
    exchanges = {key: await _read(api, calls[key], found) for key, found in rows.items()}
    failed = bool(results.errors) and results.state == "failed"
    # Where one row made the whole batch fail, the others have not had their turn.
    if not (failed and rows):
        missing = _fault_of_missing_rows(api, results, failed=failed)
        exchanges |= {key: Exchange(None, fault=missing) for key in reserved.keys() - rows.keys()}
    if results.usd is not None:
        exchanges = _with_stated_bill(exchanges, calls, results.usd)

    stages = {calls[key].stage for key, exchange in exchanges.items() if exchange.response}
    settled = Settled(answered=sum(bool(exchange.response) for exchange in exchanges.values()))
    settled.too_large = failed and batch.size > 1 and bool(_TOO_MUCH_AT_ONCE.search(results.errors[0]))
    for key, exchange in exchanges.items():
        call, fault = exchange.call, exchange.fault
        if call:
            settled.paid.append(call)
            # Whether an overflow is the request's last word is decided when the request is at hand.
            settled.entries[key] = recording.settlement_of(call, replace(exchange, fault=None))
        elif (
            fault
            and fault.billed is None
            and reserved[key].usd != 0
            and (reserved[key].usd or not batch.folder)
        ):
            settled.entries[key] = Settlement(key, "unconfirmed")
        if fault and fault.kind == "fatal" and not stages:
            settled.fatal = fault
        elif fault and not settled.too_large:
            settled.failures[key] = Failure(
                fault=fault,
                concessions=reserved[key].details["concessions"],
                of_batch=failed and not rows,
                others_answered=calls[key].stage in stages,
            )
    return settled


async def _read(api: BatchApi, call: Call, rows: list[Row]) -> Exchange:
    """Return what came of a call, from the first of its rows that holds an answer."""
    exchanges = []
    for row in rows:
        if row.status == NOT_RUN:
            exchanges.append(Exchange(None, fault=Fault("transient", "its batch ended before it was run")))
        elif row.status >= 400:
            exchanges.append(Exchange(None, fault=api.fault_of(row.status, row.body)))
        elif (exchange := await _read_reply(api, call, row.body)).response:
            return exchange
        else:
            exchanges.append(exchange)
    return next((exchange for exchange in exchanges if exchange.call), exchanges[0])


async def _read_reply(api: BatchApi, call: Call, body: Any) -> Exchange:
    chat = body if isinstance(api.codec, ChatCodec) else None
    response = fault = None
    try:
        response = await api.codec.decode(body)
    except AgentRunError as error:
        fault = diagnose(error, chat, api.endpoint.secrets)
    except (ValueError, TypeError, KeyError, AttributeError, AssertionError):
        fault = Fault("transient", "its row in the batch's results could not be read", billed=None)
    return exchange_of(api.endpoint, call, chat, response, fault)


def _fault_of_missing_rows(api: BatchApi, results: Results, *, failed: bool) -> Fault:
    if failed:
        fault = api.fault_of(400, {"error": {"message": results.errors[0]}})
        return replace(fault, message=fault.message.replace("HTTP 400", "its batch failed", 1))
    free = results.missing_are_free and not results.cut
    return Fault(
        "transient", f"its batch ({results.state}) gave no answer to it", billed=False if free else None
    )


def _with_stated_bill(
    exchanges: dict[str, Exchange], sent: dict[str, Call], usd: float
) -> dict[str, Exchange]:
    """Share out the bill that the provider states for the whole batch, so that the calls add up to it."""
    calls = {key: exchange.call for key, exchange in exchanges.items() if exchange.call}
    unknown = [key for key, e in exchanges.items() if not e.call and e.fault and e.fault.billed is None]
    listed = sum(call.cost_usd or 0 for call in calls.values())
    unknown = unknown or ([] if calls else list(exchanges))
    lost = max(0, usd - listed) if unknown and (listed or not calls) else 0
    weights = {
        key: (c.cost_usd or 0) if listed else c.input_tokens + c.output_tokens + 1 for key, c in calls.items()
    }
    shared, scale = dict(exchanges), (usd - lost) / (sum(weights.values()) or 1)
    for key, call in calls.items():
        shared[key] = replace(exchanges[key], call=call.model_copy(update={"cost_usd": weights[key] * scale}))
    for key in unknown:
        fault = exchanges[key].fault
        assert fault
        facts = {
            "cost_usd": lost / len(unknown),
            "fault": fault.message,
            "seconds": time.time() - sent[key].started,
        }
        paid = sent[key].model_copy(update=facts) if lost > 1e-12 else None
        shared[key] = Exchange(paid, fault=replace(fault, billed=False))
    return shared
