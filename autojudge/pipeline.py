"""A pool and its graph, ready to judge traces."""

from pathlib import Path
from typing import Self, Unpack

from autojudge.api import judge_by_plan
from autojudge.errors import InputError
from autojudge.graph import Graph, get_parallel_graph, graph_problems, to_mermaid
from autojudge.importers import TraceLike
from autojudge.methods import Plan
from autojudge.objective import Objective
from autojudge.pool import Pool
from autojudge.schemas.output import SchemaSource
from autojudge.settings import Settings, SettingsKeywords
from autojudge.standalone import Metered, Verdict

__all__ = ["Pipeline", "PipelineBuilder"]


class Pipeline(Metered):
    """Judges traces by one plan. `cost` adds up all its invocations, without the writing of the pool."""

    def __init__(self, plan: Plan) -> None:
        super().__init__()
        self._plan = plan

    def to_mermaid_lr(self) -> str:
        """Return the graph as a Mermaid diagram."""
        return to_mermaid(self._plan.graph or {})

    async def ainvoke(self, trace: TraceLike) -> Verdict:
        """Judge one trace, given as for `autojudge.judge`, or raise TraceFailed."""
        return await judge_by_plan(self._plan, trace, self)


class PipelineBuilder:
    """Builds a pipeline. A generated pool brings its objective and settings; others need them given here.

    Args:
        taxonomy: What to look for, as text or the `Path` of a file.
        output_schema: The verdict's fields, in any form that `autojudge.judge` takes.
        settings: The keys of a config file. They replace those that the pool was written with.
    """

    def __init__(
        self,
        *,
        taxonomy: str | Path | None = None,
        output_schema: SchemaSource | None = None,
        **settings: Unpack[SettingsKeywords],
    ) -> None:
        if (taxonomy is None) != (output_schema is None):
            raise InputError("give both taxonomy and output_schema, or neither")
        self._objective = Objective.of(taxonomy, output_schema) if taxonomy and output_schema else None
        self._settings = settings
        self._plan: Plan | None = None

    def create_from_pool(self, pool: Pool, graph: Graph | None = None) -> Self:
        """Take a pool, and the graph of who reads whose finding. Without one, the judges work alone."""
        graph = get_parallel_graph(pool) if graph is None else graph
        if problems := graph_problems(graph, pool):
            raise InputError(f"the graph is refused: {'; '.join(problems)}")
        if not (objective := self._objective or pool.objective):
            raise InputError(
                "this pool was not generated here: use PipelineBuilder(taxonomy=, output_schema=)"
            )
        inherited = pool.settings.model_dump() if pool.settings else {}
        self._plan = Plan.of(
            objective, Settings.resolve({**inherited, **self._settings}), pool=pool, graph=graph
        )
        return self

    def build(self) -> Pipeline:
        """Return the pipeline for the pool that was taken last."""
        if self._plan is None:
            raise InputError("call create_from_pool(pool, graph) before build()")
        return Pipeline(self._plan)
