"""The meta-agent, for programs that want a pool or a graph in hand."""

from autojudge.meta_agents.graph_gen import GraphGenerator
from autojudge.meta_agents.pool_gen import PoolGenerator

__all__ = ["GraphGenerator", "PoolGenerator"]
