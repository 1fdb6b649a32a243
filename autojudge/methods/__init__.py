"""From a trace to its outcome, by the method that the settings name."""

from dataclasses import dataclass

from autojudge.context import View, in_window
from autojudge.errors import TraceFailed
from autojudge.gateway import Session
from autojudge.graph import Graph
from autojudge.methods import baselines
from autojudge.methods.cascade import Gist, cascade
from autojudge.methods.judging import Hearing, system_prompt
from autojudge.methods.panel import by_pool
from autojudge.objective import Objective
from autojudge.plumbing.text import count_tokens
from autojudge.pool import Pool
from autojudge.records import Outcome
from autojudge.settings import Settings
from autojudge.trace import Trace

__all__ = ["Plan", "judge_trace", "models_asked"]

NOT_JUDGEABLE = "not judgeable: the trace has no text; export it again with message content included"


@dataclass(frozen=True)
class Plan:
    """What all the traces of a run have in common. Without a pool or a graph, each trace gets its own."""

    objective: Objective
    settings: Settings
    pool: Pool | None = None
    graph: Graph | None = None
    gist: Gist | None = None

    def __post_init__(self) -> None:
        if self.settings.method in ("step-by-step", "binary-search"):
            baselines.step_field(self.objective.schema)

    @property
    def models(self) -> list[str]:
        return models_asked(self.settings, self.pool, self.graph)

    def expected_calls(self, trace: Trace) -> int:
        steps = len(trace.steps)
        searches = {"single": 0, "step-by-step": steps // 2, "binary-search": steps.bit_length()}
        return 1 + searches.get(self.settings.method, len(self.pool or ()) or self.settings.max_judges + 1)


def models_asked(settings: Settings, pool: Pool | None, graph: Graph | None = None) -> list[str]:
    models = [settings.model]
    if settings.uses_pool and pool:
        models = [judge.model or settings.model for judge in pool]
    if settings.uses_pool and (pool is None or (graph is None and settings.graph == "generated")):
        models.append(settings.meta_model)
    if settings.method == "cascade":
        models.append(settings.cascade_model or settings.model)
    if settings.summary_model and settings.context != "full":
        models.append(settings.summary_model)
    return list(dict.fromkeys(models))


async def judge_trace(session: Session, plan: Plan, trace: Trace) -> Outcome:
    """A trace's failure is an outcome. Only RunStopped is raised."""
    shown: list[View] = []

    async def hear(views: list[View]) -> Outcome:
        shown[:] = views
        hearing = Hearing(session, plan.objective, views[0])
        match plan.settings.method:
            case "pool":
                return await by_pool(hearing, plan.pool, plan.graph)
            case "cascade":
                return await cascade(hearing, plan.gist, lambda: by_pool(hearing, plan.pool, plan.graph))
            case "single":
                return await baselines.single(hearing)
            case "step-by-step":
                return await baselines.step_by_step(hearing)
            case "binary-search":
                return await baselines.binary_search(hearing)

    session.expected_calls = plan.expected_calls(trace)
    try:
        if not trace.has_text:
            raise TraceFailed(NOT_JUDGEABLE, "unreadable")
        system_tokens = count_tokens(system_prompt(plan.objective))
        outcome = await in_window(session, [trace], plan.models, system_tokens, hear)
    except TraceFailed as failure:
        context = shown[0].mode if shown else None
        outcome = Outcome(status="failed", error=str(failure), cause=failure.cause, context=context)
    return outcome.model_copy(update={"calls": session.calls})
