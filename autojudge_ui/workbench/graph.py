"""Lay out a pool's graph, from left to right."""

from dataclasses import dataclass
from graphlib import TopologicalSorter

from autojudge.graph import Graph
from autojudge.pool import AGGREGATOR

WIDTH, HEIGHT, GAP, ROW = 196, 30, 56, 38
AGGREGATOR_WIDTH = 112


@dataclass(frozen=True)
class Node:
    name: str
    x: float
    y: float
    width: int
    height: int = HEIGHT


@dataclass(frozen=True)
class Drawing:
    nodes: list[Node]
    edges: list[str]  # SVG paths
    width: float
    height: float


def draw_graph(graph: Graph) -> Drawing:
    """Lay out the graph with a row for each judge, so that no edge passes behind one."""
    column = dict.fromkeys(graph, 0)
    for name in reversed(list(TopologicalSorter(graph).static_order())):
        for target in graph.get(name, ()):
            column[target] = max(column.get(target, 0), column[name] + 1)
    judges = sorted((name for name in column if name != AGGREGATOR), key=column.__getitem__)
    nodes = {name: Node(name, column[name] * (WIDTH + GAP), n * ROW, WIDTH) for n, name in enumerate(judges)}
    last_row = (len(judges) - 1) * ROW
    end = nodes[AGGREGATOR] = Node(
        AGGREGATOR, column[AGGREGATOR] * (WIDTH + GAP), last_row / 2, AGGREGATOR_WIDTH
    )
    edges = [_edge(nodes[name], nodes[target]) for name, targets in graph.items() for target in targets]
    return Drawing(list(nodes.values()), edges, end.x + end.width, last_row + HEIGHT)


def _edge(source: Node, target: Node) -> str:
    start, end, bend = source.y + HEIGHT / 2, target.y + HEIGHT / 2, target.x - GAP / 2
    return f"M{source.x + source.width} {start}H{target.x - GAP}C{bend} {start} {bend} {end} {target.x} {end}"
