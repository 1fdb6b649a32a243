"""This module runs the cells of a sweep or table, one after another, under one budget."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace

from autojudge.errors import AutoJudgeError, RunStopped
from autojudge.plumbing.environment import redact
from autojudge.plumbing.files import disk_errors
from autojudge.plumbing.interrupts import noting
from autojudge.plumbing.text import encodable
from autojudge_flows.series.cells import Series
from autojudge_tasks.ingest.spec import RunSpec
from autojudge_tasks.judge.waiting import wait_for_batches
from autojudge_tasks.run.manifests import Summary, locked
from autojudge_tasks.run.watcher import Watcher
from autojudge_tasks.write.files import write_files
from autojudge_tasks.write.open_run import opened

RunCell = Callable[[RunSpec, Watcher, str], Awaitable[Summary]]


async def run_series(series: Series, watcher: Watcher, run_cell: RunCell) -> Summary:
    """Carry out a series, or what is left of it. Its files are written even if it stops early."""
    folder = series.folder
    with disk_errors(), locked(folder.path), noting() as interrupted:
        folder.save(series.manifest("it is still running, or was killed"))
        account, left, stopped = folder.manifest().id, _to_run(series.specs), None
        # Opening a run puts its bill into a store that lacks it, and writes off what a killed process had
        # in flight, which every other cell would wait for.
        for spec in series.specs:
            if spec.folder.exists:
                with opened(spec, account):
                    pass
        warnings: list[str] = []
        awaited: list[RunSpec] = []
        try:
            await series.check_models(account, watcher, warnings)
            while left and not stopped:
                if interrupted.is_set():
                    raise RunStopped("interrupted")
                summary = await run_cell(_without_waiting(left[0]), watcher, account)
                spec, stopped = left.pop(0), summary.stopped
                if summary.waiting and spec.config.batch and not spec.config.no_wait:
                    awaited.append(spec)
                # Every cell submits its batch before any is waited for.
                if awaited and not left and not stopped:
                    left, awaited = awaited, []
                    await wait_for_batches(left, watcher)
        except AutoJudgeError as error:
            stopped = encodable(redact(str(error)))

        # A cell that this pass did not reach may have been killed, with its files behind the ledger.
        for spec in left:
            if spec.folder.exists:
                with opened(spec, account) as earlier:
                    write_files(earlier)
        manifest = series.write(series.manifest(stopped, warnings))
        folder.save(manifest)
    return manifest.summary


def _to_run(specs: Sequence[RunSpec]) -> list[RunSpec]:
    """Return the specs that this pass takes.

    Finished cells cost nothing, and ask again for what had failed. They are left out while any cell
    waits for a batch, or the cells could keep each other waiting for ever.
    """
    summaries = [
        spec.folder.manifest().summary if spec.folder.exists else Summary(pending=1) for spec in specs
    ]
    if not any(summary.waiting for summary in summaries):
        return list(specs)
    return [
        spec for spec, summary in zip(specs, summaries, strict=True) if summary.waiting or summary.pending
    ]


def _without_waiting(spec: RunSpec) -> RunSpec:
    """Return the spec so that it ends as soon as it has submitted a batch."""
    if not spec.config.batch:
        return spec
    return replace(spec, config=spec.config.model_copy(update={"no_wait": True}), found=spec.folder)
