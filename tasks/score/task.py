"""The task that scores a run."""

from prefect import task
from prefect.cache_policies import NO_CACHE

from autojudge.errors import RunStopped
from autojudge.plumbing.files import disk_errors
from autojudge_tasks.ingest.references import RunRef
from autojudge_tasks.run.folder import RunFolder
from autojudge_tasks.score.scores import save_scores
from autojudge_tasks.tracking.calls import current_caller
from autojudge_tasks.tracking.showing import materialized, publish_metrics


@task(name="score", task_run_name="score", cache_policy=NO_CACHE, persist_result=False)
def score(run: RunRef) -> RunRef:
    """Write scores.parquet and metrics.parquet, from the files of `write_parquet`.

    In a flow of your own, this raises RunStopped if no row has a verdict, so that the flow fails.
    """
    folder = RunFolder(run.folder)
    with disk_errors():
        publish_metrics(run.folder.name, save_scores(folder))
    materialized([folder.file("scores"), folder.file("metrics")])
    summary = folder.manifest().summary
    if not (current_caller() or summary.ok or summary.partial or summary.waiting):
        raise RunStopped(f"{run.folder} has no verdict to score: {summary.stopped or summary.statuses}")
    return run
