"""What a real Prefect server shows of a run, and that its faults cost no result."""

import asyncio
import os
import sqlite3
import subprocess
import sys
import time
import uuid
from contextlib import closing
from datetime import datetime
from pathlib import Path

import httpx
import pytest

from autojudge_flows import run_benchmark
from tests.conftest import PREFECT_HOME
from tests.examples import write_traces
from tests.runs.helpers import config, everything_stored, table
from tests.stand_in import Error


@pytest.fixture
def ask(prefect_url):
    def ask(things, **query):
        return httpx.post(f"{prefect_url}/{things}/filter", json=query, trust_env=False).json()

    return ask


def named(name):
    return {"flow_runs": {"name": {"any_": [name]}}}


def test_it_shows_each_trace_and_the_metrics_and_the_files_are_the_same_without_it(invoke, cli, server, ask):
    name = f"Shown {{x}} {uuid.uuid4().hex}"
    server.script = lambda request: "prose" if "boxed lunches" in request.prompt else None
    file = config(server, benchmark="sample", method="single", name=name)
    assert invoke("run", file).code == 1

    [flow_run] = ask("flow_runs", **named(name))
    of_run = {"flow_runs": {"id": {"any_": [flow_run["id"]]}}}
    traces = {f"test/{trace}": "COMPLETED" for trace in table("verdicts", name)["trace_id"]}
    wanted = dict.fromkeys(("ingest", "write Parquet", "score"), "COMPLETED") | traces
    wanted["test/catering_order"] = "FAILED"
    deadline = time.time() + 60
    while (shown := {task["name"]: task["state_type"] for task in ask("task_runs", **of_run)}) != wanted:
        assert time.time() < deadline, shown
        time.sleep(0.1)
    assert (flow_run["state_type"], flow_run["parameters"]["config"]["method"]) == ("FAILED", "single")
    [artifact] = ask("artifacts", **of_run)
    assert (
        artifact["key"].startswith("autojudge-metrics-shown-x-"),
        "step_accuracy" in artifact["data"],
    ) == (True, True)

    cli("run", file, "--results", "plain")
    files = [{path.name for path in Path(root, name).rglob("*")} for root in ("results", "plain")]
    assert files[0] == files[1] >= {"report.html", "system.md"}
    for kind in ("verdicts", "findings", "metrics", "labels"):
        # The second run finds the provider's cache warm, so it costs less.
        shown, plain = (table(kind, run).drop("cost_usd", strict=False) for run in (name, f"../plain/{name}"))
        assert shown.equals(plain)


@pytest.mark.parametrize("is_async", [False, True])
def test_inside_a_users_flow_a_run_is_a_subflow(server, ask, is_async):
    from prefect import flow

    name = uuid.uuid4().hex

    def judge():
        return run_benchmark("sample", model="any", base_url=server.url, limit=1, name=name).summary.ok

    async def judge_async():
        return judge()

    assert (asyncio.run(flow(judge_async)()) if is_async else flow(judge)()) == 1
    [flow_run] = ask("flow_runs", **named(name))
    assert (flow_run["state_type"], bool(flow_run["parent_task_run_id"])) == ("COMPLETED", True)

    name = uuid.uuid4().hex
    assert (judge(), ask("flow_runs", **named(name))) == (1, [])


def test_a_sweeps_cells_are_its_subflows(invoke, server, ask):
    name = uuid.uuid4().hex
    file = config(server, benchmark="sample", limit=1, name=name, **{"grid.method": ["single"]})
    [cell] = invoke("sweep", file, "--json").json["runs"]
    [sweep] = ask("flow_runs", **named(name))
    [child] = ask("flow_runs", flow_runs={"parent_flow_run_id": {"any_": [sweep["id"]]}})
    assert (child["name"], sweep["state_type"]) == (cell["name"], "COMPLETED")


@pytest.mark.parametrize("call", ["create_artifact", "create_flow_run"])
def test_a_fault_of_prefect_is_only_a_warning(invoke, server, prefect_url, monkeypatch, call):
    from prefect.client.orchestration import PrefectClient

    async def refuse(*arguments, **options):
        raise httpx.HTTPError("429 Too Many Requests")

    monkeypatch.setattr(PrefectClient, call, refuse)
    result = invoke("run", config(server, benchmark="sample", method="single", limit=2))
    assert (result.code, len(server.requests), result.err.count("Prefect could not record")) == (0, 2, 1)
    assert "step_accuracy" in result.out
    assert Path("results/r/report.html").exists()


def test_no_key_or_password_is_shown_or_stored(invoke, server, postgres, monkeypatch, ask):
    monkeypatch.setenv("AUTOJUDGE_API_KEY", "sk-key-secret-0451")
    write_traces("traces", 2)
    server.script = lambda r: (
        Error(400, f"Refused {r.headers['authorization']}") if "Task t1." in r.prompt else None
    )
    file = config(server, max_judges=1, **{"provider_settings.extra_headers.X-Token": "header-secret-0451"})
    results = [invoke("run", file, "--store", postgres), invoke("run", file)]
    assert "Refused Bearer ***" in results[0].err
    assert "X-Token" in str(ask("flow_runs", **named("r")))
    assert b"secret-0451" not in everything_stored("results", PREFECT_HOME) + repr(results).encode()


def test_the_server_in_a_users_profile_is_used_though_dotenv_has_an_empty_one(prefect_url, tmp_path):
    Path("profiles.toml").write_text(f'active = "team"\n[profiles.team]\nPREFECT_API_URL = "{prefect_url}"')
    Path(".env").write_text("PREFECT_API_URL=\n")
    variables = {name: value for name, value in os.environ.items() if name != "PREFECT_API_URL"}
    script = "from autojudge_flows.server import connect; print(connect()())"
    found = subprocess.check_output(
        [sys.executable, "-c", script], env=variables | {"PREFECT_HOME": str(tmp_path)}
    )
    assert found.decode().strip() == prefect_url


def test_its_own_server_starts_only_for_more_than_a_handful_of_new_traces(spawn, server, tmp_path):
    home = tmp_path / "prefect"
    # Behind a proxy, too: only the model's server is reached through it.
    env = {"PREFECT_API_URL": None, "PREFECT_HOME": home, "HTTP_PROXY": server.url.removesuffix("/v1")}
    env |= dict.fromkeys(("NO_PROXY", "no_proxy", "http_proxy"))
    file = config(server, method="single", base_url="http://model.test/v1")

    def judge(traces):
        write_traces("traces", traces)
        process = spawn("run", file, env=env, prefect=True)
        assert (process.communicate()[1].count("\n") <= 2, process.returncode) == (True, 0)

    judge(3)
    assert not home.exists()
    judge(15)
    [database] = home.rglob("prefect.db")
    judge(15)
    with closing(sqlite3.connect(database)) as prefect:
        [(state, begun)] = prefect.execute("SELECT state_type, created FROM flow_run").fetchall()
        tasks = prefect.execute("SELECT state_type FROM task_run WHERE name LIKE 'all/t%'").fetchall()
    assert (state, tasks, len(server.requests)) == ("COMPLETED", [("COMPLETED",)] * 12, 15)
    assert server.requests[3].received < datetime.fromisoformat(f"{begun}Z").timestamp()


def test_our_quicker_way_to_a_new_database_gives_the_one_that_prefect_makes(tmp_path):
    code = """
import asyncio, pathlib
from prefect.server.database import provide_database_interface
from autojudge_flows.runtime.server_database import create_database
create_database(pathlib.Path("ours.db"))
asyncio.run(provide_database_interface().create_db())
"""
    env = os.environ | {"PREFECT_HOME": str(tmp_path), "DO_NOT_TRACK": "1"}
    subprocess.run([sys.executable, "-c", code], cwd=tmp_path, env=env, check=True)

    def contents(file):
        with closing(sqlite3.connect(tmp_path / file)) as database:
            # A table's constraints come in no fixed order.
            return sorted(
                sorted(line.strip(", \t") for line in sql.splitlines()) for sql in database.iterdump()
            )

    assert contents("ours.db") == contents("prefect.db")
