"""The task that reports a run."""

from prefect import task
from prefect.cache_policies import NO_CACHE

from autojudge_tasks.ingest.references import RunRef
from autojudge_tasks.report.pages import optional_report
from autojudge_tasks.report.run import write_report
from autojudge_tasks.run.folder import RunFolder
from autojudge_tasks.run.result import RunResult
from autojudge_tasks.score.scores import shown_figures
from autojudge_tasks.tracking.calls import Caller, current_caller, flow_context
from autojudge_tasks.tracking.showing import publish_summary


@task(name="report", task_run_name="report", cache_policy=NO_CACHE, persist_result=False)
def report(run: RunRef) -> RunResult:
    """Write report.html, publish a summary in Prefect, and return the run's results."""
    result = RunResult(run.folder)
    with optional_report(run.folder, (current_caller() or Caller()).watcher):
        write_report(run.folder)
    if flow_context():
        publish_summary(run.folder, result.summary, shown_figures(RunFolder(run.folder)))
    return result
