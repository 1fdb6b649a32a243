"""These helpers read what judges are shown of a benchmark's traces."""

import json

import autojudge
from autojudge.context import View
from tests.stand_in import StandIn


def sent(benchmark, cases):
    """Judge the cases' traces against the stand-in server, and return all that its requests held."""
    objective, traces = benchmark.objective, [case.trace for case in cases if case.trace and case.trace.steps]
    with StandIn() as server:
        for trace in traces:
            autojudge.judge(
                trace, objective.taxonomy, objective.schema, base_url=server.url, model="any", method="single"
            )
    assert len(server.requests) >= len(traces) > 0
    for trace in traces:
        assert any(trace.steps[-1].text.strip()[-20:] in request.prompt for request in server.requests)
    return "\n".join(json.dumps(request.body, ensure_ascii=False) for request in server.requests)


def text_of(trace):
    """Return the whole trace as a prompt holds it."""
    return View.full(trace).text
