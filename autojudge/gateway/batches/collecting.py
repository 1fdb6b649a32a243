"""Following batches to their end: finding one whose submission was cut short, and collecting its answers."""

import time
from collections import Counter
from collections.abc import Iterator, Sequence

from autojudge.errors import RunStopped
from autojudge.gateway.batches.apis.base import BatchApi, Results, ServiceError
from autojudge.gateway.batches.routes import Routes
from autojudge.gateway.batches.settling import settle
from autojudge.gateway.services import Services
from autojudge.store.batches import Batch
from autojudge.store.ledger import LEASE_SECONDS

# These are in units of `retry_wait`, which is a quarter of a second by default.
FIRST_PAUSE, LONGEST_PAUSE = 2, 240
LISTING_DELAY = 80  # how long a batch may take to show in its provider's list
FILLING_DELAY = 14_400  # how long its results may take to show once it is completed

READS = 3  # of results that lack rows, before those are asked again
FAILED_POLLS = 30
FAILED_BATCHES = 10
UNKNOWN_SECONDS = 600  # A provider may not know a batch just after it was submitted.
KEPT_SECONDS = 35 * 24 * 3600  # No provider keeps results longer.


def pauses(retry_wait: float) -> Iterator[float]:
    """Yield ever longer waits between two looks at a batch."""
    pause = float(FIRST_PAUSE)
    while True:
        yield max(0.01, pause * retry_wait)
        pause = min(1.3 * pause, LONGEST_PAUSE)


class Collector:
    """Puts the answers of batches that have ended into the ledger. It never writes off a running batch."""

    def __init__(self, services: Services) -> None:
        self._services, self._batches, self._run = services, services.store.batches, services.payer.run
        self.routes = Routes(services)
        self._has_looked = False
        self._failed_polls: Counter[str] = Counter()
        self._failed_batches = 0

    async def collect(self, batches: Sequence[Batch]) -> None:
        """Look at each batch once, and settle it if it has ended."""
        for batch in batches:
            self._services.halt.check()
            try:
                await (self._collect_files(batch) if batch.folder else self._collect_from_api(batch))
                del self._failed_polls[batch.id]
            except ServiceError as error:
                await self._after_failed_poll(batch, error)

    async def collect_earlier(self) -> None:
        """Look, the first time only, at the batches that an earlier command left the run waiting for."""
        if not self._has_looked:
            self._has_looked = True
            await self.collect(self._batches.awaited(self._run))

    def holder(self, key: str) -> Batch | None:
        """Return the open batch that holds a request. Files in another folder may never be answered."""
        return next((b for b in self._batches.holding(key) if b.folder in (None, self.routes.folder)), None)

    async def collect_holder(self, key: str) -> None:
        """Collect any batch that holds a live request, or stop the run: sending it would pay twice."""
        if batch := self.holder(key):
            await self.collect([batch])
            if self.holder(key):
                where = f"the batch {batch.name}, which is still running"
                raise self._services.halt.set(RunStopped(f"its requests are in {where}; add --batch to wait"))

    async def wait(self) -> None:
        """Return when all the batches that the run waits for are collected."""
        services = self._services
        for pause in pauses(services.settings.retry_wait):
            services.on_waiting(waiting := self._batches.waiting(self._run))
            if not waiting:
                return
            await services.halt.sleep(pause)
            await self.collect(self._batches.awaited(self._run))

    async def _collect_files(self, batch: Batch) -> None:
        own, folder = batch.payer.run == self._run, self.routes.folder
        if (
            own
            and folder not in (None, batch.folder)
            and await self.routes.to(batch.model, folder).find(batch)
        ):
            batch.folder = folder  # It was moved.
            self._batches.update(batch)
        await self._collect(self.routes.to(batch.model, batch.folder), batch)
        if own and batch.folder != folder and self._batches.close(batch, {}):
            self._services.on_notice(
                f"{batch.as_waiting().name} has no responses, and is no longer waited for."
            )

    async def _collect_from_api(self, batch: Batch) -> None:
        endpoint = self._services.endpoints[batch.model]
        if endpoint.url == batch.url and not endpoint.offline:
            await self._services.endpoints.discover(batch.model)  # Its price may come from the catalogue.
            await self._collect(self.routes.to(batch.model, None), batch)
        elif batch.payer.run == self._run:
            place = batch.url or "its provider"
            raise RunStopped(f"the batch {batch.name} is at {place}; collect it from there, with --batch")

    async def _collect(self, api: BatchApi, batch: Batch) -> None:
        results = None if batch.name else await self._find_again(api, batch)
        if not batch.name or not (results := results or await api.results(batch, batch.name)):
            return
        for attempt in range(0 if batch.folder else READS - 1):
            if _is_whole(batch, results):
                break
            await self._services.halt.sleep(self._services.settings.retry_wait * 2**attempt)
            again = await api.results(batch, batch.name) or results
            again.rows += results.rows
            results = again
        if not batch.folder and self._may_have_more(batch, results):
            batch.short_reads.append(time.time())
            self._batches.update(batch)
        else:
            await self.settle(batch, results)

    def _may_have_more(self, batch: Batch, results: Results) -> bool:
        """Say whether to read the results again later, since what they lack is probably paid for."""
        if _is_whole(batch, results) or (results.rows and not results.cut):
            return False
        if len(batch.short_reads) < READS - 1:
            return True
        # A batch can show as completed before its results are filled in.
        late = results.state == "completed" and not results.rows and batch.size > 1
        return (
            late and time.time() - batch.short_reads[0] < FILLING_DELAY * self._services.settings.retry_wait
        )

    async def _find_again(self, api: BatchApi, batch: Batch) -> Results | None:
        """Name a batch whose submission got no reply, or close it if the provider never received it."""
        own = batch.payer.run == self._run
        if not own and self._batches.silent_seconds(batch) < LEASE_SECONDS:
            return None  # Its sender is still at it.
        delay = 0 if batch.folder else LISTING_DELAY * self._services.settings.retry_wait
        for pause in pauses(self._services.settings.retry_wait):
            overdue = self._batches.silent_seconds(batch) >= delay
            others = set() if api.has_labels else {known.name for known in self._batches.known()}
            names = [name for name in await api.find(batch) if name not in others]
            if names and api.has_labels:
                batch.name = names[0]
                self._batches.update(batch)
                return None
            # Without a label, only the ids in its results show whose a batch is.
            found = {name: await api.results(batch, name) for name in names}
            ended = {name: results for name, results in found.items() if results}
            ours = [name for name, results in ended.items() if _mentions(batch, results)]
            if not ours and len(ended) < len(found):
                return None
            if ours := ours or [name for name, results in ended.items() if overdue and not results.rows]:
                batch.name = ours[0]
                self._batches.update(batch)
                return ended[batch.name]
            if overdue:
                break
            await self._services.halt.sleep(pause)
        self._batches.close(batch, {})
        return None

    async def settle(self, batch: Batch, results: Results) -> None:
        """Record how each request of an ended batch fared. Raise RunStopped if none could fare better."""
        services, api = self._services, self.routes.to(batch.model, batch.folder)
        reserved = self._batches.reservations(batch)
        settled = await settle(api, batch, results, reserved)
        failures = {key: failure.model_dump() for key, failure in settled.failures.items()}
        if not self._batches.close(batch, settled.entries, failures):
            return
        for call in settled.paid if batch.payer.run == self._run else ():
            services.budget.note_bill(call.cost_usd or 0, reserved[call.id].usd)
            services.on_call(call)
        if settled.too_large:
            services.endpoints.limit_batches(api.endpoint, batch.size // 2)
        if settled.fatal:
            raise RunStopped(f"{batch.model}: {settled.fatal.message}")
        if settled.answered:
            self._failed_batches = 0
        elif results.errors and batch.size > 1 and not settled.too_large:
            self._failed_batches += 1
            if self._failed_batches >= FAILED_BATCHES:
                why = next(iter(settled.failures.values())).fault.message
                raise RunStopped(f"{batch.model}: {FAILED_BATCHES} batches failed in a row ({why})")

    async def _after_failed_poll(self, batch: Batch, error: ServiceError) -> None:
        age = time.time() - batch.created
        if batch.name and (error.status == 410 or (error.status == 404 and age > KEPT_SECONDS)):
            await self.settle(batch, Results("deleted"))
            return
        self._failed_polls[batch.id] += 1
        early = error.status == 409 or (error.status == 404 and age < UNKNOWN_SECONDS)
        lasting = error.status in (401, 402, 403, 404) and error.fault.kind != "throttled"
        patient = not self._services.delivery.no_wait and self._failed_polls[batch.id] < FAILED_POLLS
        retried = self._failed_polls[batch.id] < READS
        if not early and (lasting or not (patient or retried)):
            raise RunStopped(
                f"the batch {batch.name or batch.id} could not be collected ({error}). "
                "It is kept: run the same command again, with the key that submitted it"
            )
        if not early and not patient:
            await self._services.halt.sleep(self._services.settings.retry_wait)
            await self.collect([batch])


def _is_whole(batch: Batch, results: Results) -> bool:
    if not results.cut and (results.missing_are_free or results.state == "cancelled"):
        return True
    return {row.id for row in results.rows} >= set(batch.call_ids)


def _mentions(batch: Batch, results: Results) -> bool:
    return any(batch.id in text for text in [*results.errors, *(row.id for row in results.rows)])
