"""These are the entry points of all work: the command line, the Workbench, Python and schedules use them."""

from collections.abc import Awaitable, Callable
from contextlib import suppress
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from autojudge_flows.configs import Work, check_ready
from autojudge_flows.reports import write_report
from autojudge_flows.series.subflows import run_series
from autojudge_tasks.ingest.spec import RunSpec
from autojudge_tasks.judge.judge import Dispatch, judge_here, run_job
from autojudge_tasks.run.manifests import Summary
from autojudge_tasks.run.watcher import FlowKind, Watcher

# A plain run should not wait for the imports of clusters and schedules.
if TYPE_CHECKING:
    from autojudge_flows.schedule.history import Firing
    from autojudge_flows.schedule.plan import Schedule


async def execute(work: Work, watcher: Watcher, account: str | None = None) -> Summary:
    """Carry out a run, sweep or table, or what is left of it, and write its report.

    A stop is not raised: it is in the summary, and the folder's files are whole.
    """
    kind: FlowKind
    run: Callable[[], Awaitable[Summary]]
    if isinstance(work, RunSpec):
        dispatch: Dispatch = judge_here
        if work.config.cluster:
            from autojudge_tasks.judge.cluster.dispatcher import judge_on_cluster

            dispatch = judge_on_cluster
        kind, run = "run", partial(run_job, work, watcher, account, dispatch)
    else:
        kind, run = work.kind, partial(run_series, work, watcher, execute)

    async def run_and_report() -> Summary:
        summary = await run()
        _report(work.folder.path, watcher)
        return summary

    return await watcher.flow(kind, work.folder.path.name, work.config.without_secrets(), run_and_report)


async def fire(
    schedule: "Schedule", watcher: Watcher, *, due: datetime | None = None, resume_only: bool = False
) -> "Firing":
    """Carry out one firing of a schedule, and write the history's report. See `run_firing`."""
    from autojudge_flows.schedule.firing import run_firing

    async def measure(work: Work) -> Summary:
        check_ready(work)
        return await execute(work, watcher)

    firing = await run_firing(schedule, measure, due=due, resume_only=resume_only)
    if firing.ended:
        _report(schedule.folder.path, watcher)
    return firing


def _report(folder: Path, watcher: Watcher) -> None:
    try:
        write_report(folder)
    except Exception as error:  # The results are paid for, and whole without their report.
        with suppress(OSError):
            (folder / "report.html").unlink()  # An earlier one would show other figures.
        watcher.warn(f"No report was written for {folder}, whose other files are whole: {error!r}")
