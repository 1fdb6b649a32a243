"""This module runs the cells of a sweep or table, one after another, under one budget."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace

from autojudge.errors import AutoJudgeError, RunStopped
from autojudge.plumbing.environment import redact
from autojudge.plumbing.files import disk_errors
from autojudge.plumbing.interrupts import noting
from autojudge.plumbing.text import encodable
from autojudge_tasks.manifests import Summary, locked
from autojudge_tasks.runs.export import write_files
from autojudge_tasks.runs.job import Job
from autojudge_tasks.runs.run import opened
from autojudge_tasks.runs.waiting import wait_for_batches
from autojudge_tasks.series.cells import Series
from autojudge_tasks.watcher import Watcher

RunCell = Callable[[Job, Watcher, str], Awaitable[Summary]]


async def run_series(series: Series, watcher: Watcher, run_cell: RunCell) -> Summary:
    """Carry out a series, or what is left of it. Its files are written even if it stops early."""
    folder = series.folder
    with disk_errors(), locked(folder.path), noting() as interrupted:
        folder.save(series.manifest("it is still running, or was killed"))
        account, left, stopped = folder.manifest().id, _to_run(series.jobs), None
        # Opening a run puts its bill into a store that lacks it, and writes off what a killed process had
        # in flight, which every other cell would wait for.
        for job in series.jobs:
            if job.folder.exists:
                with opened(job, account):
                    pass
        warnings: list[str] = []
        awaited: list[Job] = []
        try:
            await series.check_models(account, watcher, warnings)
            while left and not stopped:
                if interrupted.is_set():
                    raise RunStopped("interrupted")
                summary = await run_cell(_without_waiting(left[0]), watcher, account)
                job, stopped = left.pop(0), summary.stopped
                if summary.waiting and job.config.batch and not job.config.no_wait:
                    awaited.append(job)
                # Every cell submits its batch before any is waited for.
                if awaited and not left and not stopped:
                    left, awaited = awaited, []
                    await wait_for_batches(left, watcher)
        except AutoJudgeError as error:
            stopped = encodable(redact(str(error)))

        # A cell that this pass did not reach may have been killed, with its files behind the ledger.
        for job in left:
            if job.folder.exists:
                with opened(job, account) as earlier:
                    write_files(earlier)
        manifest = series.write(series.manifest(stopped, warnings))
        folder.save(manifest)
    return manifest.summary


def _to_run(jobs: Sequence[Job]) -> list[Job]:
    """Return the jobs that this pass takes.

    Finished cells cost nothing, and ask again for what had failed. They are left out while any cell
    waits for a batch, or the cells could keep each other waiting for ever.
    """
    summaries = [job.folder.manifest().summary if job.folder.exists else Summary(pending=1) for job in jobs]
    if not any(summary.waiting for summary in summaries):
        return list(jobs)
    return [job for job, summary in zip(jobs, summaries, strict=True) if summary.waiting or summary.pending]


def _without_waiting(job: Job) -> Job:
    """Return the job so that it ends as soon as it has submitted a batch."""
    if not job.config.batch:
        return job
    return replace(job, config=job.config.model_copy(update={"no_wait": True}), found=job.folder)
