"""Gathering a pass's requests into batches, and submitting each at most once."""

import asyncio
import re
import time
import uuid
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from autojudge.errors import AutoJudgeError, RunStopped
from autojudge.gateway.batches.collecting import Collector
from autojudge.gateway.batches.routes import Routes
from autojudge.gateway.batches.settling import named_rows
from autojudge.gateway.request import Request
from autojudge.gateway.servers.concessions import Concessions
from autojudge.gateway.session import Session
from autojudge.gateway.transports import wire
from autojudge.gateway.transports.batch.base import Results, Row, ServiceError
from autojudge.gateway.transports.batch.codecs import Encoded
from autojudge.store.batches import Batch, Reservation
from autojudge.store.ledger import LEASE_SECONDS

if TYPE_CHECKING:
    from autojudge.gateway.gateway import Gateway

MOST_BYTES = 50_000_000  # that are held before they are submitted; every provider takes four times as much
ATTEMPTS = 8

Queued = tuple[Reservation, Encoded]


@dataclass
class _Group:
    """Holds requests that can share a batch, and the model's concessions when they were written."""

    model: str
    concessions: Concessions
    requests: list[Queued] = field(default_factory=list)
    size: int = 0


class Outbox:
    """Holds the requests of one pass. None of them is in the ledger until its batch is submitted."""

    def __init__(self, gateway: "Gateway", routes: Routes, collector: Collector) -> None:
        self._gateway, self._routes, self._collector = gateway, routes, collector
        self._groups: dict[tuple[str, str], _Group] = {}
        self._keys: set[str] = set()
        self._submitting = asyncio.Lock()
        self._failed = 0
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
        call = session.call("", request, [*wire.changes(request), *encoded.concessions]).model_dump(
            exclude={"id"}, exclude_defaults=True
        )
        details = {"call": call, "concessions": request.concessions.to_json()}
        worst = request.worst_batch_cost
        reservation = Reservation(
            request.key, request.question.stage, worst and worst * self._gateway.budget.markup, details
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
        gateway, requests = self._gateway, group.requests
        endpoint = gateway.endpoint(group.model)
        async with self._submitting:
            if group.concessions != endpoint.concessions:
                self.outdated = True
                return
            gateway.endpoints.renew(endpoint)
            most = self._routes.to(group.model, self._routes.folder).most_requests
            while requests and not self._throttled:
                gateway.halt.check()
                size = min(most, gateway.endpoints.batch_limit(endpoint) or most)
                if await self._submit(group.model, requests[:size]):
                    self._keys -= {reservation.key for reservation, _ in requests[:size]}
                    requests = requests[size:]

    async def _submit(self, model: str, requests: list[Queued]) -> bool:
        """Reserve and submit one batch. Return False if its requests must go in smaller ones."""
        gateway, batches, folder = self._gateway, self._gateway.store.batches, self._routes.folder
        url = gateway.endpoint(model).url
        batch = Batch(
            id=uuid.uuid4().hex, payer=gateway.payer, model=model, url=url, folder=folder, created=time.time()
        )
        left_out = batches.open(batch, [reservation for reservation, _ in requests], gateway.budget.usd)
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
        self._failed = 0
        return True

    async def _after_error(self, batch: Batch, error: ServiceError) -> bool:
        gateway, batches, fault = self._gateway, self._gateway.store.batches, error.fault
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
            gateway.endpoints.limit_batches(
                gateway.endpoint(batch.model), _named_limit(fault.message, batch.size)
            )
            return False
        self._throttled = not error.in_doubt
        # An account with too much in progress takes more once the run's other batches have ended.
        self._failed = 0 if batches.awaited(gateway.payer.run) else self._failed + 1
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
