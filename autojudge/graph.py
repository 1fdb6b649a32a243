"""The order in which a pool's judges run: each name points to those that read its finding."""

import graphlib
from collections.abc import Mapping, Sequence

from autojudge.pool import AGGREGATOR, Pool

Graph = Mapping[str, Sequence[str]]


def get_parallel_graph(pool: Pool) -> dict[str, list[str]]:
    """Return the graph in which every judge works alone, and the aggregator reads them all."""
    return {judge.name: [AGGREGATOR] for judge in pool.judges} | {AGGREGATOR: []}


def graph_problems(graph: Graph, pool: Pool) -> list[str]:
    """Return the reasons why the graph cannot order this pool."""
    known = {judge.name for judge in pool}
    named = {*graph, *(target for targets in graph.values() for target in targets)}
    problems = [f"{name} is not a judge of the pool" for name in sorted(named - known)]
    try:
        graphlib.TopologicalSorter(graph).prepare()
    except graphlib.CycleError as error:
        problems.append(f"there is a cycle: {' -> '.join(reversed(error.args[1]))}")
    if graph.get(AGGREGATOR):
        problems.append(f"{AGGREGATOR} must be the end, and point to nothing")
    # With no cycle and no other end, every judge leads to the aggregator.
    for judge in pool.judges:
        if judge.name not in named:
            problems.append(f"{judge.name} is unreachable: no edge names it")
        elif not graph.get(judge.name):
            problems.append(f"{judge.name} is an end, and only {AGGREGATOR} may be")
    return problems


def to_mermaid(graph: Graph) -> str:
    """Return the graph as a Mermaid diagram, from left to right."""
    names = dict.fromkeys([*graph, *(target for targets in graph.values() for target in targets)])
    ids = {name: f"n{number}" for number, name in enumerate(names)}
    nodes = [f'    {ids[name]}["{_escaped(name)}"]' for name in names]
    edges = [f"    {ids[name]} --> {ids[target]}" for name, targets in graph.items() for target in targets]
    return "\n".join(["graph LR", *nodes, *edges])


def _escaped(name: str) -> str:
    """Escape a judge's name, which a model wrote, so that Mermaid reads no markup in it."""
    return "".join(c if c.isalnum() or c in " _-" else f"#{ord(c)};" for c in name)
