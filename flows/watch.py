"""How a flow tells whoever started it what is happening, without knowing who that is."""

from contextvars import ContextVar
from pathlib import Path

from pydantic import BaseModel


class Progress(BaseModel):
    """Of this process's pass over a run. Also kept in the run's progress.json while that lasts."""

    name: str
    rows: int
    done: int = 0
    failed: int = 0
    labelled: int = 0
    right: int = 0
    calls: int = 0
    paid_usd: float | None = 0
    updated: float = 0


class Watcher:
    """Ignores everything. The command line sets one that draws progress and writes reports."""

    def progress(self, progress: Progress) -> None:
        pass

    def warn(self, message: str) -> None:
        pass

    def finished(self, folder: Path) -> None:
        """The files of a run, table, sweep or history are written."""


watcher: ContextVar[Watcher] = ContextVar("watcher", default=Watcher())  # noqa: B039 (it has no state)
