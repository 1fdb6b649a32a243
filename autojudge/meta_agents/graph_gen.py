"""Ordering a pool's judges."""

from typing import Any

from autojudge.graph import get_parallel_graph
from autojudge.methods.design import design_graph
from autojudge.pool import Pool
from autojudge.settings import Settings
from autojudge.standalone import Metered, open_session

__all__ = ["GraphGenerator", "get_parallel_graph"]


class GraphGenerator(Metered):
    """Has the meta-agent write the graph. Without `settings`, it uses the pool's."""

    def __init__(self, **settings: Any) -> None:
        self._settings = settings
        self.calls = []

    async def create_graph(self, pool: Pool) -> dict[str, list[str]]:
        settings = pool.settings if pool.settings and not self._settings else Settings.resolve(self._settings)
        async with open_session(settings, [settings.meta_model]) as session:
            try:
                return await design_graph(session, pool, pool.objective)
            finally:
                self.calls += session.calls
