"""The meta-agent: it writes a pool for one trace or for a batch, and on request the pool's graph."""

import re
from collections.abc import Sequence

from autojudge.context import View, in_window
from autojudge.gateway import Question, Session
from autojudge.graph import graph_problems
from autojudge.methods.judging import system_prompt
from autojudge.objective import Objective
from autojudge.plumbing.text import count_tokens, fence
from autojudge.pool import AGGREGATOR, Judge, Pool
from autojudge.prompts import prompt
from autojudge.schemas.json_schema import Json, record
from autojudge.schemas.output import Shape
from autojudge.trace import Trace

BATCH_SAMPLES = 3
_COMMON_WORDS = {"agent", "assistant", "environment", "human", "model", "system", "tool", "user"}


async def design_pool(
    session: Session, objective: Objective, views: Sequence[View], *, batch: bool, examples: str | None = None
) -> Pool:
    settings = session.settings
    judge = record(name={"type": "string"}, instructions={"type": "string", "minLength": 1})
    schema = record(
        judges={"type": "array", "items": judge, "minItems": 1, "maxItems": settings.max_judges},
        aggregator_instructions={"type": "string"},
    )
    # The brief is the same for every trace, so it goes first, where providers cache it.
    brief = prompt("pool_brief", max_judges=settings.max_judges, examples=examples or prompt("roles"))
    question = Question(
        stage="pool",
        model=settings.meta_model,
        temperature=settings.meta_temperature,
        system=system_prompt(objective),
        shared="\n\n".join([brief, *(view.text for view in views)]),
        own=prompt("pool", batch=batch),
        shape=Shape.of(schema, lambda answer: _particulars(answer, views) if batch else []),
    )
    answer = await session.ask(question)
    judges = [Judge(name=j["name"] or "judge", instructions=j["instructions"]) for j in answer["judges"]]
    return Pool.of(judges, Judge(name=AGGREGATOR, instructions=answer["aggregator_instructions"]))


async def pool_for(
    session: Session,
    objective: Objective,
    traces: Sequence[Trace],
    *,
    batch: bool,
    examples: str | None = None,
) -> Pool:
    """A pool on its own, from traces of any length."""
    settings = session.settings
    return await in_window(
        session,
        traces,
        [settings.meta_model, settings.summary_model or settings.model],
        count_tokens(system_prompt(objective)),
        lambda views: design_pool(session, objective, views, batch=batch, examples=examples),
    )


def _particulars(answer: Json, views: Sequence[View]) -> list[str]:
    """What ties a pool to one of its samples, and would mislead it on every other trace."""
    texts = [answer["aggregator_instructions"], *(judge["instructions"] for judge in answer["judges"])]
    names = {name for view in views for name in view.trace.speakers if name.lower() not in _COMMON_WORDS}
    names |= {
        step for view in views for step in view.trace.step_ids if isinstance(step, str) and len(step) > 5
    }
    patterns = [r"(?i:steps?\s*#?\d+)", *(re.escape(name) for name in sorted(names) if len(name) > 1)]
    found = sorted(set(re.findall(rf"(?<!\w)(?:{'|'.join(patterns)})(?!\w)", "\n".join(texts))))
    return [f"the instructions name {', '.join(found)}, which other traces may not have"] if found else []


async def design_graph(session: Session, pool: Pool, objective: Objective | None) -> dict[str, list[str]]:
    names = [judge.name for judge in pool]

    def graph_of(answer: Json) -> dict[str, list[str]]:
        edges = {(edge["source"], edge["target"]) for edge in answer["edges"]}
        return {source: [target for target in names if (source, target) in edges] for source in names}

    edge = record(source={"type": "string", "enum": names[:-1]}, target={"type": "string", "enum": names})
    edges = {"type": "array", "items": edge, "minItems": len(pool.judges)}
    question = Question(
        stage="graph",
        model=session.settings.meta_model,
        temperature=session.settings.meta_temperature,
        system=system_prompt(objective) if objective else "",
        shared=fence("JUDGES", [(judge.name, judge.instructions) for judge in pool]),
        own=prompt("graph", aggregator=AGGREGATOR),
        shape=Shape.of(record(edges=edges), lambda answer: graph_problems(graph_of(answer), pool)),
    )
    return graph_of(await session.ask(question))
