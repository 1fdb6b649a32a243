"""Gathering a pass's requests into batches, and submitting each at most once."""

import asyncio
import re
import time
import uuid
from dataclasses import dataclass, field

from autojudge.errors import AutoJudgeError, RunStopped
from autojudge.gateway import wire
from autojudge.gateway.batches.apis.base import Results, Row, ServiceError
from autojudge.gateway.batches.apis.codecs import Encoded
from autojudge.gateway.batches.collecting import Collector
from autojudge.gateway.batches.settling import named_rows
from autojudge.gateway.request import Request
from autojudge.gateway.servers.concessions import Concessions
from autojudge.gateway.services import Services
from autojudge.gateway.session import Session
from autojudge.store.batches import Batch, Reservation
from autojudge.store.ledger import LEASE_SECONDS

MOST_BYTES = 50_000_000  # that are held before they are submitted; every provider takes four times as much
ATTEMPTS = 8

Queued = tuple[Reservation, Encoded]


@dataclass
class _Group:
    """Requests that can share a batch, and the model's concessions when they were written."""

    model: str
    concessions: Concessions
    requests: list[Queued] = field(default_factory=list)
    size: int = 0


class Outbox:
    """The requests of one pass. None of them is in the ledger until its batch is submitted."""

    def __init__(self, services: Services, collector: Collector) -> None:
        self._services, self._routes, self._collector = services, collector.routes, collector
        self._groups: dict[tuple[str, str], _Group] = {}
        self._keys: set[str] = set()
        self._failed = 0
        self._within_quota: dict[str, int] = {}  # by model; not stored, as other runs may be using the quota
        self._throttled = False
        self.outdated = False  # whether requests were dropped because a concession was learnt meanwhile
        self.over_budget: float | None = None  # the worst cost of a request that did not fit

    def begin_pass(self) -> None:
        self._groups, self._keys = {}, set()
        self._throttled, self.outdated, self.over_budget = False, False, None

    async def add(self, request: Request, session: Session) -> None:
        """Queue a request, unless another trace has. A full queue is submitted at once."""
        if request.key in self._keys:
            return
        self._keys.add(request.key)
        endpoint, concessions = request.endpoint, request.endpoint.concessions
        encoded = await self._routes.to(endpoint.name, self._routes.folder).codec.encode(request)
        call = session.call("", request.question, [*wire.changes(request), *encoded.concessions]).model_dump(
            exclude={"id"}, exclude_defaults=True
        )
        details = {"call": call, "concessions": request.concessions.to_json()}
        worst = request.worst_batch_cost
        reservation = Reservation(
            request.key, request.question.stage, worst and worst * self._services.budget.markup, details
        )

        group = self._groups.setdefault((endpoint.name, encoded.group), _Group(endpoint.name, concessions))
        group.requests.append((reservation, encoded))
        group.size += len(encoded.body.encode())
        if sum(group.size for group in self._groups.values()) >= MOST_BYTES:
            await self._submit_group(
                self._groups.pop(max(self._groups, key=lambda key: self._groups[key].size))
            )

    async def flush(self) -> None:
        """Submit all that is queued."""
        while self._groups:
            await self._submit_group(self._groups.pop(next(iter(self._groups))))

    async def _submit_group(self, group: _Group) -> None:
        services, requests = self._services, group.requests
        endpoint = services.endpoints[group.model]
        if group.concessions != endpoint.concessions:
            self.outdated = True
            return
        services.endpoints.renew(endpoint)
        most = self._routes.to(group.model, self._routes.folder).most_requests
        while requests and not self._throttled:
            services.halt.check()
            limits = [most, services.endpoints.batch_limit(endpoint), self._within_quota.get(group.model)]
            size = min(filter(None, limits))
            if await self._submit(group.model, requests[:size]):
                self._keys -= {reservation.key for reservation, _ in requests[:size]}
                requests = requests[size:]

    async def _submit(self, model: str, requests: list[Queued]) -> bool:
        """Reserve and submit one batch. Return False if its requests must go in smaller ones."""
        services, batches, folder = self._services, self._services.store.batches, self._routes.folder
        url = services.endpoints[model].url
        batch = Batch(
            id=uuid.uuid4().hex,
            payer=services.payer,
            model=model,
            url=url,
            folder=folder,
            created=time.time(),
        )
        left_out = batches.open(batch, [reservation for reservation, _ in requests], services.budget.usd)
        if "over budget" in left_out:
            self.over_budget = requests[left_out.index("over budget")][0].usd
        if not (kept := [encoded for (_, encoded), why in zip(requests, left_out, strict=True) if not why]):
            return True
        sending = asyncio.create_task(self._routes.to(model, folder).submit(batch, kept))
        try:
            while not (await asyncio.wait([sending], timeout=LEASE_SECONDS / 4))[0]:
                batches.update(batch)  # Or another run would take it for abandoned.
            batch.name = sending.result()
        except ServiceError as error:
            return await self._after_error(batch, error)
        except AutoJudgeError:
            if sending.done():  # It could not even be written.
                batches.close(batch, {})
            raise
        finally:
            sending.cancel()
        batches.update(batch)
        if self._failed:  # Waiting helped, so the size was not at fault.
            self._within_quota.pop(model, None)
        self._failed = 0
        return True

    async def _after_error(self, batch: Batch, error: ServiceError) -> bool:
        services, batches, fault = self._services, self._services.store.batches, error.fault
        if error.status == 413 and batch.size == 1:
            refusal = Row(batch.call_id(0), 413, {"error": {"message": fault.message}})
            await self._collector.settle(batch, Results("failed", [refusal]))
            return True
        if error.status == 400 and named_rows(batch, [fault.message]):
            await self._collector.settle(batch, Results("failed", errors=[fault.message]))
            return True
        if error.in_doubt:
            batches.update(batch)
            await self._collector.collect([batch])
        else:
            batches.close(batch, {})
        if error.status == 413:
            services.endpoints.limit_batches(
                services.endpoints[batch.model], _named_limit(fault.message, batch.size)
            )
            return False
        over_quota = error.status == 429 and self._routes.to(batch.model, batch.folder).has_token_quota
        if over_quota and batch.size > 1 and not batches.awaited(services.payer.run):
            self._within_quota[batch.model] = batch.size // 2
            return False
        self._throttled = not error.in_doubt
        # An account with too much in progress takes more once the run's other batches have ended.
        self._failed = 0 if batches.awaited(services.payer.run) else self._failed + 1
        passing = error.in_doubt or fault.kind in ("transient", "throttled", "unreachable")
        if error.status in (404, 405):
            raise RunStopped(f"{batch.model}: its server has no batch API for it ({error}); try --batch-dir")
        if not passing or self._failed >= ATTEMPTS:
            raise RunStopped(f"{batch.model}: the batch was not accepted: {error}")
        return True


def _named_limit(message: str, size: int) -> int:
    """Return the number of requests that a refusal allows, or half of those sent if it names none."""
    found = re.findall(r"(?<!HTTP )\b(\d[\d,]*)\b(?!\s*(?:[kMG]i?B|bytes))", message)
    return max((n for text in found if 0 < (n := int(text.replace(",", ""))) < size), default=size // 2)
