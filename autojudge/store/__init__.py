"""The store: one SQLite file or PostgreSQL database holding the ledger, raw steps and outcomes."""

from autojudge.store.batches import Batches
from autojudge.store.database import Database
from autojudge.store.ledger import Ledger
from autojudge.store.models import ModelFacts
from autojudge.store.outcomes import Outcomes
from autojudge.store.traces import Traces

__all__ = ["Store"]


class Store(Database):
    """A database, with an attribute for each kind of thing in it."""

    def __init__(self, location: str | None = None) -> None:
        super().__init__(location)
        self.ledger = Ledger(self)
        self.batches = Batches(self)
        self.models = ModelFacts(self)
        self.traces = Traces(self)
        self.outcomes = Outcomes(self)
