"""Running the cells of a sweep or table, one after another, as subflows under one budget."""

from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Any

from prefect import Flow

from autojudge.errors import AutoJudgeError, RunStopped
from autojudge.plumbing.environment import redact
from autojudge.plumbing.files import disk_errors
from autojudge.plumbing.interrupts import noting
from autojudge.plumbing.text import encodable
from autojudge_flows.run import Unfinished, run
from autojudge_flows.tracker import snapshot
from autojudge_flows.watch import watcher
from autojudge_tasks.folder import in_use
from autojudge_tasks.run import open_run
from autojudge_tasks.series import Series, SeriesFolder, SeriesManifest


async def run_series(
    series: Series,
    write: Callable[[SeriesManifest], SeriesManifest],
    first: Callable[[str], Awaitable[None]] | None = None,
) -> Path:
    """`first` is given the account before any cell runs. `write` adds the series' files, even on a stop."""
    folder = series.folder
    series.check_ready()
    with disk_errors(), in_use(folder.path), noting() as interrupted:
        folder.save(series.manifest("it is still running, or was killed"))
        account, waiting, stopped = folder.manifest().id, series.jobs, None
        # What a killed process had in flight, in whichever cell, would be waited for by every other.
        for job in waiting:
            if job.folder.exists:
                with open_run(job, account):
                    pass
        try:
            if first:
                await first(account)
            # Finished cells run too. They replay for nothing, and ask again for what had failed.
            while waiting and not stopped:
                if interrupted.is_set():
                    raise RunStopped("interrupted")
                done = await run(waiting[0].config, waiting[0].folder.path.name, account)
                waiting, stopped = waiting[1:], done.manifest().summary.stopped
        except AutoJudgeError as error:
            stopped = encodable(redact(str(error)))

        # A cell that this pass did not reach may have been killed, with its files behind the ledger.
        for job in waiting:
            if job.folder.exists:
                with open_run(job, account) as earlier:
                    snapshot(earlier)
        manifest = write(series.manifest(stopped))
        folder.save(manifest)
        watcher.get().finished(folder.path)
    if not (summary := manifest.summary).clean:
        raise Unfinished(summary.shortfall, folder.path)
    return folder.path


async def named(flow: Flow[Any, Any], name: str, subject: object) -> SeriesFolder:
    """The flow under this name. How it ended is in the folder's manifest."""
    try:
        return SeriesFolder(await flow.with_options(flow_run_name=lambda: name)(subject))
    except Unfinished as unfinished:
        return SeriesFolder(unfinished.folder)
