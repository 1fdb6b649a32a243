"""Keeping a run's watchers up to date while it goes: the caller, its folder, and Langfuse."""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

from autojudge.errors import RunStopped
from autojudge.langfuse_io import Exporter, JudgedCall, JudgedFinding, JudgedTrace
from autojudge.plumbing.files import write_text
from autojudge.records import Call, Outcome, total
from autojudge.store.outcomes import RowKey
from autojudge_flows.watch import Progress, watcher
from autojudge_tasks.export import export, is_right
from autojudge_tasks.run import Run
from autojudge_tasks.scores import save_scores

TICK_SECONDS = 0.5
SNAPSHOT_SECONDS = 60


class Tracker:
    def __init__(self, run: Run) -> None:
        self._run = run
        self._watcher = watcher.get()
        self._exporter = Exporter.from_env()
        self._progress = Progress(name=run.manifest.name, rows=run.job.rows)

    def call(self, call: Call) -> None:
        self._progress.calls += 1
        self._progress.paid_usd = total([self._progress.paid_usd, call.cost_usd])

    def row(self, key: RowKey, outcome: Outcome) -> None:
        right = is_right(self._run.job, key, outcome)
        self._progress.done += 1
        self._progress.failed += outcome.status == "failed"
        self._progress.labelled += right is not None
        self._progress.right += bool(right)
        if self._exporter:
            self._exporter.export(self._judged(key, outcome, right))

    def _judged(self, key: RowKey, outcome: Outcome, right: bool | None) -> JudgedTrace:
        job = self._run.job
        trace = job.dataset.trace(job.case(key))
        return JudgedTrace(
            run_id=self._run.manifest.id,
            run_name=self._run.manifest.name,
            benchmark=job.benchmark.name,
            **key._asdict(),
            task=trace.task if trace else "",
            **outcome.model_dump(include={"status", "verdict", "error"}),
            findings=[
                JudgedFinding(**f.model_dump(exclude={"error", "cause"}, exclude_none=True))
                for f in outcome.findings
            ],
            calls=[
                JudgedCall(**c.model_dump(include=set(JudgedCall.__dataclass_fields__)))
                for c in outcome.calls
            ],
            right=right,
            source_trace_id=key.trace_id if job.config.langfuse else None,
        )

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        over = asyncio.Event()
        jobs = [asyncio.create_task(job(over)) for job in (self._tick, self._snapshot)]
        try:
            yield
        finally:
            over.set()
            await asyncio.wait(jobs)
            self._watcher.progress(self._progress)
            (self._run.job.folder.path / "progress.json").unlink(missing_ok=True)
            if self._exporter and (warning := await asyncio.to_thread(self._exporter.close)):
                self._watcher.warn(warning)

    async def _tick(self, over: asyncio.Event) -> None:
        while not over.is_set():
            self._progress.updated = time.time()
            self._watcher.progress(self._progress)
            with suppress(OSError):  # A full disk is for the ledger to report.
                write_text(self._run.job.folder.path / "progress.json", self._progress.model_dump_json())
            await _wait(over, TICK_SECONDS)

    async def _snapshot(self, over: asyncio.Event) -> None:
        """So that a long run can be read before it ends. It takes a twentieth of the time at most."""
        pause: float = SNAPSHOT_SECONDS
        while not await _wait(over, pause):
            started = time.monotonic()
            with suppress(OSError, RunStopped):
                await asyncio.to_thread(snapshot, self._run)
            pause = max(SNAPSHOT_SECONDS, 20 * (time.monotonic() - started))


def snapshot(run: Run) -> None:
    run.job.folder.save(run.manifest.model_copy(update={"summary": export(run)}))
    save_scores(run.job.folder)


async def _wait(event: asyncio.Event, seconds: float) -> bool:
    with suppress(TimeoutError):
        await asyncio.wait_for(event.wait(), seconds)
    return event.is_set()
