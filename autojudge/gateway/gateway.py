"""From a request to its reply: from the ledger if it is there, or else live or in a batch."""

import itertools
import math
import time
from collections.abc import Awaitable, Callable, Iterable, Sequence
from contextlib import ExitStack, suppress
from typing import Self, TypeVar

from autojudge.errors import RunStopped, TraceFailed
from autojudge.gateway import recording
from autojudge.gateway.batches import Rounds
from autojudge.gateway.budget import Budget, RequestTaken
from autojudge.gateway.delivery import Delivery
from autojudge.gateway.halt import Halt
from autojudge.gateway.learning import Endpoints
from autojudge.gateway.question import Question
from autojudge.gateway.recording import Reply
from autojudge.gateway.request import Request
from autojudge.gateway.sending import Sender
from autojudge.gateway.servers.endpoint import Endpoint
from autojudge.gateway.session import Session
from autojudge.gateway.slots import Slots
from autojudge.gateway.transports import Transport
from autojudge.gateway.transports.live import Live
from autojudge.prompts import Prompts
from autojudge.records import Call, WaitingBatch
from autojudge.schemas.json_schema import record
from autojudge.schemas.output import Shape
from autojudge.settings import Settings
from autojudge.store import Store
from autojudge.store.ledger import Payer

POLL_SECONDS = 0.1

T = TypeVar("T")


class Gateway:
    """Applies replay, the budget, limits, retries and concessions to every request, on one event loop.

    `on_call` hears of each call that is paid for, `on_notice` of each concession, and `on_waiting` of
    the batches that are being waited for. The ids of its live calls start with `sender`.
    """

    def __init__(
        self,
        settings: Settings,
        store: Store,
        payer: Payer,
        *,
        transport: Transport | None = None,
        on_call: Callable[[Call], None] = lambda call: None,
        on_notice: Callable[[str], None] = lambda notice: None,
        on_waiting: Callable[[Sequence[WaitingBatch]], None] = lambda batches: None,
        sender: str = "",
    ) -> None:
        self.settings = settings
        self.store = store
        self.payer = payer
        self.on_call, self.on_notice, self.on_waiting = on_call, on_notice, on_waiting
        self.delivery = Delivery.of(settings)
        self.ranks = itertools.count()
        self.slots = Slots(settings.slots)
        self.halt = Halt()
        self.budget = Budget(store.ledger, payer, settings.budget, self.halt.check)
        self.endpoints = Endpoints(settings, store.models, on_notice)
        self._transport: Transport = transport or Live()
        self.sender = Sender(self, self._transport, sender)
        self._stack = ExitStack()
        self.rounds = Rounds(self, pretends=self._transport.pretends)
        self._opened = time.time()

    async def __aenter__(self) -> Self:
        if not self._transport.pretends:
            self.store.ledger.open_account(self.payer.account)
            self._stack.enter_context(self.sender.calls.running(self.settings.slots))
        return self

    async def __aexit__(self, *exception: object) -> None:
        self._stack.close()
        try:
            await self.rounds.close(whole=not (self.halt.reason or exception[0]))
        finally:
            await self.endpoints.close()

    def endpoint(self, model: str) -> Endpoint:
        """Return what is known of a model and its server."""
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
        if self.delivery.in_batches:  # Its answer could take a day, and the first batch shows as much.
            return []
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

    async def in_rounds(self, work: Callable[[Session], Awaitable[T]]) -> T | None:
        """Do some work in a session, by batches if the settings say so. Return None while it waits."""
        results: list[T | None] = [None]

        async def one_pass() -> None:
            with Session(self) as session:
                results[0] = await self.rounds.attempt(session, work(session))

        await self.rounds.run(one_pass)
        if results[0] is None and self.stopped:
            raise self.stopped
        return results[0]

    @property
    def waiting(self) -> list[WaitingBatch]:
        """Return the batches whose answers the run is waiting for."""
        return self.store.batches.waiting(self.payer.run)

    @property
    def stopped(self) -> RunStopped | None:
        """Return the reason why no further trace should be begun, if there is one."""
        return self.halt.reason or self.budget.reached

    def stop(self, reason: RunStopped) -> RunStopped:
        """Send nothing more. Requests in flight are paid for, so they finish and are recorded."""
        return self.halt.set(reason)

    def forget(self, call_ids: Sequence[str]) -> None:
        """Have these asked afresh next time: replaying them would make a failure permanent."""
        if self.rounds.enabled:
            self.rounds.forget_at_the_end(call_ids)
        elif not self._transport.pretends:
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
            exchange = await self._transport.send(request, session.call(request.key, request))
            assert exchange.response and exchange.call  # noqa: PT018
            session.calls.append(exchange.call)
            return Reply(exchange.response, exchange.call)
        if self.rounds.enabled:
            await self.rounds.queue(request, session)
        expected = (request.usual_cost() or 0) * session.expected_calls
        await self.budget.admit(session, expected, request.worst_cost or 0)

        async with session.warm_cache(request):
            while True:
                with suppress(RequestTaken):
                    return await self.sender.send_with_retries(request, session)
                # Another trace or process is paying for the same request.
                while self.store.ledger.is_in_flight(request.key):
                    await self.halt.sleep(POLL_SECONDS)
                await self.rounds.collect_for_live(request)
                if reply := self._replay(request, session):
                    return reply

    def _replay(self, request: Request, session: Session) -> Reply | None:
        if not (found := recording.recorded(self.store.ledger, self.payer, request)):
            return None
        assert found.call
        # A batch's answers reach their traces through the ledger, even the first time.
        fresh = bool(found.call.batch) and found.call.started + found.call.seconds >= self._opened
        call = found.call.model_copy(update=session.labels(request) | {"replayed": not fresh})
        if found.fault and (found.fault.window or math.inf) < (request.endpoint.served.window or 0):
            if not self._transport.pretends:  # The server has been given a larger window since.
                self.store.ledger.discard([call.id])
            return None
        if call.input_tokens or not found.fault:
            session.calls.append(call)
        if found.fault:
            session.overflowed.append(call.id)
            raise found.fault.as_overflow()
        if fresh:
            self.endpoints.note_accepted(request, call)
        assert found.response
        return Reply(found.response, call)
