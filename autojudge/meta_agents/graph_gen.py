"""Ordering a pool's judges."""

from functools import partial
from typing import Unpack

from autojudge.graph import get_parallel_graph
from autojudge.methods.design import design_graph
from autojudge.methods.plan import Plan, prompts_for
from autojudge.pool import Pool
from autojudge.settings import Settings, SettingsKeywords
from autojudge.standalone import Metered, in_session

__all__ = ["GraphGenerator", "get_parallel_graph"]


class GraphGenerator(Metered):
    """Has the meta-agent write the graph. `cost` adds up what that has cost.

    Args:
        settings: The keys of a config file. Without any, those of the pool are used.
    """

    def __init__(self, **settings: Unpack[SettingsKeywords]) -> None:
        super().__init__()
        self._settings = settings

    async def create_graph(self, pool: Pool) -> dict[str, list[str]]:
        """Write a graph that says which judges read which findings."""
        settings = pool.settings if pool.settings and not self._settings else Settings.resolve(self._settings)
        prompts = prompts_for(settings)
        system = Plan.of(pool.objective, settings, pool=pool).system_prompt if pool.objective else ""
        work = partial(design_graph, prompts=prompts, pool=pool, system=system)
        return await in_session(self, settings, [settings.meta_model], work)
