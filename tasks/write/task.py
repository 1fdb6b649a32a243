"""The task that writes a run's Parquet files."""

from prefect import task
from prefect.cache_policies import NO_CACHE

from autojudge.plumbing.files import disk_errors
from autojudge_tasks.ingest.references import RunRef
from autojudge_tasks.run.folder import Table
from autojudge_tasks.tracking.showing import log, materialized
from autojudge_tasks.write.files import write_rows
from autojudge_tasks.write.open_run import open_run

_TABLES: tuple[Table, ...] = ("verdicts", "findings", "calls", "labels")


@task(name="write-parquet", task_run_name="write-parquet", cache_policy=NO_CACHE, persist_result=False)
def write_parquet(run: RunRef) -> RunRef:
    """End the judging, and write the verdicts, findings, calls and labels. An unjudged row is pending."""
    state = run.state
    opened = state.shared(open_run)
    with disk_errors():
        state.close(keeping=open_run)
        opened.bind_to_store(half_judged=write_rows(opened))
    log(f"Wrote {opened.folder.manifest().summary.statuses} to {run.folder}.")
    materialized(map(opened.folder.file, _TABLES))
    if not state.in_own_flow:
        run.release()
    return run
