import asyncio
import json
import signal
import threading
from dataclasses import replace
from pathlib import Path

import polars as pl
import pytest

from autojudge.errors import InputError
from autojudge.plumbing.interrupts import gently, noting
from autojudge_benchmarks import sample
from autojudge_tasks.config import RunConfig, config_kind
from autojudge_tasks.series.sweep import Sweep
from tests.series.planting import plant, toml
from tests.stand_in import PRICE


def config(server, grid, top='benchmark = "sample"\nlimit = 2\nmax_judges = 1', models=("any",)):
    prices = "".join(f"prices.{model}.{kind} = {usd}\n" for model in models for kind, usd in PRICE.items())
    return toml(f'name = "s"\nmodel = "any"\nbase_url = "{server.url}"\n{prices}{top}\n[grid]\n{grid}')


def figures(metric="step_accuracy", folder="results/s"):
    return pl.read_parquet(Path(folder, "sweep.parquet")).filter(metric=metric, protocol="strict")


def test_killed_and_resumed_it_finds_the_frontier_at_the_accuracy_that_the_server_knows(
    cli, spawn, server, who_and_when
):
    top = f'benchmark = "who_and_when"\ndata = "{who_and_when}"\nsubset = "algorithm_generated"\n'
    top += 'limit = 12\nmethod = "single"\nconcurrency = 2\nbudget = 5'
    file = config(server, 'model = ["weak", "strong"]\nrepeats = [1, 2]', top, ["weak", "strong"])
    job = Sweep.load(file).prepare().jobs[0]
    known = [(job.trace(case), json.loads(case["label"])) for case in job.cases.iter_rows(named=True)]
    release = threading.Event()

    def script(request):
        if len(server.requests) > 28:
            release.wait(120)
        at = next(at for at, (trace, _) in enumerate(known) if trace.task.strip() in request.prompt)
        trace, label = known[at]
        knows, words = {"weak": (3, 1), "strong": (9, 2000)}[request.model]
        step = label["step"] if at < knows else (label["step"] + 1) % len(trace.steps)
        return request.example() | {"step": step, "reason": "word " * words}

    server.script = script
    process = spawn("sweep", file)
    server.wait_for(30)  # in the third cell
    assert "in use by another process" in cli("sweep", file).err
    process.kill()
    process.wait()
    release.set()

    result = cli("sweep", file, "--json")
    rows = figures()
    assert (result.code, len(server.requests), result.json["unconfirmed_calls"]) == (0, 48 + 2, 2)
    assert rows.select("model", "repeats", "value", "on_frontier", "clearly_worse", "chosen").rows() == [
        ("weak", 1, 0.25, True, True, False),
        ("weak", 2, 0.25, False, True, False),
        ("strong", 1, 0.75, True, False, True),
        ("strong", 2, 0.75, False, False, False),
    ]
    cost, paid = rows["cost_usd"], rows["paid_usd"]
    assert list(cost) == pytest.approx([paid[0], paid[0] + paid[1], paid[2], paid[2] + paid[3]])
    lost = sum(request.cost for request in server.requests[28:30])
    assert paid.sum() == pytest.approx(result.json["paid_usd"]) == pytest.approx(server.bill - lost)
    assert rows["points_per_dollar"][2] == pytest.approx(75 / cost[2])


def test_one_budget_covers_all_cells_and_they_share_their_pools(cli, server):
    top = 'benchmark = "sample"\nlimit = 1\nmax_judges = 1\nmeta_model = "meta"\nmax_tokens = 400'
    file = config(server, 'model = ["a", "b", "c"]', top, ["meta", "a", "b", "c"])
    estimate = cli("estimate", file, "--json").json
    assert (estimate["runs"], estimate["total"]["calls"], server.requests) == (3, 1 + 3 * 2, [])

    # The first cell's last answer takes the whole budget, which would be ample for any other alone.
    server.script = lambda request: (
        request.example() | {"reason": "word " * 80_000}
        if (request.model, request.stage) == ("a", "verdict")
        else None
    )
    stopped = cli("sweep", file, "--budget", 0.2)
    assert (stopped.code, "budget" in stopped.err, len(server.requests)) == (1, True, 3)
    assert figures().select("status", "on_frontier").rows() == [
        ("complete", True),
        ("incomplete", False),
        ("not run", False),
    ]
    assert figures().select("value", "cost_usd").row(2) == (None, None)

    assert cli("sweep", file, "--budget", 5).code == 0
    assert (len(server.requests), len(server.of_stage("pool"))) == (7, 1)
    rows, pool = figures(), server.of_stage("pool")[0].cost
    assert list(rows["cost_usd"] - rows["paid_usd"]) == pytest.approx([0, pool, pool])


def test_a_resume_that_stops_early_keeps_the_cells_that_had_finished(cli, server):
    file = config(server, 'model = ["a", "b"]', 'benchmark = "sample"\nlimit = 1\nmethod = "single"')
    server.script = lambda request: "prose" if request.model == "a" else None
    assert cli("sweep", file).code == 1
    server.script = lambda request: "401"
    result = cli("sweep", file, "--json")
    assert (result.code, "No auth" in result.json["stopped"]) == (1, True)
    assert figures().select("status", "coverage").row(1) == ("complete", 1)
    assert result.json["paid_usd"] == pytest.approx(server.bill)


def test_ctrl_c_stops_the_whole_sweep(cli, server):
    file = config(
        server, "temperature = [0.1, 0.2]", 'benchmark = "sample"\nmethod = "single"\nconcurrency = 1'
    )
    server.delay = 0.5
    server.script = lambda request: signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
    result = cli("sweep", file, "--json")
    assert (result.code, result.json["stopped"], len(server.requests)) == (1, "interrupted", 1)
    assert list(figures()["status"]) == ["incomplete", "not run"]


async def test_a_signal_while_a_cell_is_being_set_up_stops_that_cell():
    stops = []
    with noting() as interrupted:
        signal.raise_signal(signal.SIGINT)
        work = await gently(asyncio.sleep(0, "finished"), stops.append, print)
    assert (interrupted.is_set(), list(map(str, stops)), work.result()) == (True, ["interrupted"], "finished")


def written(file, plants):
    series = Sweep.load(file).prepare()
    for job, options in zip(series.jobs, plants, strict=True):
        plant(job, **options)
    return series.write(series.manifest())


def test_the_choice_is_the_cheapest_that_the_paired_test_cannot_tell_from_the_best(server, who_and_when):
    top = f'benchmark = "who_and_when"\ndata = "{who_and_when}"\nsubset = "hand_crafted"'
    cells = {
        "best": {"cost": 9},
        "close": {"cost": 3, "wrong": range(3)},
        "poor": {"cost": 1, "wrong": range(20)},
        "beaten": {"cost": 4, "wrong": range(4)},
        "unpriced": {"cost": None},
        "unfinished": {"cost": 0.1, "pending": [0]},
    }
    manifest = written(config(server, f"model = {json.dumps(list(cells))}", top), cells.values())
    rows = figures()
    assert list(rows.filter("on_frontier")["model"]) == ["best", "close", "poor"]
    assert list(rows["p_value"]) == [1, 0.25, 2 / 2**20, 0.125, 1, None]
    assert rows.filter(model="unpriced").select("cost_usd", "points_per_dollar").row(0) == (None, None)
    assert list(rows.filter("chosen")["model"]) == ["close"]
    assert (manifest.choices[1]["best"], manifest.choices[1]["cheapest"]) == tuple(rows["cell"][:2])


def test_cells_on_different_data_are_not_ranked_together(server):
    file = config(server, "limit = [3, 6]", 'benchmark = "sample"')
    manifest = written(file, [{"cost": 1}, {"cost": 2, "wrong": range(6)}])
    assert figures().select("value", "on_frontier", "chosen").rows() == [(1, True, True), (0, True, True)]
    assert "different data" in manifest.notices[-1]


def test_where_lower_is_better_the_frontier_takes_the_lower(server, monkeypatch):
    usual = sample.BENCHMARK
    turned = replace(
        usual.scorer, metrics=lambda rows: [replace(m, better="lower") for m in usual.scorer.metrics(rows)]
    )
    monkeypatch.setattr(sample, "BENCHMARK", replace(usual, scorer=turned))
    written(config(server, 'model = ["a", "b"]', 'benchmark = "sample"'), [{}, {"wrong": range(6)}])
    assert figures().select("value", "on_frontier", "chosen").rows() == [(1, False, False), (0, True, True)]


def test_an_option_fixes_its_key_of_the_grid_and_secrets_stay_out(server):
    grid = 'temperature = [0, 0.5]\nmodel = ["a", "b"]\nbase_url = ["http://me:hunter2@127.0.0.1:9/v1"]'
    sweep = Sweep.load(config(server, grid), model="c")
    assert [(c.model, c.temperature) for c in sweep.configs] == [("c", 0), ("c", 0.5)]
    assert sweep.notices == ("--model replaces the grid's values of model.",)
    assert "hunter2" not in repr(sweep) + sweep.prepare().manifest().model_dump_json()


def test_a_name_takes_a_larger_grid_but_no_other_settings(server):
    series = Sweep.load(config(server, "temperature = [0.1, 0.2]")).prepare()
    plant(series.jobs[0])
    series.folder.save(series.manifest())
    grown = Sweep.load(config(server, "temperature = [0.3, 0.2, 0.1]"), budget=1).prepare()
    assert (grown.manifest().id, grown.manifest().runs[2].status) == (series.folder.manifest().id, "complete")
    with pytest.raises(InputError, match="differs in max_judges"):
        Sweep.load("config.toml", max_judges=2).prepare()
    with pytest.raises(InputError, match=r"differs in its cells, such as temperature=0\.2"):
        Sweep.load(config(server, "temperature = [0.1]")).prepare()


@pytest.mark.parametrize(
    ("grid", "cause"),
    [
        ("", "must give some settings a list"),
        ("temperature = 0.5", "temperature must be a list"),
        ("temperature = []", "temperature must be a list"),
        ("temperature = [0.5, 9]", "temperature: Input should be less"),
        ("temperature = [1, 1.0]", "temperature=1.0 twice"),
        ("temprature = [1]", "did you mean 'temperature'"),
        ("budget = [1, 2]", "all cells share it"),
        ('pool = ["per-trace", "absent.json"]', "absent.json"),
        (f"seed = {list(range(50))}\nlimit = {list(range(1, 51))}", "2,500 cells"),
    ],
)
def test_a_mistake_in_any_cell_is_found_before_the_spending(cli, server, grid, cause):
    result = cli("sweep", config(server, grid))
    assert (result.code, server.requests, len(result.err.splitlines())) == (2, [], 1)
    assert cause in result.err


@pytest.mark.parametrize(("name", "cells"), [("sweep_pools", 2), ("sweep_context", 2), ("sweep_models", 4)])
def test_the_shipped_sweeps_load_and_run_names_their_command(name, cells):
    assert (config_kind(name), len(Sweep.load(f"configs/{name}.toml").configs)) == ("sweep", cells)
    with pytest.raises(InputError, match="use `autojudge sweep`"):
        RunConfig.load(f"configs/{name}.toml")
