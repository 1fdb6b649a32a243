"""Each run's latest outcome for each trace, from which its Parquet files are written."""

import json
from collections import Counter
from typing import NamedTuple

import sqlalchemy as sa

from autojudge.records import Outcome
from autojudge.store.database import Database
from autojudge.store.tables import outcomes


class RowKey(NamedTuple):
    """Names one row of a run: a trace in one repeat."""

    subset: str
    trace_id: str
    repeat: int


_GET = sa.select(outcomes.c.outcome).where(
    outcomes.c.run == sa.bindparam("run"), outcomes.c.key == sa.bindparam("key")
)


class Outcomes:
    """Keeps the latest outcome of each row of each run."""

    def __init__(self, database: Database) -> None:
        self._database = database
        insert = database.insert(outcomes)
        self._put = insert.on_conflict_do_update(
            index_elements=["run", "key"],
            set_={"status": insert.excluded.status, "outcome": insert.excluded.outcome},
        )

    def put(self, run: str, key: RowKey, outcome: Outcome) -> None:
        row = {"run": run, "key": json.dumps(key), "status": outcome.status}
        with self._database.transaction() as connection:
            connection.execute(self._put, row | {"outcome": json.dumps(outcome.model_dump())})

    def get(self, run: str, key: RowKey) -> Outcome | None:
        with self._database.transaction() as connection:
            text = connection.scalar(_GET, {"run": run, "key": json.dumps(key)})
        return Outcome(**json.loads(text)) if text else None

    def statuses(self, run: str) -> Counter[str]:
        with self._database.transaction() as connection:
            return Counter(connection.scalars(sa.select(outcomes.c.status).where(outcomes.c.run == run)))
