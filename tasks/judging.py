"""Judging a job's rows through a gateway, whether that is a real one or a rehearsal."""

from dataclasses import replace

from autojudge.errors import RunStopped, TraceFailed
from autojudge.gateway import Gateway, Session
from autojudge.methods import judge_trace
from autojudge.methods.design import pool_for
from autojudge.pool import Pool
from autojudge.records import Outcome
from autojudge.store.outcomes import RowKey
from autojudge_tasks.job import Job
from autojudge_tasks.workspaces import judge_workspace


def batch_key(repeat: int) -> RowKey:
    """Where a repeat's shared pool is kept among the outcomes."""
    return RowKey("", "", repeat)


async def batch_pool(job: Job, gateway: Gateway, repeat: int) -> Outcome:
    """An outcome that holds only the pool, and the calls that wrote it."""
    with Session(gateway, repeat=repeat) as session:
        try:
            pool = await pool_for(session, job.plan.objective, job.batch_samples(repeat), batch=True)
        except TraceFailed as failure:
            raise RunStopped(f"no pool could be written for the batch: {failure}") from None
    return Outcome(status="ok", pool=pool.to_dict(), calls=session.calls)


async def judge_row(job: Job, gateway: Gateway, key: RowKey, batch: Outcome | None) -> Outcome:
    case = job.case(key)
    if not (trace := job.trace(case)):
        return Outcome(status="failed", error=case["error"] or "there is no trace", cause="unreadable")
    plan = replace(job.plan, pool=Pool.from_dict(batch.pool)) if batch else job.plan
    with Session(gateway, *key) as session:
        if assignment := job.source.assignment:
            return await judge_workspace(session, assignment(key.subset, key.trace_id), trace, job.config.box)
        return await judge_trace(session, plan, trace)
