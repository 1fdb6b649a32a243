"""The pool method: judges side by side, or as their graph orders them, then the aggregator."""

import asyncio
from dataclasses import replace
from typing import Any

from autojudge.errors import ContextOverflow, TraceFailed
from autojudge.gateway import all_of
from autojudge.graph import Graph, get_parallel_graph
from autojudge.methods.design import design_graph, design_pool
from autojudge.methods.judging import Hearing, show
from autojudge.pool import AGGREGATOR, Judge, Pool
from autojudge.records import Finding, Outcome


async def by_pool(hearing: Hearing, pool: Pool | None, graph: Graph | None) -> Outcome:
    session, objective = hearing.session, hearing.objective
    pool = pool or await design_pool(session, objective, [hearing.view], batch=False)
    if graph is None:
        generated = session.settings.graph == "generated"
        graph = await design_graph(session, pool, objective) if generated else get_parallel_graph(pool)

    findings = await _findings(hearing, pool, graph)
    missing = [finding for finding in findings if finding.error]
    details: dict[str, Any] = {
        "findings": findings,
        "pool": pool.to_dict(),
        "graph": {k: list(v) for k, v in graph.items()},
    }
    if missing:
        # An outage is the cause to report: it makes a run incomplete.
        first = min(missing, key=lambda finding: finding.cause != "outage")
        error = f"{len(missing)} of {len(findings)} judges failed: {first.error}"
        details |= {"status": "partial", "error": error, "cause": first.cause}
        if len(missing) == len(findings):
            return Outcome.model_validate(details | {"status": "failed", "context": hearing.view.mode})

    values = {"findings": show(findings), "instructions": pool.aggregator.instructions}
    question = hearing.question("aggregator", "aggregator", hearing.verdict_shape(), tools=False, **values)
    try:
        outcome = await hearing.verdict(
            replace(question, judge=AGGREGATOR, model=pool.aggregator.model or question.model)
        )
    except ContextOverflow:
        raise
    except TraceFailed as failure:
        failed = {
            "status": "failed",
            "error": str(failure),
            "cause": failure.cause,
            "context": hearing.view.mode,
        }
        return Outcome.model_validate(details | failed)
    return outcome.model_copy(update=details)


async def _findings(hearing: Hearing, pool: Pool, graph: Graph) -> list[Finding]:
    """In pool order, however they finish, so that the aggregator's prompt replays."""

    async def hear(judge: Judge) -> Finding:
        earlier = [await task for name, task in tasks.items() if judge.name in graph.get(name, ())]
        return await hearing.finding(
            judge, earlier, reused=sum(j.model == judge.model for j in pool.judges) > 1
        )

    tasks: dict[str, asyncio.Task[Finding]] = {
        judge.name: asyncio.create_task(hear(judge)) for judge in pool.judges
    }
    return await all_of(tasks.values())
