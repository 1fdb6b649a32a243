"""What was learnt about each model at each server, so that the next run need not learn it again."""

import json
import time
from typing import Any

import sqlalchemy as sa

from autojudge.store.database import Database
from autojudge.store.tables import models


class ModelFacts:
    """Keeps JSON values by key, each with the time when it was learnt."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def get(self, key: str, max_age: float | None = None) -> Any:
        """Return the JSON value under a key, or None if there is none from the last `max_age` seconds."""
        oldest = time.time() - max_age if max_age else 0
        fresh = sa.select(models.c.facts).where(models.c.key == key, models.c.time >= oldest)
        with self._database.transaction() as connection:
            return json.loads(connection.scalar(fresh) or "null")

    def put(self, key: str, facts: Any) -> None:
        """Store a JSON value under a key."""
        row = {"facts": json.dumps(facts), "time": time.time()}
        insert = self._database.insert(models).values(key=key, **row)
        with self._database.transaction() as connection:
            connection.execute(insert.on_conflict_do_update(index_elements=["key"], set_=row))
