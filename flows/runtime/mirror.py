"""Showing a run in a Prefect server that is still starting, without making any request wait for it."""

import asyncio
import queue
import threading
from collections.abc import Awaitable, Callable, Mapping, Sequence
from concurrent.futures import Future
from contextlib import suppress
from contextvars import ContextVar
from typing import Any, TypeVar

from autojudge.errors import RunStopped
from autojudge_tasks.manifests import Summary
from autojudge_tasks.watcher import FlowKind, Progress, T, TaskKind, Watcher

MOST_BEHIND = 2000  # steps, each of which holds its outcome in memory

R = TypeVar("R")

# Repeats one step for a watcher that tells Prefect. None ends a flow's steps.
_Step = Callable[[Watcher], Awaitable[object]]
_Steps = queue.SimpleQueue[_Step | None]


class MirrorWatcher(Watcher):
    """Runs each step at once, and repeats it as a flow or task on another thread when the server is up.

    A repeated step only waits for the real one, and ends as that did.
    """

    def __init__(self, inner: Watcher, wait_for_server: Callable[[], object]) -> None:
        self._inner = inner
        self._wait_for_server = wait_for_server
        self._outermost: _Steps = queue.SimpleQueue()
        self._steps = ContextVar("steps", default=self._outermost)
        self._connected = False
        self._stopped_early = self._abandoned = False
        self._thread = threading.Thread(target=self._mirror, daemon=True)
        self._thread.start()

    def progress(self, progress: Progress) -> None:
        self._inner.progress(progress)

    def warn(self, message: str) -> None:
        self._inner.warn(message)

    async def flow(
        self, kind: FlowKind, name: str, settings: Mapping[str, Any], work: Callable[[], Awaitable[Summary]]
    ) -> Summary:
        inside: _Steps = queue.SimpleQueue()
        ended: Future[Summary] = Future()

        async def repeat(prefect: Watcher) -> Summary:
            async def steps() -> Summary:
                await _repeat_all(inside, prefect)
                return await asyncio.wrap_future(ended)

            return await prefect.flow(kind, name, settings, steps)

        self._steps.get().put(repeat)
        token = self._steps.set(inside)
        self._stopped_early = True
        try:
            summary = await _into(ended, work)
            self._stopped_early = bool(summary.stopped)
            return summary
        finally:
            self._steps.reset(token)
            inside.put(None)

    async def task(self, kind: TaskKind, name: str, work: Callable[[], Awaitable[T]]) -> T:
        while self._steps.get().qsize() > MOST_BEHIND and self._connected and self._thread.is_alive():
            await asyncio.sleep(0.05)
        ended: Future[T] = Future()
        self._steps.get().put(lambda prefect: prefect.task(kind, name, lambda: asyncio.wrap_future(ended)))
        return await _into(ended, work)

    async def scored(self, name: str, figures: Sequence[Mapping[str, Any]]) -> None:
        self._steps.get().put(lambda prefect: prefect.scored(name, figures))

    def close(self) -> None:
        """Wait until Prefect has heard everything. A run that stopped early does not wait for the server."""
        self._outermost.put(None)
        self._abandoned = self._stopped_early and not self._connected
        if not self._abandoned:
            self._thread.join()

    def _mirror(self) -> None:
        fault = None
        try:
            self._wait_for_server()
        except RunStopped as error:
            fault = error
        self._connected = True
        if self._abandoned:
            return
        if fault:
            self.warn(f"{fault}. The run's results are not affected.")
            prefect = Watcher()  # The steps are still taken off the queue.
        else:
            from autojudge_flows.runtime.tracking import PrefectWatcher

            prefect = PrefectWatcher(self._inner)
        asyncio.run(_repeat_all(self._outermost, prefect))


async def _into(ended: Future[R], work: Callable[[], Awaitable[R]]) -> R:
    """Do the work, and tell the other thread how it ended."""
    try:
        ended.set_result(await work())
    except BaseException as error:
        ended.set_exception(error if isinstance(error, Exception) else RunStopped("interrupted"))
        raise
    return ended.result()


async def _repeat_all(steps: _Steps, prefect: Watcher) -> None:
    async def repeat(step: _Step) -> None:
        with suppress(Exception):  # The real step has raised it where it matters.
            await step(prefect)

    async with asyncio.TaskGroup() as group:
        while step := await asyncio.to_thread(steps.get):
            group.create_task(repeat(step))
