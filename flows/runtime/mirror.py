"""Telling our own Prefect server's process what a run does, so that no request waits for Prefect.

Each step is a line of JSON when it begins, and another when it ends. `replay.py` reads them.
"""

import itertools
import json
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import suppress
from contextvars import ContextVar
from typing import IO, Any, TypeVar

from autojudge_flows.runtime.endings import ending_of
from autojudge_tasks.run.manifests import Summary
from autojudge_tasks.run.watcher import FlowKind, PassingWatcher, T, TaskKind, Watcher

R = TypeVar("R")


class MirrorWatcher(PassingWatcher):
    """Runs each step directly, and writes its beginning and its end to `events`."""

    def __init__(self, inner: Watcher, events: IO[bytes]) -> None:
        super().__init__(inner)
        self._events = events
        self._ids = itertools.count(1)
        self._flow = ContextVar("flow", default=0)
        self.stopped_early = True

    async def flow(
        self, kind: FlowKind, name: str, settings: Mapping[str, Any], work: Callable[[], Awaitable[Summary]]
    ) -> Summary:
        step = self._begin("flow", kind, name, dict(settings))
        token = self._flow.set(step)
        try:
            summary = await self._ending(step, work)
        finally:
            self._flow.reset(token)
        self.stopped_early = bool(summary.stopped)
        return summary

    async def task(self, kind: TaskKind, name: str, work: Callable[[], Awaitable[T]]) -> T:
        return await self._ending(self._begin("task", kind, name), work)

    async def scored(self, name: str, figures: Sequence[Mapping[str, Any]]) -> None:
        self._begin("scored", name, list(figures))

    def _begin(self, method: str, *arguments: Any) -> int:
        self._write({"id": (step := next(self._ids)), "in": self._flow.get(), "begin": [method, *arguments]})
        return step

    async def _ending(self, step: int, work: Callable[[], Awaitable[R]]) -> R:
        try:
            result = await work()
        except BaseException as error:
            self._write({"id": step, "end": ending_of(error)})
            raise
        self._write({"id": step, "end": ending_of(result)})
        return result

    def _write(self, event: dict[str, Any]) -> None:
        with suppress(OSError):  # The server has died, which costs the run nothing.
            self._events.write(json.dumps(event, default=str).encode() + b"\n")
            self._events.flush()
