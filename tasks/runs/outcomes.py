"""These classes keep one run's outcomes, and see to it that a verdict is never lost."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import islice

from autojudge.records import Outcome
from autojudge.store import Store
from autojudge.store.outcomes import RowKey

PAGE_ROWS = 50  # A pool's outcome can take 100 kB.


def batch_key(repeat: int) -> RowKey:
    """Return the key under which a repeat's shared pool is kept among the outcomes."""
    return RowKey("", "", repeat)


def as_replayed(outcome: Outcome) -> Outcome:
    """Return the outcome as a later pass would have found it, with its answers taken from the ledger."""
    calls = [call.model_copy(update={"replayed": call.fault is None}) for call in outcome.calls]
    return outcome.model_copy(update={"calls": calls})


def _of_content(outcome: Outcome | None, trace_hash: str | None) -> Outcome | None:
    return outcome if outcome and trace_hash in (None, outcome.trace_hash) else None


class RunOutcomes:
    """This reads and writes a run's outcomes in the store."""

    def __init__(self, store: Store, run: str) -> None:
        self._store = store
        self._run = run

    def get(self, key: RowKey, trace_hash: str | None = None) -> Outcome | None:
        """Return a row's outcome. With `trace_hash`, one that belongs to other content counts as none."""
        return _of_content(self._read([key])[0], trace_hash)

    def each(self, rows: Iterable[tuple[RowKey, str | None]]) -> Iterator[Outcome | None]:
        """Yield what `get` would return for each key and hash, with one query for many rows."""
        waiting = iter(rows)
        while page := list(islice(waiting, PAGE_ROWS)):
            keys, hashes = zip(*page, strict=True)
            yield from map(_of_content, self._read(keys), hashes)

    def _read(self, keys: Sequence[RowKey]) -> list[Outcome | None]:
        return self._store.outcomes.get_many(self._run, keys)

    def put(self, key: RowKey, outcome: Outcome) -> None:
        """Write an outcome, whatever the row had before."""
        self._store.outcomes.put(self._run, key, outcome)

    def save(self, key: RowKey, outcome: Outcome) -> Outcome:
        """Write a new outcome, unless it has no verdict and the row has one. Return the one that stands."""
        before = self.get(key, outcome.trace_hash) if outcome.verdict is None else None
        if before and before.verdict is not None:
            return as_replayed(before)
        self.put(key, outcome)
        return outcome


class ReadOnlyOutcomes(RunOutcomes):
    """This leaves the store as it is, for an estimate. What is put is held in memory."""

    def __init__(self, store: Store, run: str) -> None:
        super().__init__(store, run)
        self._held: dict[RowKey, Outcome] = {}

    def _read(self, keys: Sequence[RowKey]) -> list[Outcome | None]:
        return [self._held.get(key) or kept for key, kept in zip(keys, super()._read(keys), strict=True)]

    def put(self, key: RowKey, outcome: Outcome) -> None:
        self._held[key] = outcome

    def save(self, key: RowKey, outcome: Outcome) -> Outcome:
        return outcome
