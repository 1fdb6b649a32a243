"""The steps of a run, as Prefect tasks.

Prefect shows and schedules them, but the ledger is the checkpoint: nothing is cached or kept
there, and it is told only names and ids.
"""

from collections.abc import Callable
from typing import Any, cast

from prefect import task
from prefect.artifacts import acreate_table_artifact
from prefect.cache_policies import NO_CACHE
from prefect.client.schemas import State
from prefect.states import Completed, Failed

from autojudge.gateway import Gateway
from autojudge.plumbing.text import one_line
from autojudge.records import Outcome
from autojudge.store.outcomes import RowKey
from autojudge_tasks import judging
from autojudge_tasks.config import RunConfig
from autojudge_tasks.export import export
from autojudge_tasks.folder import Summary
from autojudge_tasks.job import Job
from autojudge_tasks.run import Run
from autojudge_tasks.scores import save_scores

_UNKEPT: dict[str, Any] = {"cache_policy": NO_CACHE, "persist_result": False}


@task(name="ingest", task_run_name="ingest", **_UNKEPT)
def ingest(config: RunConfig) -> Job:
    return Job.prepare(config)


@task(name="generate-pool", task_run_name="pool for repeat {repeat}", **_UNKEPT)
async def generate_pool(run: Run, gateway: Gateway, repeat: int) -> None:
    outcome = await judging.batch_pool(run.job, gateway, repeat)
    run.store.outcomes.put(run.payer.run, judging.batch_key(repeat), outcome)


def _row_name(parameters: dict[str, Any]) -> str:
    subset, trace_id, repeat = parameters["key"]
    name = f"{subset}/{trace_id}" + (f" #{repeat}" if repeat else "")
    return one_line("".join(character for character in name if character.isprintable()), 200)


@task(name="judge-trace", task_run_name=cast(Any, _row_name), **_UNKEPT)
async def judge_trace(
    run: Run, gateway: Gateway, key: RowKey, report: Callable[[RowKey, Outcome], None]
) -> State[None]:
    outcomes, run_id = run.store.outcomes, run.payer.run
    batch = outcomes.get(run_id, judging.batch_key(key.repeat)) if run.job.needs_batch_pool else None
    outcome = await judging.judge_row(run.job, gateway, key, batch)
    outcomes.put(run_id, key, outcome)
    report(key, outcome)
    message = outcome.error and outcome.error.replace("\0", "")
    return Failed(message=message) if outcome.status == "failed" else Completed(message=message)


@task(name="write-parquet", task_run_name="write Parquet", **_UNKEPT)
def write_parquet(run: Run) -> Summary:
    return export(run)


@task(name="score", task_run_name="score", **_UNKEPT)
async def score(run: Run) -> None:
    if figures := save_scores(run.job.folder):
        table = [vars(figure) for figure in figures]
        await acreate_table_artifact(
            table, key="autojudge-metrics", description=f"Metrics of {run.manifest.name}"
        )
