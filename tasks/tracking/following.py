"""Following a flow run: Prefect is told its progress, and is asked whether it was cancelled."""

import threading
from collections.abc import Awaitable, Callable
from contextlib import suppress
from contextvars import copy_context
from datetime import UTC, datetime, timedelta
from typing import Any, TypeVar
from uuid import UUID

from prefect import get_client, get_run_logger, task
from prefect.cache_policies import NO_CACHE
from prefect.client.schemas.actions import ArtifactCreate, ArtifactUpdate
from prefect.context import FlowRunContext

from autojudge.plumbing.environment import redact
from autojudge.plumbing.interrupts import Stop
from autojudge.records import total
from autojudge_tasks.run.watcher import Progress, Watcher
from autojudge_tasks.run.wording import dollars, plain
from autojudge_tasks.tracking.calls import deadline_of, flow_context

POLL_SECONDS = 2
LAST_REPORT_SECONDS = 5
# Prefect interrupts a flow at its timeout by itself, unless the flow is async and we block its event loop.
LATE = timedelta(seconds=1)

T = TypeVar("T")


class FlowRunWatcher(Watcher):
    """Talks to Prefect on a thread of its own, so that no request waits for that."""

    def __init__(
        self,
        context: FlowRunContext,
        inner: Watcher,
        stop: Stop,
        deadline: datetime | None = None,
        on_end: Callable[[], None] = lambda: None,
    ) -> None:
        """`deadline` is that of the flow around this one. `on_end` is called if the flow run ends first."""
        assert context.flow_run
        self._run, self._client, self._logger = (
            context.flow_run,
            get_client(sync_client=True),
            get_run_logger(context),
        )
        self._inner, self._stop, self._on_end = inner, stop, on_end
        self.rows = 0  # of all the runs of a sweep or table
        self._progress: dict[str, Progress] = {}  # by run
        self._shown: tuple[UUID, str] | None = None
        self._callers: list[UUID] | None = None
        self._closing = threading.Event()
        # Without the flow's context, Prefect would not know the server, and would start one.
        self._thread = threading.Thread(target=copy_context().run, args=[self._follow], daemon=True)
        self._thread.start()
        self._timer = threading.Timer(0, stop.request, [TimeoutError("the flow's timeout has passed")])
        if deadline := min(filter(None, [deadline, deadline_of(context)]), default=None):
            self._timer.interval = (deadline + LATE - datetime.now(UTC)).total_seconds()
            self._timer.daemon = True
            self._timer.start()

    def progress(self, progress: Progress) -> None:
        self._progress[progress.name] = progress
        self._inner.progress(progress)

    def warn(self, message: str) -> None:
        self._logger.warning("%s", plain(redact(message)))
        self._inner.warn(message)

    def remark(self, message: str) -> None:
        self._logger.info("%s", plain(redact(message)))
        self._inner.remark(message)

    def link(self, url: str) -> None:
        self._inner.link(url)

    async def task(self, kind: str, name: str, work: Callable[[], Awaitable[T]]) -> T:
        results = []

        @task(name=kind, task_run_name=lambda: name, cache_policy=NO_CACHE, persist_result=False)
        async def step() -> None:
            results.append(await work())

        await (step() if flow_context() else step.fn())
        return results[0]

    def close(self) -> None:
        self._timer.cancel()
        self._closing.set()
        if threading.current_thread() is not self._thread:
            self._thread.join(LAST_REPORT_SECONDS)

    def _follow(self) -> None:
        while not self._closing.is_set():
            with suppress(Exception):  # The server may answer again later.
                self._check_states()
                self._show_progress()
            self._closing.wait(POLL_SECONDS)
        with suppress(Exception):
            self._show_progress()

    def _check_states(self) -> None:
        if self._callers is None:
            self._callers = self._find_callers()
        for flow_run in (self._run.id, *self._callers):
            state: Any = self._client.read_flow_run(flow_run).state
            if (state.is_cancelling() or state.is_final()) and not self._closing.is_set():
                self._stop.request()
                if flow_run == self._run.id and state.is_final():
                    self._on_end()

    def _find_callers(self) -> list[UUID]:
        """Return the flow runs around this one in its process. A deployment's run has a life of its own."""
        run, callers = self._run, []
        while run.parent_task_run_id and not run.deployment_id:
            if not (caller := self._client.read_task_run(run.parent_task_run_id).flow_run_id):
                break
            callers.append(caller)
            run = self._client.read_flow_run(caller)
        return callers

    def _show_progress(self) -> None:
        if not (runs := list(self._progress.values())):
            return
        done, rows = sum(run.done for run in runs), max(self.rows, sum(run.rows for run in runs))
        paid = dollars(total(run.paid_usd for run in runs))
        words = f"{done:,} of {rows:,} rows done, {sum(run.failed for run in runs):,} failed, {paid} paid"
        shown: dict[str, Any] = {"data": 100 * done / max(rows, 1), "description": words}
        if not self._shown:
            artifact = ArtifactCreate(type="progress", flow_run_id=self._run.id, **shown)
            self._shown = self._client.create_artifact(artifact).id, words
        elif self._shown[1] != words:
            self._client.update_artifact(self._shown[0], ArtifactUpdate(**shown))
            self._shown = self._shown[0], words
