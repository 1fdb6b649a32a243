"""The transport that goes in rounds: each replays the answers so far, and submits what follows."""

from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field
from typing import Self

from autojudge.errors import RunStopped
from autojudge.gateway import branches
from autojudge.gateway.batches.collecting import pauses
from autojudge.gateway.batches.failures import Failures
from autojudge.gateway.batches.submitting import Outbox
from autojudge.gateway.exchange import Reply
from autojudge.gateway.request import Request
from autojudge.gateway.services import Services
from autojudge.gateway.session import Session
from autojudge.gateway.transports.base import T, Work
from autojudge.gateway.transports.live import Live

SMALLER_BATCHES = (
    "The budget cannot cover the worst case of all the requests at once, so some wait for a later round."
)


@dataclass
class _Pass:
    """What one pass over the items has found so far."""

    usd_left: float | None = None
    usd_promised: float = 0
    holders: set[str] = field(default_factory=set)  # the open batches that have its requests
    admitted: bool | None = None  # whether the budget lets the present item go on


class Batched(Live):
    """Sends in batches the requests that `for_each` leads to. Any other cannot wait, and goes live."""

    def __init__(self, services: Services, sender: str) -> None:
        super().__init__(services, sender)
        self._batches, self._run = services.store.batches, services.payer.run
        self._outbox = Outbox(services, self._collector)
        self._failures = Failures(services, self._send_once)
        self._pass = _Pass()
        self._has_run = False
        self._forgotten: set[str] = set()

    @asynccontextmanager
    async def opened(self) -> AsyncIterator[Self]:
        """Yield the transport. After a whole last round, let the next run ask again for what failed."""
        async with super().opened():
            yield self
        with suppress(RunStopped):  # Then the next run meets the same failures once more, at no cost.
            if not (self._halt.reason or self._batches.awaited(self._run)):
                self.discard(list(self._forgotten))
                if self._has_run:
                    self._batches.forget_failures(self._run)

    def forget(self, call_ids: Sequence[str]) -> None:
        """Go on replaying these answers until the last round, or each round would pay for them again."""
        self._forgotten.update(call_ids)

    async def for_each(self, items: Sequence[T], work: Work[T]) -> None:
        """Pass over the items until none of them waits, or until the settings say not to wait."""
        services, finished = self._services, bytearray(len(items))
        self._has_run = True
        await self._collector.collect_earlier()
        for pause in pauses(services.settings.retry_wait):
            await self._pass_over(items, work, finished)
            if self._outbox.outdated:
                continue
            if over_budget := self._outbox.over_budget:
                # Each batch gives back most of what was reserved for it.
                self._pass.holders |= {batch.id for batch in self._batches.of_account(services.payer.account)}
            self._batches.add_awaited(self._run, self._pass.holders)
            if self._batches.awaited(self._run):
                if over_budget:
                    services.on_notice(SMALLER_BATCHES)
                if services.delivery.no_wait or services.delivery.folder:
                    return
                await self.wait()
            elif over_budget:
                self._budget.give_up(over_budget)
            elif not all(finished):  # A batch was not accepted, or someone is asking for its requests live.
                await self._halt.sleep(pause)
            if self._halt.reason or self._budget.reached or all(finished):
                return

    async def _pass_over(self, items: Sequence[T], work: Work[T], finished: bytearray) -> None:
        """Take each unfinished item as far as the ledger can, and submit the requests that it lacks."""
        self._pass = _Pass(self._budget.left())
        self._outbox.begin_pass()
        # One at a time: nothing waits for a server, and begun traces must have their money before others.
        for place, item in enumerate(items):
            if not finished[place]:
                self._pass.admitted = None
                finished[place] = await branches.finishes(work(item))
        self._halt.check()
        await self._outbox.flush()

    async def send(self, request: Request, session: Session) -> Reply | None:
        """See that the request gets into a batch, and signal that its work must wait."""
        if not branches.can_wait():
            if request.endpoint.offline:
                raise RunStopped("only a run's traces can be judged through --batch-dir; leave it out here")
            return await super().send(request, session)
        async with branches.queueing():
            await self._queue(request, session)
        return await branches.wait_for_next_round()

    async def _queue(self, request: Request, session: Session) -> None:
        self._halt.check()
        this = self._pass
        if holder := self._collector.holder(request.key):
            this.holders.add(holder.id)
            if this.admitted is None:  # It is begun, and will need money to go on.
                this.usd_promised += (request.usual_cost(batch=True) or 0) * session.expected_calls
                this.admitted = True
            return
        request = await self._failures.next_form(request, session)
        if this.admitted is None:
            this.admitted = self._admit(request, session)
        if this.admitted:
            try:
                await self._outbox.add(request, session)
            except RunStopped as error:
                raise self._halt.set(error) from None

    def _admit(self, request: Request, session: Session) -> bool:
        """Begin a trace only if there is money to finish it, as well as those before it."""
        if (this := self._pass).usd_left is None:
            return True
        calls = max(1, session.expected_calls - len(session.calls))
        expected, worst = (request.usual_cost(batch=True) or 0) * calls, request.worst_batch_cost or 0
        full = self._outbox.over_budget or this.usd_promised + expected + worst > this.usd_left
        if full and this.usd_promised and not session.calls:
            self._outbox.over_budget = self._outbox.over_budget or worst
            return False
        this.usd_promised += expected
        return True
