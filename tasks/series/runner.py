"""This module runs the cells of a sweep or table, one after another, under one budget."""

from collections.abc import Awaitable, Callable

from autojudge.errors import AutoJudgeError, RunStopped
from autojudge.plumbing.environment import redact
from autojudge.plumbing.files import disk_errors
from autojudge.plumbing.interrupts import noting
from autojudge.plumbing.text import encodable
from autojudge_tasks.manifests import Summary, locked
from autojudge_tasks.runs.export import write_files
from autojudge_tasks.runs.job import Job
from autojudge_tasks.runs.run import opened
from autojudge_tasks.series.cells import Series
from autojudge_tasks.watcher import Watcher

RunCell = Callable[[Job, Watcher, str], Awaitable[Summary]]


async def run_series(series: Series, watcher: Watcher, run_cell: RunCell) -> Summary:
    """Carry out a series, or what is left of it. Its files are written even if it stops early."""
    folder = series.folder
    with disk_errors(), locked(folder.path), noting() as interrupted:
        folder.save(series.manifest("it is still running, or was killed"))
        account, waiting, stopped = folder.manifest().id, series.jobs, None
        # Opening a run puts its bill into a store that lacks it, and writes off what a killed process had
        # in flight, which every other cell would wait for.
        for job in waiting:
            if job.folder.exists:
                with opened(job, account):
                    pass
        warnings: list[str] = []
        try:
            await series.check_models(account, watcher, warnings)
            # Finished cells run too. They cost nothing, and ask again for what had failed.
            while waiting and not stopped:
                if interrupted.is_set():
                    raise RunStopped("interrupted")
                summary = await run_cell(waiting[0], watcher, account)
                waiting, stopped = waiting[1:], summary.stopped
        except AutoJudgeError as error:
            stopped = encodable(redact(str(error)))

        # A cell that this pass did not reach may have been killed, with its files behind the ledger.
        for job in waiting:
            if job.folder.exists:
                with opened(job, account) as earlier:
                    write_files(earlier)
        manifest = series.write(series.manifest(stopped, warnings))
        folder.save(manifest)
    return manifest.summary
