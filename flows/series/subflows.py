"""The steps of a sweep or table. Its cells are subflows, one after another and under one budget."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from prefect import task
from prefect.cache_policies import NO_CACHE
from prefect.utilities.annotations import quote

from autojudge.errors import AutoJudgeError, RunStopped
from autojudge.plumbing.environment import redact
from autojudge.plumbing.files import disk_errors
from autojudge.plumbing.interrupts import INTERRUPTED, run_to_its_end
from autojudge.plumbing.text import encodable
from autojudge_flows.configs import check_ready
from autojudge_flows.reports import write_report
from autojudge_flows.results import SeriesResult
from autojudge_flows.run import run_flow
from autojudge_flows.series.cells import Series, SeriesFolder
from autojudge_tasks.ingest.spec import RunSpec
from autojudge_tasks.judge.waiting import wait_for_batches
from autojudge_tasks.report.pages import optional_report
from autojudge_tasks.run.folder import RunFolder
from autojudge_tasks.run.manifests import Summary, locked
from autojudge_tasks.run.parameters import as_parameter
from autojudge_tasks.score.scores import shown_figures
from autojudge_tasks.tracking.calls import Caller, call_flow, current_caller, flow_context
from autojudge_tasks.tracking.flow_runs import Tracking
from autojudge_tasks.tracking.showing import describe_flow_run, materialized, publish_summary
from autojudge_tasks.write.files import write_files
from autojudge_tasks.write.open_run import opened


@task(name="ingest", task_run_name="ingest", cache_policy=NO_CACHE, persist_result=False)
def ingest_cells(load: Callable[[], Any]) -> Any:
    """Download and read the data of every cell. It is quoted so that Prefect does not search through it."""
    caller = current_caller() or Caller()
    series = caller.given or load()
    if not isinstance(series, Series):
        series = series.prepare()
    check_ready(series)
    for remark in series.remarks:
        caller.watcher.remark(remark)
    rows = sum(spec.row_count for spec in series.specs)
    describe_flow_run(series.folder.path.name, (spec.config for spec in series.specs), rows)
    return quote(series)


@task(name="report", task_run_name="report", cache_policy=NO_CACHE, persist_result=False)
def report_cells(folder: Path) -> SeriesResult:
    """Write report.html, publish a summary in Prefect, and return the results."""
    result, manifest = SeriesResult(folder), SeriesFolder(folder).manifest()
    with optional_report(folder, (current_caller() or Caller()).watcher):
        write_report(folder)
    if flow_context():
        runs = {run.label: RunFolder(folder / run.name) for run in manifest.runs if run.name in result.runs}
        figures = [figure | {"run": label} for label, run in runs.items() for figure in shown_figures(run)]
        publish_summary(folder, manifest.summary, figures, manifest.answer)
    materialized([folder / f"{manifest.kind}.parquet"])
    return result


def run_cells(series: Series, tracking: Tracking) -> None:
    """Carry out a series, or what is left of it. Its files are written even if it stops early."""
    folder, watcher, stop = series.folder, tracking.caller.watcher, tracking.stop
    with disk_errors(), locked(folder.path), stop.catching_signals():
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
            run_to_its_end(series.check_models(account, watcher, warnings))
            while left and not stopped:
                if stop.requested:
                    raise RunStopped(INTERRUPTED)
                cell = _without_waiting(left[0])
                caller = Caller(watcher, cell, account, tracking.caller.tracked)
                summary = call_flow(run_flow, caller, None, as_parameter(cell.config)).summary
                spec, stopped = left.pop(0), summary.stopped
                if summary.waiting and spec.config.batch and not spec.config.no_wait:
                    awaited.append(spec)
                # Every cell submits its batch before any is waited for.
                if awaited and not left and not stopped:
                    left, awaited = awaited, []
                    run_to_its_end(wait_for_batches(left, watcher))
        except AutoJudgeError as error:
            stopped = encodable(redact(str(error)))

        # A cell that this pass did not reach may have been killed, with its files behind the ledger.
        for spec in left:
            if spec.folder.exists:
                with opened(spec, account) as earlier:
                    write_files(earlier)
        folder.save(series.write(series.manifest(stopped, warnings)))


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
