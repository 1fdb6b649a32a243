"""Each run's latest outcome for each trace, from which its Parquet files are written."""

import json
from collections import Counter
from collections.abc import Sequence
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


_GET_MANY = sa.select(outcomes.c.key, outcomes.c.outcome).where(
    outcomes.c.run == sa.bindparam("run"), outcomes.c.key.in_(sa.bindparam("keys", expanding=True))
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

    def get_many(self, run: str, keys: Sequence[RowKey]) -> list[Outcome | None]:
        """Return the outcomes of a few hundred rows at most, in one query."""
        names = list(map(json.dumps, keys))
        with self._database.transaction() as connection:
            texts = dict(connection.execute(_GET_MANY, {"run": run, "keys": names}).all())
        return [Outcome(**json.loads(texts[name])) if name in texts else None for name in names]

    def statuses(self, run: str) -> Counter[str]:
        """Return how many of a run's outcomes have each status."""
        counts = sa.select(outcomes.c.status, sa.func.count()).group_by(outcomes.c.status)
        with self._database.transaction() as connection:
            return Counter(dict(connection.execute(counts.where(outcomes.c.run == run)).all()))
