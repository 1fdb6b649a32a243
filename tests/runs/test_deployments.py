"""A deployed run, sweep and table are fired with parameters, cancelled half-way, and retried."""

import os
import subprocess
import sys
import time
import uuid

import pytest
import yaml
from prefect.flows import load_flow_from_entrypoint

from autojudge_flows import open_run
from tests.benchmarks.fixtures import who_and_when
from tests.conftest import ROOT
from tests.examples import write_traces
from tests.prefect_api import eventually
from tests.stand_in import StandIn

SERVE = """
import sys
from prefect import serve
from autojudge_flows import run_flow, sweep_flow, table_flow

if __name__ == "__main__":
    serve(*(flow.to_deployment(sys.argv[1]) for flow in (run_flow, sweep_flow, table_flow)))
"""


@pytest.fixture(scope="module")
def served(_prefect_server, tmp_path_factory):
    """The name of the three deployments, their working folder, and their model's server."""
    name, folder = uuid.uuid4().hex, tmp_path_factory.mktemp("deployed")
    (folder / "serve.py").write_text(SERVE)
    with StandIn() as server, (folder / "log").open("w") as log:
        env = {
            "PREFECT_API_URL": _prefect_server,
            "AUTOJUDGE_BASE_URL": server.url,
            "PREFECT_RUNNER_POLL_FREQUENCY": "1",
        }
        with subprocess.Popen(
            [sys.executable, "serve.py", name], cwd=folder, env=os.environ | env, stdout=log, stderr=log
        ) as runner:
            yield name, folder, server
            runner.terminate()


def parameters_of(kind, folder):
    settings = {"model": "any", "max_judges": 1, "concurrency": 1, "name": kind}
    if kind == "run":
        traces = write_traces(folder / "traces", 12)
        return {"settings": settings | {"traces": [str(traces)], "objective": "task-success"}}
    text = 'benchmark = "sample"\n[grid]\nmethod = ["single", "pool", "cascade"]'
    if kind == "table":
        who_and_when.write(folder / "data")
        text = 'limit = 2\ndownload = false\n[benchmarks.who_and_when]\ndata = "data"'
    (folder / f"{kind}.toml").write_text(text)
    return {"config": f"{kind}.toml", "settings": settings}


@pytest.mark.parametrize("kind", ["run", "sweep", "table"])
def test_a_deployment_is_cancelled_and_retried_and_pays_for_nothing_twice(served, prefect, kind):
    name, folder, server = served
    server.requests.clear()
    server.delay = 0
    server.script = lambda request: time.sleep(1 if len(server.requests) > 8 else 0)
    place = f"/deployments/name/autojudge-{kind}/{name}"
    deployment = eventually(lambda: prefect.http.get(place).json().get("id"))
    flow_run = prefect.post(
        f"/deployments/{deployment}/create_flow_run", parameters=parameters_of(kind, folder)
    )

    eventually(lambda: len(server.requests) > 8)
    prefect.set_state(flow_run, "CANCELLING")
    cancelled = time.time()
    assert prefect.ending(flow_run)["type"] == "CANCELLED"
    summary = eventually(
        lambda: (found := open_run(folder / "results" / kind).summary).stopped == "interrupted" and found
    )
    assert (summary.pending > 0, summary.unconfirmed_calls) == (True, 0)
    assert server.requests[-1].received < cancelled + 10

    server.script = lambda request: None
    prefect.set_state(flow_run, "SCHEDULED", "AwaitingRetry")  # as the UI's Retry does
    assert prefect.ending(flow_run)["type"] == "COMPLETED", str(prefect.history(flow_run))
    summary = open_run(folder / "results" / kind).summary
    assert (summary.all_ok, summary.paid_usd) == (True, pytest.approx(sum(r.cost for r in server.requests)))
    asked = [
        (request.text, request.body.get("temperature"))
        for request in server.requests
        if request.body.get("temperature") < 0.5
    ]
    assert len(set(asked)) == len(asked)


def test_the_entrypoints_of_prefect_yaml_load_and_take_its_parameters():
    deployments = yaml.safe_load((ROOT / "prefect.yaml").read_text())["deployments"]
    flows = [load_flow_from_entrypoint(one["entrypoint"]) for one in deployments]
    assert {one.name for one in flows} == {
        f"autojudge-{kind}" for kind in ("run", "sweep", "table", "schedule")
    }
    for one, deployment in zip(flows, deployments, strict=True):
        assert one.validate_parameters(deployment["parameters"])
