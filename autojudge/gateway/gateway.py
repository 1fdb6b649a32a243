"""From a request to its reply: from the ledger if it is there, or else from the model, until it comes."""

import asyncio
import itertools
import math
import random
import time
import uuid
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from functools import partial
from typing import Self

from autojudge.errors import BudgetReached, ContextOverflow, RunStopped, TraceFailed
from autojudge.gateway import recording
from autojudge.gateway.budget import Budget, RequestTaken
from autojudge.gateway.learning import Endpoints
from autojudge.gateway.negotiation import check_tools, is_negotiable, negotiate, probe_like
from autojudge.gateway.question import Question
from autojudge.gateway.recording import Leases, Reply
from autojudge.gateway.request import Request
from autojudge.gateway.servers.endpoint import Endpoint
from autojudge.gateway.servers.faults import Fault
from autojudge.gateway.servers.truncation import window_that_cut
from autojudge.gateway.session import Session
from autojudge.gateway.slots import Slots, Turnstile
from autojudge.gateway.transports import Exchange, Transport, wire
from autojudge.gateway.transports.live import Live
from autojudge.prompts import Prompts
from autojudge.records import Call
from autojudge.schemas.json_schema import record
from autojudge.schemas.output import Shape
from autojudge.settings import Settings
from autojudge.store import Store
from autojudge.store.ledger import Payer, Settlement
from autojudge.store.spill import Spill

ATTEMPTS = {"transient": 8, "unreachable": 6, "throttled": 20}
FLEX_ATTEMPTS = ATTEMPTS | {"throttled": 100}  # That tier turns requests away while it has no room.
LONGEST_BACKOFF = 60  # in units of `retry_wait`
LONGEST_RETRY_AFTER = 600
FAILING_TRACES = 10  # After so many in a row, a probe tells whether the traces are at fault.
USUAL_ANSWER_TOKENS = 1000
POLL_SECONDS = 0.1


class Gateway:
    """Applies replay, the budget, limits, retries and concessions to every request, on one event loop.

    `on_call` hears of each call that is paid for, and `on_notice` of each concession. The ids of its
    calls start with `sender`.
    """

    def __init__(
        self,
        settings: Settings,
        store: Store,
        payer: Payer,
        *,
        transport: Transport | None = None,
        spill: Spill | None = None,
        on_call: Callable[[Call], None] = lambda call: None,
        on_notice: Callable[[str], None] = lambda notice: None,
        sender: str = "",
    ) -> None:
        self.settings = settings
        self.store = store
        self.payer = payer
        self.ranks = itertools.count()
        self.budget = Budget(store.ledger, payer, settings.budget, self._check_running)
        self.endpoints = Endpoints(settings, store.models, on_notice)
        self._transport: Transport = transport or Live()
        self._spill = spill
        self._on_call = on_call
        self._sender = sender
        self._leases = Leases(store.ledger)
        self._slots = Slots(settings.slots)
        self._leaving, self._returning = Turnstile(), Turnstile()
        self._failing: set[int] = set()
        self._markup = 1.0  # the most that a bill has passed its worst case by
        self._halt: RunStopped | None = None
        self._halted = asyncio.Event()

    async def __aenter__(self) -> Self:
        if not self._transport.pretends:
            self.store.ledger.open_account(self.payer.account)
            if not self.store.in_memory:
                self._leases.start()
        return self

    async def __aexit__(self, *exception: object) -> None:
        self._leases.stop()
        await self.endpoints.close()

    def endpoint(self, model: str) -> Endpoint:
        return self.endpoints[model]

    def check(self, models: Iterable[str]) -> None:
        """Raise InputError for a model that is sure to fail, without sending anything."""
        for model in models:
            self.endpoint(model).check()

    async def discover(self, models: Iterable[str]) -> None:
        """Learn what the models' servers serve, so that prompts are planned for the real window."""
        for model in () if self._transport.pretends else models:
            await self.endpoints.discover(model)

    async def try_model(self, model: str, prompts: Prompts) -> list[Call]:
        """Ask one tiny question, so that a wrong key or name shows before the spending starts."""
        settings, text = self.settings, prompts.text("probe", tools=False)
        writes_pools = model == settings.meta_model != settings.model
        question = Question(
            stage="probe",
            model=model,
            temperature=settings.meta_temperature if writes_pools else settings.temperature,
            prompts=prompts,
            system=text,  # Some providers refuse an empty one.
            shared="",
            own=text,
            shape=Shape.of(record(ready={"type": "boolean"})),
        )
        with Session(self) as session:
            try:
                await session.ask(question)
            except TraceFailed as failure:
                raise RunStopped(f"{model} did not answer a test request: {failure}") from None
        return session.calls

    @property
    def stopped(self) -> RunStopped | None:
        """Return the reason why no further trace should be begun, if there is one."""
        return self._halt or self.budget.reached

    def stop(self, reason: RunStopped) -> RunStopped:
        """Send nothing more. Requests in flight are paid for, so they finish and are recorded."""
        self._halt = self._halt or reason
        self._halted.set()
        return self._halt

    def forget(self, call_ids: Sequence[str]) -> None:
        """Have these asked afresh next time: replaying them would make a failure permanent."""
        if not self._transport.pretends:
            self.store.ledger.discard(call_ids)

    def concede(self, endpoint: Endpoint, change: str) -> None:
        """Make this change to all the model's later requests."""
        if not self._transport.pretends and endpoint.kind != "local":
            self.endpoints.concede(endpoint, endpoint.concessions.plus(change))

    async def reply(self, request: Request, session: Session) -> Reply:
        """Return the reply to a request, and add every call that this took to the session's."""
        if reply := self._replay(request, session):
            return reply
        if self._transport.pretends:
            exchange = await self._transport.send(request, self._call(request.key, request, session))
            assert exchange.response and exchange.call  # noqa: PT018
            session.calls.append(exchange.call)
            return Reply(exchange.response, exchange.call)
        usual = request.endpoint.worst_cost(request.tokens, min(request.max_tokens, USUAL_ANSWER_TOKENS))
        await self.budget.admit(session, (usual or 0) * session.expected_calls, request.worst_cost or 0)

        async with session.warm_cache(request) as warm:
            # Requests that read a warm cache or finish a trace go first; among equals, the oldest trace's.
            priority = not (warm or request.question.urgent), session.rank
            while True:
                with suppress(RequestTaken):
                    return await self._send_with_retries(request, session, priority)
                # Another trace or process is paying for the same request.
                while self.store.ledger.is_in_flight(request.key):
                    await self._sleep(POLL_SECONDS)
                if reply := self._replay(request, session):
                    return reply

    def _replay(self, request: Request, session: Session) -> Reply | None:
        if not (found := recording.recorded(self.store.ledger, self.payer, request)):
            return None
        assert found.call
        call = found.call.model_copy(update=session.labels(request) | {"replayed": True})
        if found.fault and (found.fault.window or math.inf) < (request.endpoint.served.window or 0):
            self.forget([call.id])  # The server has been given a larger window since.
            return None
        if call.input_tokens or not found.fault:
            session.calls.append(call)
        if found.fault:
            session.overflowed.append(call.id)
            raise _too_long(found.fault)
        assert found.response
        return Reply(found.response, call)

    async def _send_with_retries(
        self, request: Request, session: Session, priority: tuple[int, int]
    ) -> Reply:
        attempts = FLEX_ATTEMPTS if request.endpoint.is_flex else ATTEMPTS
        faults: Counter[str] = Counter()
        while True:
            async with self._slots.take(priority):
                await self._leaving.pass_through()
                # Looked at last, since a pause can begin while a request waits for its turn.
                while (pause := self._slots.paused_until - time.time()) > 0:
                    await self._sleep(pause)
                exchange = await self._send_with_concessions(request, session)
            await self._returning.pass_through()
            if not (fault := exchange.fault):
                assert exchange.response and exchange.call  # noqa: PT018
                return Reply(recording.as_replayed(exchange.response), exchange.call)
            faults[fault.kind] += 1
            if (
                faults[fault.kind] >= attempts.get(fault.kind, 1)
                or (fault.retry_after or 0) > LONGEST_RETRY_AFTER
            ):
                raise await self._give_up(request, session, fault)
            backoff = self.settings.retry_wait * min(2 ** (faults.total() - 1), LONGEST_BACKOFF)
            await self._sleep((fault.retry_after or 0) + backoff * random.uniform(0.5, 1))

    async def _send_with_concessions(self, request: Request, session: Session) -> Exchange:
        """Send the request in the form that the server takes. One request at a time finds that out."""
        endpoint, send = request.endpoint, partial(self._send, session=session)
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
                        self.endpoints.concede(endpoint, request.concessions)
                    return exchange

    async def _send(self, request: Request, session: Session) -> Exchange:
        """Send the request once, between its two entries in the ledger."""
        call_id, worst = self._sender + uuid.uuid4().hex, request.worst_cost
        sent = self._call(call_id, request, session).model_copy(update={"concessions": wire.changes(request)})
        try:
            await self.budget.reserve(call_id, request.key, worst and worst * self._markup)
        except BudgetReached:
            raise
        except RunStopped as error:
            raise self.stop(error) from None
        sent.started = time.time()
        self._leases.held.add(call_id)
        try:
            exchange = _noticing_cuts(request, await self._transport.send(request, sent))
        except BaseException:
            self._settle(Settlement(call_id, "unconfirmed"))
            raise
        call, fault = exchange.call, exchange.fault
        if call:  # Before the ledger, which may have gone away: the call is paid for all the same.
            session.calls.append(call)
            self._on_call(call)
        # A refusal that a smaller answer limit may mend is not the request's last word.
        passing = fault and not call and fault.kind == "overflow" and is_negotiable(request, fault)
        self._settle(Settlement(call_id, "free") if passing else recording.settlement_of(sent, exchange))

        cost = (call.cost_usd if call else None) or 0
        self._markup = max(self._markup, cost / worst if worst else 1)
        self.budget.paid(session, cost)
        if call and not fault:
            self._slots.widen()
            self._failing.clear()
            if request.question.stage != "probe":
                self.endpoints.note_accepted(request, call)
        elif fault and fault.kind == "overflow":
            session.overflowed.append(call_id)
        elif fault and fault.kind == "throttled":
            self._slots.narrow(sent.started, fault.retry_after)
        return exchange

    def _call(self, call_id: str, request: Request, session: Session) -> Call:
        return Call(id=call_id, model=request.endpoint.name, **session.labels(request))

    def _settle(self, settlement: Settlement) -> None:
        self._leases.held.discard(settlement.id)
        try:
            self.store.ledger.settle(settlement)
        except RunStopped as error:
            if self._spill:
                with suppress(OSError):
                    self._spill.keep(settlement)
            raise self.stop(error) from None

    async def _give_up(self, request: Request, session: Session, fault: Fault) -> Exception:
        """Return the error for a fault that retries did not mend: the trace's, or the whole run's."""
        name = request.endpoint.name
        if fault.kind == "overflow":
            return _too_long(fault)
        reasons = {
            "fatal": fault.message,
            "unreachable": f"cannot reach {request.endpoint.url or 'its server'}: {fault.message}",
            "throttled": f"the rate limit does not lift ({fault.message})",
        }
        if fault.kind in reasons:
            return self.stop(RunStopped(f"{name}: {reasons[fault.kind]}"))
        if fault.kind != "blocked":
            self._failing.add(session.rank)
        if len(self._failing) >= FAILING_TRACES:
            self._failing.clear()
            if (await self._send(probe_like(request.conceding(request.endpoint.concessions)), session)).fault:
                return self.stop(
                    RunStopped(f"{name}: {FAILING_TRACES} traces failed in a row ({fault.message})")
                )
        return TraceFailed(f"{name}: {fault.message}", "outage" if fault.kind == "transient" else "refused")

    def _check_running(self) -> None:
        if self._halt:
            raise self._halt

    async def _sleep(self, seconds: float) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await self._halted.wait()
        self._check_running()


def _noticing_cuts(request: Request, exchange: Exchange) -> Exchange:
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
    message = recording.cut_message(call)
    return Exchange(
        call.model_copy(update={"fault": message}), fault=Fault("overflow", message, window=window)
    )


def _too_long(fault: Fault) -> ContextOverflow:
    start = "the prompt is too long for the model's context window"
    message = fault.message if fault.message.startswith(start) else f"{start} ({fault.message})"
    return ContextOverflow(message, fault.window)
