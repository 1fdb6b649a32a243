"""Sending a request until it is answered: slots, retries, concessions, and its entries in the ledger."""

import random
import time
from collections import Counter
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

from autojudge.errors import BudgetReached, RunStopped, TraceFailed
from autojudge.gateway import recording
from autojudge.gateway.negotiation import check_tools, is_negotiable, negotiate, probe_like
from autojudge.gateway.recording import Reply
from autojudge.gateway.request import Request
from autojudge.gateway.servers.faults import Fault
from autojudge.gateway.session import Session
from autojudge.gateway.slots import Turnstile
from autojudge.gateway.transports import Exchange, Transport, wire
from autojudge.store import senders
from autojudge.store.ledger import Settlement

if TYPE_CHECKING:
    from autojudge.gateway.gateway import Gateway

ATTEMPTS = {"transient": 8, "unreachable": 6, "throttled": 20}
FLEX_ATTEMPTS = ATTEMPTS | {"throttled": 100}  # That tier turns requests away while it has no room.
LONGEST_BACKOFF = 60  # in units of `retry_wait`
LONGEST_RETRY_AFTER = 600
FAILING_TRACES = 10  # After so many in a row, a probe tells whether the traces are at fault.


class Sender:
    """Sends a gateway's live requests. The ids of its calls start with `id_prefix`."""

    def __init__(self, gateway: "Gateway", transport: Transport, id_prefix: str) -> None:
        self._gateway = gateway
        self._halt = gateway.halt
        self._transport = transport
        self.calls = senders.Sender(gateway.store, id_prefix)
        self._slots = gateway.slots
        self._leaving, self._returning = Turnstile(), Turnstile()
        self._failing: set[int] = set()

    async def send_with_retries(self, request: Request, session: Session) -> Reply:
        """Return the request's reply, or raise the error of a fault that retries did not mend."""
        attempts = FLEX_ATTEMPTS if request.endpoint.is_flex else ATTEMPTS
        faults: Counter[str] = Counter()
        due = session.next_turn(request)
        while True:
            async with self._slots.take(due):
                await self._leaving.pass_through()
                # Looked at last, since a pause can begin while a request waits for its turn.
                while (pause := self._slots.paused_until - time.time()) > 0:
                    await self._halt.sleep(pause)
                exchange = await self._send_with_concessions(request, session)
            await self._returning.pass_through()
            if not (fault := exchange.fault):
                assert exchange.response and exchange.call  # noqa: PT018
                return Reply(exchange.response, exchange.call)
            faults[fault.kind] += 1
            if (
                faults[fault.kind] >= attempts.get(fault.kind, 1)
                or (fault.retry_after or 0) > LONGEST_RETRY_AFTER
            ):
                raise await self._give_up(request, session, fault)
            backoff = self._gateway.settings.retry_wait * min(2 ** (faults.total() - 1), LONGEST_BACKOFF)
            await self._halt.sleep((fault.retry_after or 0) + backoff * random.uniform(0.5, 1))

    async def _send_with_concessions(self, request: Request, session: Session) -> Exchange:
        """Send the request in the form that the server takes. One request at a time finds that out."""
        endpoint, send = request.endpoint, partial(self.send_once, session=session)
        while True:
            async with endpoint.negotiating:
                request = request.conceding(endpoint.concessions)
            check_tools(request)
            exchange = await send(request)
            if not (exchange.fault and is_negotiable(request, exchange.fault)):
                return exchange
            async with endpoint.negotiating:
                if request.concessions == endpoint.concessions:
                    request, exchange = await negotiate(request, exchange, send)
                    if not exchange.fault:
                        self._gateway.endpoints.concede(endpoint, request.concessions)
                    return exchange

    async def send_once(self, request: Request, session: Session) -> Exchange:
        """Send the request once, between its two entries in the ledger."""
        call_id, worst = self.calls.new_call_id(), request.worst_cost
        sent = session.call(call_id, request, wire.changes(request))
        try:
            await self._gateway.budget.reserve(
                call_id, request.key, worst and worst * self._gateway.budget.markup
            )
        except BudgetReached:
            raise
        except RunStopped as error:
            raise self._halt.set(error) from None
        sent.started = time.time()
        self.calls.in_flight.add(call_id)
        try:
            exchange = recording.noticing_cuts(request, await self._transport.send(request, sent))
        except BaseException:
            self._settle(Settlement(call_id, "unconfirmed"))
            raise
        call, fault = exchange.call, exchange.fault
        if call:  # Before the ledger, which may have gone away: the call is paid for all the same.
            session.calls.append(call)
            self._gateway.on_call(call)
        # A refusal that a smaller answer limit may mend is not the request's last word.
        passing = fault and not call and fault.kind == "overflow" and is_negotiable(request, fault)
        self._settle(
            settlement := Settlement(call_id, "free") if passing else recording.settlement_of(sent, exchange)
        )
        if exchange.response:  # As the ledger will give it back, so that what follows from it replays too.
            exchange = replace(exchange, response=recording.load_response(settlement.response))

        cost = (call.cost_usd if call else None) or 0
        self._gateway.budget.note_bill(cost, worst)
        self._gateway.budget.paid(session, cost)
        if call and not fault:
            self._slots.widen()
            self._failing.clear()
            if request.question.stage != "probe":
                self._gateway.endpoints.note_accepted(request, call)
        elif fault and fault.kind == "overflow":
            session.overflowed.append(call_id)
        elif fault and fault.kind == "throttled":
            self._slots.narrow(sent.started, fault.retry_after)
        return exchange

    def _settle(self, settlement: Settlement) -> None:
        try:
            self.calls.settle(settlement)
        except RunStopped as error:
            raise self._halt.set(error) from None

    async def _give_up(self, request: Request, session: Session, fault: Fault) -> Exception:
        """Return the error for a fault that retries did not mend: the trace's, or the whole run's."""
        name = request.endpoint.name
        if fault.kind == "overflow":
            return fault.as_overflow()
        reasons = {
            "fatal": fault.message,
            "unreachable": f"cannot reach {request.endpoint.url or 'its server'}: {fault.message}",
            "throttled": f"the rate limit does not lift ({fault.message})",
        }
        if fault.kind in reasons:
            return self._halt.set(RunStopped(f"{name}: {reasons[fault.kind]}"))
        if fault.kind != "blocked":
            self._failing.add(session.rank)
        if len(self._failing) >= FAILING_TRACES:
            self._failing.clear()
            if (
                await self.send_once(probe_like(request.conceding(request.endpoint.concessions)), session)
            ).fault:
                return self._halt.set(
                    RunStopped(f"{name}: {FAILING_TRACES} traces failed in a row ({fault.message})")
                )
        return TraceFailed(f"{name}: {fault.message}", "outage" if fault.kind == "transient" else "refused")
