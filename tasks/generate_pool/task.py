"""The task in which the meta-agent writes a pool of judges."""

from prefect import task
from prefect.cache_policies import NO_CACHE
from prefect.client.schemas import State

from autojudge_tasks.ingest.references import Rows, RunRef
from autojudge_tasks.judge.task import ending, judge_of, name_of_rows


@task(name="generate-pool", task_run_name=name_of_rows, cache_policy=NO_CACHE, persist_result=False)
def generate_pool(rows: Rows | RunRef) -> State[None] | None:
    """Write the pool of one of `run.rows()` or, with `pool = "per-batch"`, the one that the rows share.

    It does nothing where the method needs no pool beforehand. If it fails, so does the trace's row.
    """
    if isinstance(rows, RunRef):
        rows = Rows(rows, range(rows.state.spec.row_count))
    judge = judge_of(rows.run)
    return ending(f"Wrote a pool for {rows.name}", judge.write_pool(rows.places), judge)
