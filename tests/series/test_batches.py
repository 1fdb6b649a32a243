"""Sweeps and tables whose requests go by batch."""

from pathlib import Path

import pytest

from tests.batch_apis import OpenAI, run_batch
from tests.benchmarks.fixtures import agentracer
from tests.runs.helpers import config


@pytest.fixture
def api(server):
    """A batch API whose `seen` notes how many batches there were each time that one ended."""
    api = OpenAI(server)
    api.seen = []
    api.ending = lambda spec: api.seen.append(len(api.jobs)) or "completed"
    return api


def sweep(server, **settings):
    grid = {"grid.temperature": [0.1, 0.5, 0.9]}
    return config(server, benchmark="sample", limit=2, max_judges=1, **grid | settings)


def test_a_sweep_submits_for_all_its_cells_before_it_waits(cli, server, api):
    result = cli("sweep", sweep(server), "--batch", "--json")
    assert (result.code, result.json["ok"], result.json["waiting"]) == (0, 6, [])
    # The cells share their pools, and then each has its judges and its aggregators.
    assert api.seen == [1, 4, 4, 4, 7, 7, 7]
    assert result.json["paid_usd"] == pytest.approx(server.bill)


def test_a_sweep_that_does_not_wait_is_collected_by_the_same_command(cli, server, api):
    command = "sweep", sweep(server, method="single"), "--batch", "--no-wait", "--json"
    first = cli(*command)
    assert (first.code, len(first.json["waiting"]), first.json["recommended"]) == (1, 3, None)
    assert (cli(*command).code, len(api.jobs)) == (0, 3)


def test_a_sweep_writes_the_requests_of_all_its_cells_into_one_folder(cli, server):
    command = "sweep", sweep(server, method="single"), "--batch-dir", "d", "--json"
    assert (cli(*command).code, server.requests) == (1, [])
    for requests in Path("d").glob("requests-*.jsonl"):
        run_batch(server, requests, Path(str(requests).replace("requests-", "responses-")))
    assert (cli(*command).json["ok"], len(server.requests)) == (6, 6)


def test_a_table_submits_for_all_its_runs_before_it_waits(cli, server, api):
    Path("agentracer").mkdir()
    agentracer.write(Path("agentracer"))
    Path("t.toml").write_text("retry_wait = 0.001\nlimit = 1\nmax_judges = 1\n[benchmarks]")
    result = cli(
        "table", "t.toml", "--data", "agentracer", "--base-url", server.url, "--model", "any", "--batch"
    )
    # The trace is too short to summarize, so two variants share a pool. The single call is the last run.
    first_round = [spec.requests[0].stage for spec in api.jobs[: api.seen[0]]]
    assert (result.code, first_round) == (0, ["pool", "verdict"])
    assert all(request.in_batch for request in server.requests)
