"""The batches in the ledger. Each is reserved before it is submitted, and settled all at once."""

import json
import time
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Literal, NamedTuple

import sqlalchemy as sa
from pydantic import BaseModel

from autojudge.records import WaitingBatch, total
from autojudge.store.database import Database
from autojudge.store.ledger import CHARGE, IS_TAKEN, Payer, Settlement, pages
from autojudge.store.tables import accounts, batches, calls, failures, waits


class Batch(BaseModel):
    """One batch. The id of each of its calls is its own id, a dash and the call's place in it."""

    id: str
    payer: Payer
    model: str
    url: str  # of the model's server
    folder: str | None = None  # where it travels by files
    name: str | None = None  # the provider's id or the file's name, once it is known to have been submitted
    created: float
    stages: dict[str, int] = {}
    reserved_usd: float | None = None
    short_reads: list[float] = []  # when its results were read and seemed unfinished

    @property
    def size(self) -> int:
        return sum(self.stages.values())

    def call_id(self, place: int) -> str:
        return f"{self.id}-{place}"

    @property
    def call_ids(self) -> list[str]:
        return [self.call_id(place) for place in range(self.size)]

    def as_waiting(self) -> WaitingBatch:
        name = self.name or f"{self.id} (not confirmed yet)"
        responses = (
            self.folder and self.name and Path(self.folder, self.name.replace("requests", "responses"))
        )
        return WaitingBatch(
            name=str(Path(self.folder, name)) if self.folder else name,
            model=self.model,
            requests=self.size,
            stages=self.stages,
            since=datetime.fromtimestamp(self.created, UTC).isoformat(timespec="seconds"),
            reserved_usd=self.reserved_usd,
            responses=str(responses) if responses else None,
        )


class Reservation(NamedTuple):
    """One request of a batch: its hash, its worst cost, and the JSON needed to settle it later."""

    key: str
    stage: str
    usd: float | None
    details: Any


Refused = Literal["taken", "over budget"]

_OPEN = batches.c.state == "open"
_HOLDERS = sa.select(calls.c.id).where(
    calls.c.key == sa.bindparam("key"), (calls.c.state == "batched") | (calls.c.state == "written")
)
_FAILURES = (
    sa.select(failures.c.failure)
    .where(failures.c.run == sa.bindparam("run"), failures.c.key == sa.bindparam("key"))
    .order_by(failures.c.time)
)
_CALL = calls.c.id == sa.bindparam("call_id")


class Batches:
    """Keeps the batches, who waits for them, and the failures of their rows."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def open(self, batch: Batch, wanted: Sequence[Reservation], budget: float | None) -> list[Refused | None]:
        """Record the intent to submit a batch, and reserve its requests. This is safe across machines.

        Return for each request why it was left out, or None if it is in. The batch is filled in to match.
        """
        payer, now = batch.payer, time.time()
        with self._database.transaction() as connection:
            self._database.lock_table(connection, calls)
            connection.execute(CHARGE, {"account": payer.account, "amount": 0.0})  # Takes the write lock.
            spent = (
                connection.scalar(sa.select(accounts.c.usd).where(accounts.c.name == payer.account)) or 0.0
            )
            taken: set[str] = set()
            for keys in pages([request.key for request in wanted]):
                held = sa.select(calls.c.key).where(calls.c.key.in_(keys), IS_TAKEN)
                taken.update(connection.scalars(held, {"now": now}))
            answers: list[Refused | None] = []
            for request in wanted:
                fits = budget is None or spent + (request.usd or 0) <= budget
                answers.append("taken" if request.key in taken else None if fits else "over budget")
                spent += 0 if answers[-1] else request.usd or 0
            if not (kept := [request for request, why in zip(wanted, answers, strict=True) if not why]):
                return answers
            batch.stages = dict(Counter(request.stage for request in kept))
            batch.reserved_usd = total(request.usd for request in kept)
            common = vars(payer) | {"state": "written" if batch.folder else "batched", "time": now}
            rows = [
                common
                | {"id": batch.call_id(place), "key": r.key, "usd": r.usd, "response": json.dumps(r.details)}
                for place, r in enumerate(kept)
            ]
            connection.execute(calls.insert(), rows)
            connection.execute(CHARGE, {"account": payer.account, "amount": sum(r.usd or 0.0 for r in kept)})
            row = {"id": batch.id, "state": "open", "time": now, "batch": _dump(batch)}
            connection.execute(batches.insert(), row | vars(payer))
        return answers

    def update(self, batch: Batch) -> None:
        """Store what has been learnt about a batch, and that its sender is alive."""
        with self._database.transaction() as connection:
            this = batches.update().where(batches.c.id == batch.id, _OPEN)
            connection.execute(this.values(batch=_dump(batch), time=time.time()))

    def silent_seconds(self, batch: Batch) -> float:
        """Return how long ago the batch's sender last gave a sign of life."""
        with self._database.transaction() as connection:
            last = connection.scalar(sa.select(batches.c.time).where(batches.c.id == batch.id))
        return time.time() - (last or 0)

    def reservations(self, batch: Batch) -> dict[str, Reservation]:
        """Return the requests of a batch that is still open, by the ids of their calls."""
        columns = sa.select(calls.c.id, calls.c.key, calls.c.usd, calls.c.response).where(
            calls.c.state.in_(["batched", "written"])
        )
        with self._database.transaction() as connection:
            rows = [
                r
                for ids in pages(batch.call_ids)
                for r in connection.execute(columns.where(calls.c.id.in_(ids)))
            ]
        return {row.id: Reservation(row.key, "", row.usd, json.loads(row.response)) for row in rows}

    def close(
        self, batch: Batch, settled: Mapping[str, Settlement], failed: Mapping[str, Any] | None = None
    ) -> bool:
        """End a batch, and return False if another process has. A call that is not in `settled` was free.

        `failed` holds, by call, the JSON that says why a request got no usable answer.
        """
        reserved = self.reservations(batch)
        free = [{"call_id": call_id} for call_id in reserved.keys() - settled.keys()]
        rows = [
            {"call_id": key} | s.columns(s.usd(reserved[key].usd))
            for key, s in settled.items()
            if key in reserved
        ]
        kept = sum(s.usd(reserved[key].usd) or 0.0 for key, s in settled.items() if key in reserved)
        amount = kept - sum(r.usd or 0.0 for r in reserved.values())
        notes = [
            {
                "run": batch.payer.run,
                "key": reserved[key].key,
                "call": key,
                "time": time.time(),
                "failure": json.dumps(why),
            }
            for key, why in (failed or {}).items()
            if key in reserved
        ]
        ending = (
            batches.update().where(batches.c.id == batch.id, _OPEN).values(state="closed", batch=_dump(batch))
        )
        with self._database.transaction() as connection:
            if not connection.execute(ending).rowcount:
                return False
            connection.execute(waits.delete().where(waits.c.batch == batch.id))
            for statement, values in (
                (calls.delete().where(_CALL), free),
                (calls.update().where(_CALL), rows),
                (failures.insert(), notes),
            ):
                if values:
                    connection.execute(statement, values)
            connection.execute(CHARGE, {"account": batch.payer.account, "amount": amount})
        return True

    def holding(self, key: str) -> list[Batch]:
        """Return the open batches that hold a request."""
        with self._database.transaction() as connection:
            ids = [call_id.partition("-")[0] for call_id in connection.scalars(_HOLDERS, {"key": key})]
        return self._select(_OPEN, batches.c.id.in_(ids)) if ids else []

    def of_account(self, account: str) -> list[Batch]:
        """Return the open batches that hold part of an account's budget."""
        return self._select(_OPEN, batches.c.account == account)

    def awaited(self, run: str) -> list[Batch]:
        """Return a run's own open batches, and those of other runs that it waits for."""
        others = batches.c.id.in_(sa.select(waits.c.batch).where(waits.c.run == run))
        return self._select(_OPEN, (batches.c.run == run) | others)

    def waiting(self, run: str) -> list[WaitingBatch]:
        """Return what a run waits for, as its summary shows it."""
        return [batch.as_waiting() for batch in self.awaited(run)]

    def add_awaited(self, run: str, batch_ids: Collection[str]) -> None:
        """Record that a run waits for these batches until they are closed."""
        if rows := [{"run": run, "batch": batch} for batch in batch_ids]:
            with self._database.transaction() as connection:
                connection.execute(self._database.insert(waits).on_conflict_do_nothing(), rows)

    def known(self) -> list[Batch]:
        """Return every batch that was ever recorded."""
        return self._select()

    def _select(self, *conditions: sa.ColumnElement[bool]) -> list[Batch]:
        with self._database.transaction() as connection:
            texts = connection.scalars(sa.select(batches.c.batch).where(*conditions)).all()
        return sorted((Batch(**json.loads(text)) for text in texts), key=lambda batch: batch.created)

    def failures(self, run: str, key: str) -> list[Any]:
        """Return why a request has failed in this run's batches so far, oldest first."""
        with self._database.transaction() as connection:
            return [json.loads(text) for text in connection.scalars(_FAILURES, {"run": run, "key": key})]

    def forget_failures(self, run: str) -> None:
        """Let the next pass over a run ask again for what its batches refused."""
        with self._database.transaction() as connection:
            connection.execute(failures.delete().where(failures.c.run == run))


def _dump(batch: Batch) -> str:
    return json.dumps(batch.model_dump())
