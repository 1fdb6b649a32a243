"""From a request to its reply: from the ledger if it is there, else from the model, until it comes."""

import asyncio
import itertools
import random
import time
import uuid
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Self
from weakref import WeakValueDictionary

from pydantic_ai.messages import ModelResponse

from autojudge.errors import BudgetReached, ContextOverflow, RunStopped, TraceFailed
from autojudge.gateway.budget import Budget
from autojudge.gateway.request import Request
from autojudge.gateway.servers.endpoint import Endpoint
from autojudge.gateway.servers.faults import Fault
from autojudge.gateway.slots import Slots, Turnstile
from autojudge.gateway.transports.live import Exchange, exchange, load_response
from autojudge.records import Call
from autojudge.settings import Settings
from autojudge.store import Store
from autojudge.store.ledger import Payer, Settlement, State
from autojudge.store.spill import Spill

if TYPE_CHECKING:
    from autojudge.gateway.session import Session

ATTEMPTS = {"transient": 8, "unreachable": 6, "throttled": 20}
LONGEST_BACKOFF = 60  # in units of `retry_wait`
LONGEST_RETRY_AFTER = 600
FAILING_TRACES = 10  # So many in a row, with no good reply between, are not the traces' fault.
USUAL_ANSWER_TOKENS = 1000


class Gateway:
    """Belongs to one event loop. `on_call` hears of every call that is paid for; ids start with `sender`."""

    def __init__(
        self,
        settings: Settings,
        store: Store,
        payer: Payer,
        *,
        spill: Spill | None = None,
        on_call: Callable[[Call], None] = lambda call: None,
        sender: str = "",
    ) -> None:
        self.settings = settings
        self.store = store
        self.payer = payer
        self.ranks = itertools.count()
        self.budget = Budget(store.ledger, payer, settings.budget, self._check_running)
        self._spill = spill
        self._on_call = on_call
        self._sender = sender
        self._endpoints: dict[str, Endpoint] = {}
        self._slots = Slots(settings.slots)
        self._leaving, self._returning = Turnstile(), Turnstile()
        self._asking: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()
        self._failing: set[int] = set()
        self._markup = 1.0  # the most that a bill has passed its worst case by
        self._halt: RunStopped | None = None
        self._halted = asyncio.Event()

    async def __aenter__(self) -> Self:
        self.store.ledger.open_account(self.payer.account)
        return self

    async def __aexit__(self, *exception: object) -> None:
        for endpoint in self._endpoints.values():
            await endpoint.close()

    def endpoint(self, model: str) -> Endpoint:
        if model not in self._endpoints:
            self._endpoints[model] = Endpoint(model, self.settings)
        return self._endpoints[model]

    def check(self, models: Iterable[str]) -> None:
        for model in models:
            self.endpoint(model).check()

    @property
    def stopped(self) -> RunStopped | None:
        """Why no further trace should be begun."""
        return self._halt or self.budget.reached

    def stop(self, reason: RunStopped) -> RunStopped:
        """Send nothing more. Requests in flight are paid for, so they finish and are recorded."""
        self._halt = self._halt or reason
        self._halted.set()
        return self._halt

    def _check_running(self) -> None:
        if self._halt:
            raise self._halt

    async def reply(self, request: Request, session: "Session") -> ModelResponse:
        """Adds the calls that it used to the session's."""
        if response := self.replay(request, session):
            return response
        prices = request.endpoint.prices
        worst = prices.cost(request.size, 0, request.max_tokens)
        usual = prices.cost(request.tokens, 0, min(request.max_tokens, USUAL_ANSWER_TOKENS))
        await self.budget.admit(session, (usual or 0) * session.expected_calls, worst or 0)

        asking = self._asking.setdefault(request.key, asyncio.Lock())
        async with asking, session.warm_cache(request) as warm:
            # The same request may have been answered while this one waited.
            if response := self.replay(request, session):
                return response
            # Requests that read a warm cache or finish a trace go first; among equals, the oldest trace's.
            urgent = warm or request.question.stage == "aggregator"
            return await self._insist(request, session, worst, priority=(not urgent, session.rank))

    def replay(self, request: Request, session: "Session") -> ModelResponse | None:
        if not (found := self.store.ledger.find(request.key, self.payer)):
            return None
        call, stored = found
        if "overflow" in stored:
            session.overflowed.append(call.id)
            raise ContextOverflow(stored["overflow"], stored["window"])
        session.calls.append(call.model_copy(update=session.labels(request) | {"replayed": True}))
        return load_response(stored)

    def forget(self, call_ids: Sequence[str]) -> None:
        """Have these asked afresh next time: replaying them would make a failure permanent."""
        self.store.ledger.discard(call_ids)

    async def _insist(
        self, request: Request, session: "Session", worst: float | None, priority: tuple[int, int]
    ) -> ModelResponse:
        faults: Counter[str] = Counter()
        while True:
            async with self._slots.take(priority):
                await self._leaving.pass_through()
                # Looked at last, since a pause can begin while a request waits for its turn.
                while (pause := self._slots.paused_until - time.time()) > 0:
                    await self._sleep(pause)
                result = await self._attempt(request, session, worst)
            await self._returning.pass_through()
            if not (fault := result.fault):
                return load_response(result.response)
            faults[fault.kind] += 1
            if (
                faults[fault.kind] >= ATTEMPTS.get(fault.kind, 1)
                or (fault.retry_after or 0) > LONGEST_RETRY_AFTER
            ):
                raise self._give_up(request, session, fault)
            backoff = self.settings.retry_wait * min(2 ** (faults.total() - 1), LONGEST_BACKOFF)
            await self._sleep((fault.retry_after or 0) + backoff * random.uniform(0.5, 1))

    async def _attempt(self, request: Request, session: "Session", worst: float | None) -> Exchange:
        call_id = self._sender + uuid.uuid4().hex
        try:
            await self.budget.reserve(
                call_id, request.key, worst and worst * self._markup, self.settings.timeout
            )
        except BudgetReached:
            raise
        except RunStopped as error:
            raise self.stop(error) from None
        call = Call(id=call_id, model=request.endpoint.name, started=time.time(), **session.labels(request))
        try:
            # A model in this process cannot be interrupted, and cannot hang on a network.
            result = await exchange(
                request, call, None if request.endpoint.kind == "local" else self.settings.timeout
            )
        except BaseException:
            self._settle(Settlement(call_id, "unconfirmed"))
            raise
        self._settle(_settlement(call, result))

        cost = (result.call.cost_usd if result.call else None) or 0
        self._markup = max(self._markup, cost / worst if worst else 1)
        self.budget.paid(session, cost)
        if result.call:
            session.calls.append(result.call)
            self._on_call(result.call)
        if not result.fault:
            self._slots.widen()
            self._failing.clear()
        elif result.fault.kind == "overflow":
            session.overflowed.append(call_id)
        elif result.fault.kind == "throttled":
            self._slots.narrow(call.started, result.fault.retry_after)
        return result

    def _settle(self, settlement: Settlement) -> None:
        try:
            self.store.ledger.settle(settlement)
        except RunStopped as error:
            if self._spill:
                with suppress(OSError):
                    self._spill.keep(settlement)
            raise self.stop(error) from None

    def _give_up(self, request: Request, session: "Session", fault: Fault) -> Exception:
        name = request.endpoint.name
        if fault.kind == "overflow":
            return ContextOverflow(_too_long(fault), fault.window)
        if fault.kind == "fatal":
            return self.stop(RunStopped(f"{name}: {fault.message}"))
        if fault.kind == "unreachable":
            return self.stop(
                RunStopped(f"{name}: cannot reach {request.endpoint.url or 'its server'}: {fault.message}")
            )
        if fault.kind == "throttled":
            return self.stop(RunStopped(f"{name}: the rate limit does not lift ({fault.message})"))
        self._failing.add(session.rank)
        if len(self._failing) >= FAILING_TRACES:
            return self.stop(RunStopped(f"{name}: {FAILING_TRACES} traces failed in a row ({fault.message})"))
        return TraceFailed(f"{name}: {fault.message}", "refused" if fault.kind == "refused" else "outage")

    async def _sleep(self, seconds: float) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await self._halted.wait()
        self._check_running()


def _too_long(fault: Fault) -> str:
    return f"the prompt is too long for the model's context window ({fault.message})"


def _settlement(sent: Call, result: Exchange) -> Settlement:
    fault = result.fault
    if fault and fault.kind == "overflow":
        # Remembered, so that a resumed run takes the same turn without asking again.
        refusal = result.call or sent.model_copy(update={"cost_usd": 0.0, "fault": fault.message})
        return Settlement(
            sent.id, "answered", refusal.model_dump(), {"overflow": _too_long(fault), "window": fault.window}
        )
    if result.call:
        return Settlement(
            sent.id, "wasted" if fault else "answered", result.call.model_dump(), result.response
        )
    state: State = "unconfirmed" if fault and fault.billed is None else "free"
    return Settlement(sent.id, state)
