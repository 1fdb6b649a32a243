"""In our own Prefect server's process: running a flow or task for each step that `mirror.py` reports."""

import asyncio
import json
import os
import time
from collections.abc import Awaitable, Callable, Iterator
from datetime import UTC, datetime
from typing import Any

import httpx

from autojudge_flows.runtime.endings import Ending
from autojudge_flows.runtime.tracking import PrefectWatcher
from autojudge_tasks.run.watcher import Watcher

PATIENCE_SECONDS = 5

Event = dict[str, Any]


class Replay:
    """Turns events into flows and tasks, each of which only waits for its step's end."""

    def __init__(self) -> None:
        self._prefect: Any = PrefectWatcher(Watcher())
        self._inside: dict[int, asyncio.Queue[Event | None]] = {0: asyncio.Queue()}  # each flow's steps
        self._began, self._tasks = datetime.now(UTC).isoformat(), 0
        self._open: dict[int, asyncio.Future[Ending]] = {}

    async def run(self, lines: Iterator[bytes]) -> None:
        """Replay the lines. Steps that are still open at their end were killed."""
        outermost = asyncio.create_task(self._steps_of(self._inside[0]))
        while (line := await asyncio.to_thread(next, lines, b"")).endswith(b"\n"):
            self._take(json.loads(line))
        for step in list(self._open):
            self._take({"id": step, "end": Ending(True, "the command was killed")})
        self._inside[0].put_nowait(None)
        await outermost
        await self._until_recorded()

    async def _until_recorded(self) -> None:
        """Wait for the server to hold every task's end, since tasks report in the background."""
        ended = {"state": {"type": {"any_": ["COMPLETED", "FAILED"]}}, "start_time": {"after_": self._began}}
        async with httpx.AsyncClient(base_url=os.environ["PREFECT_API_URL"], trust_env=False) as client:
            count, patience = 0, time.monotonic() + PATIENCE_SECONDS
            while count < self._tasks and time.monotonic() < patience:
                await asyncio.sleep(0.05)
                if (now := (await client.post("task_runs/count", json={"task_runs": ended})).json()) > count:
                    count, patience = now, time.monotonic() + PATIENCE_SECONDS

    def _take(self, event: Event) -> None:
        step = event["id"]
        if "end" in event:
            self._open.pop(step).set_result(Ending(*event["end"]))
            if inside := self._inside.pop(step, None):
                inside.put_nowait(None)
            return
        if (method := event["begin"][0]) != "scored":
            event["ended"] = self._open[step] = asyncio.get_running_loop().create_future()
        self._tasks += method == "task"
        if method == "flow":
            event["inside"] = self._inside[step] = asyncio.Queue()
        self._inside.get(event["in"], self._inside[0]).put_nowait(event)

    async def _steps_of(self, inside: asyncio.Queue[Event | None]) -> None:
        async with asyncio.TaskGroup() as group:
            while event := await inside.get():
                method, *arguments = event["begin"]
                work = [] if method == "scored" else [self._work(event)]
                group.create_task(getattr(self._prefect, method)(*arguments, *work))
                await asyncio.sleep(0)  # Steps that have ended finish before more are begun.

    def _work(self, event: Event) -> Callable[[], Awaitable[Ending]]:
        async def work() -> Ending:
            if "inside" in event:
                await self._steps_of(event["inside"])
            return Ending(*await event["ended"])

        return work
