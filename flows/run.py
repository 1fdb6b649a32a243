"""The run flow: ingest, judge, write Parquet, score. The same config again resumes."""

import asyncio
from collections.abc import Iterator
from pathlib import Path

from prefect import flow
from prefect.exceptions import FailedRun
from prefect.states import aget_state_exception

from autojudge.errors import AutoJudgeError, BudgetReached, RunStopped
from autojudge.gateway import Gateway
from autojudge.plumbing.interrupts import gently
from autojudge.store.outcomes import RowKey
from autojudge_flows.cluster import judge_on_cluster
from autojudge_flows.tracker import Tracker, snapshot
from autojudge_flows.watch import watcher
from autojudge_tasks import prefect_tasks as tasks
from autojudge_tasks.config import RunConfig
from autojudge_tasks.folder import RunFolder
from autojudge_tasks.run import Run, open_run


class Unfinished(AutoJudgeError):
    """Fails the flow run, so that Prefect shows it and can alert. The folder's files are whole."""

    def __init__(self, message: str, folder: Path) -> None:
        super().__init__(message)
        self.folder = folder


@flow(name="autojudge-run", validate_parameters=False, persist_result=False)
async def run_flow(config: RunConfig, account: str | None = None) -> Path:
    """Returns the run's folder. `account` names a budget that several runs share."""
    job = tasks.ingest(config)
    with open_run(job, account) as run:
        if not job.folder.file("metrics").exists():
            snapshot(run)
        stopped = await _judge(run)
        summary = tasks.write_parquet(run).model_copy(update={"stopped": stopped and str(stopped)})
        job.folder.save(run.manifest.model_copy(update={"summary": summary}))
        await tasks.score(run)
        watcher.get().finished(job.folder.path)
    if not summary.clean:
        raise Unfinished(summary.shortfall, job.folder.path)
    return job.folder.path


async def run(config: RunConfig, name: str, account: str | None = None) -> RunFolder:
    """`run_flow` under this name. How it ended is in the folder's manifest."""
    # Prefect reads a run's name as a format string.
    named = run_flow.with_options(flow_run_name=lambda: name)
    try:
        return RunFolder(await named(config, account))
    except Unfinished as unfinished:
        return RunFolder(unfinished.folder)


async def _judge(run: Run) -> RunStopped | None:
    """Returns why it stopped early, if it did."""
    tracker = Tracker(run)
    async with tracker.running(), run.gateway(tracker.call) as gateway:
        judge = judge_on_cluster if run.job.config.cluster else _judge_here
        work = await gently(judge(run, gateway, tracker), gateway.stop, watcher.get().warn)
        try:
            if not work.cancelled():
                work.result()
        except RunStopped as stopped:
            return stopped
        return gateway.stopped


async def _judge_here(run: Run, gateway: Gateway, tracker: Tracker) -> None:
    for repeat in range(run.job.config.repeats if run.job.needs_batch_pool else 0):
        await tasks.generate_pool(run, gateway, repeat)

    async def work(keys: Iterator[RowKey]) -> None:
        while not gateway.stopped and (key := next(keys, None)):
            state = await tasks.judge_trace(run, gateway, key, tracker.row, return_state=True)  # type: ignore[misc]
            error = await aget_state_exception(state) if state.is_failed() and state.data else None
            # FailedRun stands for a trace without a verdict, which is a row and no reason to stop.
            if error and not isinstance(error, BudgetReached | FailedRun):
                gateway.stop(
                    error if isinstance(error, RunStopped) else RunStopped(f"internal error: {error!r}")
                )

    # More traces than slots, so that a request is ready whenever one frees.
    workers = min(run.job.config.slots * 3 // 2, run.job.rows)
    keys = run.job.row_keys()
    await asyncio.gather(*(work(keys) for _ in range(workers)))
