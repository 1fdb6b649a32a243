"""Runs from Python, and a user's own prompts and methods."""

import asyncio
import json
import signal
import subprocess
import sys
import threading
from dataclasses import replace
from pathlib import Path

import polars as pl
import pytest

from autojudge import InputError, Step, Trace
from autojudge.prompts import Prompts
from autojudge_benchmarks import sample
from autojudge_flows import judge_traces, open_run, run_benchmark, run_sweep, run_table
from tests.benchmarks.fixtures import who_and_when
from tests.examples import OWN_METHOD, TRACE, write_traces
from tests.runs.helpers import config, statuses


@pytest.fixture
def settings(server):
    return {"model": "any", "base_url": server.url, "max_judges": 1}


def test_a_script_gets_frames_and_starts_no_prefect_server(server, tmp_path, monkeypatch):
    monkeypatch.setenv("PREFECT_HOME", str(tmp_path / "prefect"))
    script = f"""
import psutil, sys
from autojudge_flows import run_benchmark
from autojudge_ui.main import main

run = run_benchmark("sample", model="any", base_url={server.url!r}, limit=2, method="single", name="a")
assert (run.summary.ok, run.verdicts["step"].dtype.is_integer(), len(run.metrics) > 1) == (2, True, True)
sys.argv = "autojudge run sample --model any --base-url {server.url} --limit 1 --no-prefect".split()
try:
    main()
finally:
    assert not psutil.Process().children()
"""
    subprocess.run([sys.executable, "-c", script], check=True, capture_output=True)
    assert Path("results/a/report.html").exists()
    assert list((tmp_path / "prefect").glob("*")) == []


async def test_trace_objects_are_judged_in_a_running_loop_and_a_named_run_of_them_grows(server, settings):
    other = Trace("Say hello.", [Step("a", "Greeter", "Goodbye.", note="reply")], id="hello")
    first = judge_traces(TRACE, objective="failure-attribution", name="r", **settings)
    second = judge_traces([TRACE, other], objective="failure-attribution", name="r", **settings)
    assert (first.folder, second.summary["ok"], len(server.requests)) == (second.folder, 2, 6)
    assert second.verdicts.select("trace_id", "agent", "step").row(1) == ("hello", "Greeter", "a")
    assert "Greeter | reply" in server.requests[-1].prompt
    assert open_run(first.folder).calls["cost_usd"].sum() == pytest.approx(server.bill)
    for wrong, cause in (
        ([], "give the traces"),
        ([other, other], "more than one"),
        ({"task": ""}, "not dict"),
    ):
        with pytest.raises(InputError, match=cause):
            judge_traces(wrong, objective="task-success", **settings)
    with pytest.raises(InputError, match="give the path of a file"):
        judge_traces([other], objective="task-success", schema={"properties": {"a": {}}}, **settings)


def test_every_field_is_a_column_whatever_its_name_or_shape(server, settings, capsys):
    fields = {"status": {"type": "string"}, "score": {"type": "number"}, "any": {}}
    Path("schema.json").write_text(json.dumps({"type": "object", "properties": fields}))
    answers = {
        "t0": {"status": "fine", "score": 1, "any": {"a": 1}},
        "t1": {"status": "", "score": 1.5, "any": [2]},
    }
    server.script = lambda r: next(
        (said for id, said in answers.items() if f"Task {id}" in r.prompt), "prose"
    )
    options = {"objective": "task-success", "schema": "schema.json", "method": "single"}
    rows = judge_traces(write_traces("traces", 3), **options, **settings).verdicts
    assert rows.select("status", "verdict_status", "score").rows() == [
        *(("ok", "fine", 1), ("ok", "", 1.5), ("failed", None, None))
    ]
    assert [text and json.loads(text) for text in rows["any"]] == [{"a": 1}, [2], None]
    said = capsys.readouterr().err
    assert "Each verdict will have: status" in said
    assert "2 ok, 0 partial, 1 failed" in said


def test_a_sweep_and_a_table_give_their_rows_and_their_runs(settings):
    Path("grid.toml").write_text('benchmark = "sample"\nlimit = 2\n[grid]\nmethod = ["single", "pool"]')
    sweep = run_sweep("grid.toml", **settings)
    assert (sweep.summary.ok, set(sweep.rows["method"])) == (4, {"single", "pool"})
    assert set(sweep.verdicts["run"]) == set(open_run(sweep.folder).runs) == set(sweep.rows["cell"])

    Path("t.toml").write_text(
        f'download = false\n[benchmarks.who_and_when]\ndata = "{who_and_when.write(Path("d"))}"'
    )
    paper = run_table(Path("t.toml"), limit=1, **settings)
    assert (len(paper.rows), len(paper.runs), paper.metrics["run"].n_unique()) == (19, 6, 6)


def own_prompt(text, folder="mine"):
    Path(folder).mkdir(exist_ok=True)
    Path(folder, "single.md").write_text(text)
    return folder


def test_own_prompts_are_sent_and_named_by_their_content(cli, server, model):
    def name(*options):
        return cli("run", "sample", *model, "--method", "single", "--limit", 1, "--json", *options).json[
            "name"
        ]

    usual, own = name(), name("--prompts", own_prompt("Judge like a pirate."))
    assert ["like a pirate" in request.prompt for request in server.requests] == [False, True]
    assert usual != own == name("--prompts", own_prompt("Judge like a pirate.", "copy"))
    assert name("--prompts", f"results/{own}/prompts", "--name", own) == own
    assert len(server.requests) == 2
    assert name("--prompts", own_prompt("Judge like a poet.")) not in (usual, own)


def improve_the_prompts(monkeypatch):
    better = Prompts.load(Path(own_prompt("A better prompt.", "better")))
    monkeypatch.setattr(Prompts, "builtin", staticmethod(lambda: better))


def test_a_run_goes_on_with_the_prompts_that_it_began_with(cli, server, monkeypatch):
    write_traces("traces", 1)
    file = config(server, name=None, method="single")
    folder = cli("run", file, "--json").json["folder"]
    improve_the_prompts(monkeypatch)
    write_traces("traces", 2)
    assert cli("run", file, "--json").json["folder"] == folder
    assert cli("run", file, "--name", "new").code == 0
    assert ["A better prompt." in request.prompt for request in server.requests] == [False, False, True, True]

    Path(folder, "prompts/single.md").write_text("Edited.")
    write_traces("traces", 3)
    refused = cli("run", file)
    assert (refused.code, "no intact copy" in refused.err, len(server.requests)) == (2, True, 4)


def test_a_better_bundled_taxonomy_changes_new_runs_only(cli, server, monkeypatch):
    file = config(server, benchmark="sample", name=None, method="single", max_tokens=200, concurrency=1)
    first = cli("run", file, "--budget", 0.003, "--json").json
    better = replace(sample.BENCHMARK.objective, taxonomy="A better taxonomy.")
    monkeypatch.setitem(vars(sample.BENCHMARK), "objective", better)
    assert (first["pending"] > 0, cli("run", file, "--json").json["folder"]) == (True, first["folder"])
    assert cli("run", file, "--name", "new").code == 0
    assert ["A better taxonomy." in request.prompt for request in server.requests] == [False] * 6 + [True] * 6


def test_a_cell_that_begins_later_has_the_prompts_of_the_others(cli, server, monkeypatch):
    settings = {"benchmark": "sample", "method": "single", "limit": 1}
    cli("sweep", config(server, **settings, **{"grid.temperature": [0.1]}))
    improve_the_prompts(monkeypatch)
    assert cli("sweep", config(server, **settings, **{"grid.temperature": [0.1, 0.2]})).code == 0
    assert ["A better prompt." in request.prompt for request in server.requests] == [False, False]


def test_an_own_method_is_estimated_swept_and_blamed_for_its_errors(cli, server, monkeypatch):
    Path("twice.py").write_text(OWN_METHOD)
    monkeypatch.delitem(sys.modules, "twice", raising=False)
    file = config(server, benchmark="sample", limit=2, **{"grid.method": ["single", "twice:Twice"]})
    assert cli("estimate", file, "--json").json["total"]["calls"] == 2 + 4
    assert (cli("sweep", file).code, len(server.requests)) == (0, 2 + 4)
    assert set(pl.read_parquet("results/r/sweep.parquet")["method"]) == {"single", "twice:Twice"}

    Path("broken.py").write_text(OWN_METHOD.replace("return await", "return 1 / 0, await"))
    result = cli("run", config(server, benchmark="sample", name="b", method="broken:Twice"))
    assert (result.code, "Twice failed at broken.py, line 7: ZeroDivisionError" in result.err) == (1, True)
    assert statuses("b") == {"pending": 6}


def test_ctrl_c_keeps_the_answer_in_flight_and_is_raised_once_the_files_are_written(server, settings):
    server.delay = 0.5
    server.script = lambda request: signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
    with pytest.raises(KeyboardInterrupt):
        run_benchmark("sample", method="single", concurrency=1, name="r", **settings)
    summary = open_run("results/r").summary
    assert (summary.stopped, summary.ok, len(server.requests)) == ("interrupted", 1, 1)


def test_a_notebook_can_start_two_runs_side_by_side(settings):
    async def both():
        runs = [asyncio.to_thread(run_benchmark, "sample", limit=limit, **settings) for limit in (1, 2)]
        return await asyncio.gather(*runs)

    assert [run.summary.ok for run in asyncio.run(both())] == [1, 2]
