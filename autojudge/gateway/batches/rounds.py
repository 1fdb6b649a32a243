"""Passing over a run's work again and again, with a batch between each pass and the next."""

from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, TypeVar

from autojudge.errors import RunStopped
from autojudge.gateway.batches.collecting import Collector, pauses
from autojudge.gateway.batches.failures import Failures
from autojudge.gateway.batches.parking import Parking
from autojudge.gateway.batches.routes import Routes
from autojudge.gateway.batches.submitting import Outbox
from autojudge.gateway.request import Request
from autojudge.gateway.session import Session
from autojudge.store.batches import Batch

if TYPE_CHECKING:
    from autojudge.gateway.gateway import Gateway

SMALLER_BATCHES = (
    "The budget cannot cover the worst case of all the requests at once, so some wait for a later round."
)

T = TypeVar("T")


class Rounds:
    """Takes a gateway's requests through batches, if its settings ask for that."""

    def __init__(self, gateway: "Gateway", *, pretends: bool) -> None:
        self._gateway, self._batches, self._pretends = gateway, gateway.store.batches, pretends
        self.enabled = gateway.delivery.in_batches and not pretends
        self._routes = Routes(gateway)
        self._collector = Collector(gateway, self._routes)
        self._outbox = Outbox(gateway, self._routes, self._collector)
        self._failures = Failures(gateway)
        self._sessions: dict[Session, Parking] = {}
        self._forgotten: set[str] = set()
        self.has_run = False
        # These belong to one pass.
        self._work_waits = False
        self._holders: set[str] = set()
        self._usd_left: float | None = None
        self._usd_promised = 0.0

    async def run(self, one_pass: Callable[[], Awaitable[None]]) -> None:
        """Call `one_pass` until none of its work waits, or until the settings say not to wait for it."""
        gateway, run = self._gateway, self._gateway.payer.run
        if not self._pretends:
            await self.collect()
        if not self.enabled:
            return await one_pass()
        self.has_run = True
        idle = pauses(gateway.settings.retry_wait)
        while True:
            self._begin_pass()
            await one_pass()
            gateway.halt.check()
            await self._outbox.flush()
            if self._outbox.outdated:
                continue
            if over_budget := self._outbox.over_budget:
                # Each batch gives back most of what was reserved for it.
                self._holders |= {batch.id for batch in self._batches.of_account(gateway.payer.account)}
            self._batches.add_awaited(run, self._holders)
            if self._batches.awaited(run):
                if over_budget:
                    gateway.on_notice(SMALLER_BATCHES)
                if gateway.delivery.no_wait or gateway.delivery.folder:
                    return None
                await self._collector.wait()
            elif over_budget:
                gateway.budget.give_up(over_budget)
            elif self._work_waits:  # A batch was not accepted, or someone is asking for its requests live.
                await gateway.halt.sleep(next(idle))
            if gateway.stopped or not self._work_waits:
                return None

    def _begin_pass(self) -> None:
        gateway, budget = self._gateway, self._gateway.budget.usd
        self._outbox.begin_pass()
        self._work_waits, self._holders, self._usd_promised = False, set(), 0.0
        if budget is not None:
            self._usd_left = budget - gateway.store.ledger.committed_usd(gateway.payer.account)

    async def collect(self) -> None:
        """Put into the ledger the answers of those batches that the run waits for and that have ended."""
        await self._collector.collect(self._batches.awaited(self._gateway.payer.run))

    async def attempt(self, session: Session, work: Awaitable[T]) -> T | None:
        """Return the result of a session's work, or None if that waits for a batch."""
        if not self.enabled:
            return await work
        parking = self._sessions[session] = Parking(session)
        try:
            result = await parking.run(work)
        finally:
            del self._sessions[session]
        self._work_waits |= result is None
        return result

    async def queue(self, request: Request, session: Session) -> None:
        """See that the request gets into a batch, and wait. Outside `attempt`, return: it goes live."""
        if not (parking := self._sessions.get(session)):
            if request.endpoint.offline:
                raise RunStopped("only a run's traces can be judged through --batch-dir; leave it out here")
            return
        with parking.busy():
            self._gateway.halt.check()
            if holder := self._holder(request):
                self._holders.add(holder.id)
                if parking.admitted is None:  # It is begun, and will need money to go on.
                    self._usd_promised += (request.usual_cost(batch=True) or 0) * session.expected_calls
                    parking.admitted = True
            else:
                request = await self._failures.next_form(request, session)
                if parking.admitted is None:
                    parking.admitted = self._admit(request, session)
                if parking.admitted:
                    try:
                        await self._outbox.add(request, session)
                    except RunStopped as error:
                        raise self._gateway.stop(error) from None
        await parking.park()

    def _admit(self, request: Request, session: Session) -> bool:
        """Begin a trace only if there is money to finish it, as well as those before it."""
        if self._usd_left is None:
            return True
        calls = max(1, session.expected_calls - len(session.calls))
        expected, worst = (request.usual_cost(batch=True) or 0) * calls, request.worst_batch_cost or 0
        full = self._outbox.over_budget or self._usd_promised + expected + worst > self._usd_left
        if full and self._usd_promised and not session.calls:
            self._outbox.over_budget = self._outbox.over_budget or worst
            return False
        self._usd_promised += expected
        return True

    def _holder(self, request: Request) -> Batch | None:
        """Return the open batch that holds a request. Files in another folder may never be answered."""
        holders = (self._batches.get(batch_id) for batch_id in self._batches.holding(request.key))
        return next((b for b in holders if b and b.folder in (None, self._routes.folder)), None)

    async def collect_for_live(self, request: Request) -> None:
        """Collect the batch that holds a live request, or stop the run: sending it would pay twice."""
        if batch := self._holder(request):
            await self._collector.collect([batch])
            if self._holder(request):
                message = (
                    f"its requests are in the batch {batch.name}, which is still running; add --batch to wait"
                )
                raise self._gateway.stop(RunStopped(message))

    def forget_at_the_end(self, call_ids: Sequence[str]) -> None:
        """Go on replaying these answers until the last round, or each round would pay for them again."""
        self._forgotten.update(call_ids)

    async def close(self, *, whole: bool) -> None:
        """Close the transports. After a `whole` last round, let the next run ask again for what failed."""
        await self._routes.close()
        with suppress(RunStopped):  # Then the next run meets the same failures once more, at no cost.
            if self.enabled and whole and not self._gateway.waiting:
                self._gateway.store.ledger.discard(list(self._forgotten))
                if self.has_run:
                    self._batches.forget_failures(self._gateway.payer.run)
