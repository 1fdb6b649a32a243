"""A run reports what it is doing to a watcher, without knowing who that is."""

import sys
from collections.abc import Awaitable, Callable, Mapping, Sequence
from typing import Any, Literal, TypeVar

from pydantic import BaseModel

from autojudge.records import Outcome, WaitingBatch
from autojudge_tasks.run.manifests import Summary
from autojudge_tasks.run.wording import plain

T = TypeVar("T", Outcome, None)

FlowKind = Literal["run", "sweep", "table", "optimize"]
TaskKind = Literal[
    "ingest", "generate-pool", "judge-trace", "judge-shard", "write-parquet", "score", "propose"
]


class Progress(BaseModel):
    """This says how far one pass over a run has come. It is kept in progress.json while the pass lasts."""

    name: str
    rows: int
    done: int = 0
    failed: int = 0
    labelled: int = 0
    right: int = 0
    calls: int = 0
    paid_usd: float | None = 0
    waiting: list[WaitingBatch] = []
    updated: float = 0


class Watcher:
    """This watcher prints warnings, and runs each step directly.

    The command line has one that draws progress, and the flows have one that shows the steps in Prefect.
    """

    def progress(self, progress: Progress) -> None:
        """Receive the latest progress of the run that is being judged."""

    def warn(self, message: str) -> None:
        """Tell the user something that cannot wait for the end of the run."""
        print(plain(message), file=sys.stderr, flush=True)

    async def flow(
        self, kind: FlowKind, name: str, settings: Mapping[str, Any], work: Callable[[], Awaitable[Summary]]
    ) -> Summary:
        """Carry out a whole run, sweep or table. `settings` holds no secret."""
        return await work()

    async def task(self, kind: TaskKind, name: str, work: Callable[[], Awaitable[T]]) -> T:
        """Carry out one step of a run."""
        return await work()

    async def scored(self, name: str, figures: Sequence[Mapping[str, Any]]) -> None:
        """Receive the rows of a run's metrics.parquet."""


class PassingWatcher(Watcher):
    """This passes progress and warnings on to another watcher, for those that only follow the steps."""

    def __init__(self, inner: Watcher) -> None:
        self._inner = inner

    def progress(self, progress: Progress) -> None:
        self._inner.progress(progress)

    def warn(self, message: str) -> None:
        self._inner.warn(message)
