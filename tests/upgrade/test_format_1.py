"""What the release with format 1 stored opens whole. write_format_1.py made the archive."""

import json
import os
import tarfile
from pathlib import Path

import pytest

from autojudge_flows import open_run
from autojudge_flows.reports import write_report
from autojudge_flows.schedule.history import HistoryFolder
from autojudge_tasks.run.folder import RunFolder
from autojudge_tasks.score.labelling import apply_labels
from tests.docs import manual
from tests.examples import write_traces
from tests.schedules.helpers import fire_once
from tests.upgrade.write_format_1 import ARCHIVE, COMMANDS, through

FIGURE = ("benchmark", "subset", "protocol", "metric", "value", "n", "coverage")


@pytest.fixture(autouse=True)
def printed(server):
    """Unpacks the project, and returns what each of its commands printed at the time."""
    with tarfile.open(ARCHIVE) as archive:
        archive.extractall(filter="data")
    for name in [name for name in os.environ if "proxy" in name.lower()]:
        del os.environ[name]
    os.environ.update(through(server))
    return json.loads(Path("printed.json").read_text())


def stored(folder):
    return {
        file: file.read_bytes() for file in Path(folder).rglob("*") if file.is_file() and file.name != ".lock"
    }


def picked(rows, keys):
    return {tuple(round(v, 9) if isinstance(v := row[key], float) else v for key in keys) for row in rows}


def test_runs_score_and_compare_as_before_and_reading_changes_nothing(cli, printed):
    before = stored("results")
    for name in ("finished", "single", "unfinished", "own"):
        folder = printed[name]["folder"]
        assert picked(cli("score", folder, "--json").json, FIGURE) >= picked(printed[name]["metrics"], FIGURE)
        run = open_run(folder)
        assert (run.summary.ok, len(run.calls)) == (printed[name]["ok"], printed[name]["calls"])
        assert RunFolder(run.folder).trace(*run.verdicts.select("subset", "trace_id").row(0)).steps
    comparison = cli("compare", printed["single"]["folder"], printed["finished"]["folder"], "--json").json
    keys = ("metric", "baseline", "candidate", "difference", "fixed", "broke")
    assert picked(comparison["differences"], keys) == picked(printed["compare"]["differences"], keys)
    for name in ("sweep", "table"):
        assert open_run(printed[name]["folder"]).rows.to_dicts() == printed[name]["rows"]
    assert cli("clean", "--json").json["leftovers"] == []
    assert stored("results") == before


def test_every_folder_reports_its_figures(printed):
    folders = [file.parent for file in Path("results").rglob("manifest.json")]
    assert len(folders) == 4 + 3 + 7 + 3
    for folder in folders:
        old = (folder / "report.html").read_text("utf-8")
        old = old.replace("Firings", "Scheduled runs").replace("all firings", "all scheduled runs")
        write_report(folder)
        figures = [line for line in old.splitlines() if line.startswith(('<td class="n main">', "<div><dt>"))]
        assert figures
        assert set(figures) <= set((folder / "report.html").read_text("utf-8").splitlines())


@pytest.mark.parametrize("name", ["finished", "own", "sweep", "table"])
def test_the_same_command_finds_its_folder_and_costs_nothing(cli, server, printed, name):
    verdicts = open_run(printed[name]["folder"]).verdicts["verdict"]
    for _ in range(2):
        result = cli(*COMMANDS[name], "--json")
        assert (result.code, result.json["folder"], server.requests) == (0, printed[name]["folder"], [])
        # The cost now leaves out the hits that one cell earned for another.
        uncached = result.json["cost_usd"] + result.json["saved_usd"]
        assert uncached == pytest.approx(printed[name]["cost_usd"] + printed[name]["saved_usd"])
        assert (result.json["cost_usd"] > printed[name]["cost_usd"] + 1e-9) == (name == "table")
        for key in ("ok", "calls", "paid_usd"):
            assert result.json[key] == pytest.approx(printed[name][key])
    assert open_run(printed[name]["folder"]).verdicts["verdict"].equals(verdicts)


def test_without_its_store_a_finished_run_keeps_its_verdicts_and_its_bill(cli, server, printed):
    Path("results/ledger.sqlite").unlink()
    result = cli(*COMMANDS["finished"], "--json").json
    assert (result["ok"], result["paid_usd"]) == (3, pytest.approx(printed["finished"]["paid_usd"]))
    assert server.requests == []


def test_an_unfinished_run_is_refused_unharmed(cli, server):
    before = stored("results")
    result = cli(*COMMANDS["unfinished"], "--budget", 1, "--json")
    assert (result.code, "another --name" in result.err, server.requests) == (2, True, [])
    assert before.items() <= stored("results").items()
    assert cli(*COMMANDS["unfinished"], "--budget", 1, "--name", "new").code == 0


def test_own_traces_that_have_grown_start_a_new_run_with_todays_prompts(cli, printed):
    write_traces("traces", 3)
    result = cli(*COMMANDS["own"], "--json").json
    assert (result["ok"], result["folder"] == printed["own"]["folder"]) == (3, False)


def test_a_schedule_starts_a_new_baseline_with_todays_prompts():
    folder = HistoryFolder(Path("results/nightly"))
    rows = folder.read()
    third, fourth = fire_once("nightly.toml"), fire_once("nightly.toml")
    assert (third.status, third.baseline, third.note) == ("complete", None, None)
    assert "prompts" in third.new_baseline
    assert (fourth.baseline, fourth.new_baseline) == (third.name, None)
    assert folder.read().head(len(rows)).equals(rows)


def test_a_table_is_found_though_its_config_has_gained_the_papers_number_of_judges(cli, server, printed):
    file = Path("table.toml")
    file.write_text(file.read_text().replace("max_judges = 1", "min_judges = 3\nmax_judges = 9"))
    result = cli(*COMMANDS["table"], "--max-judges", 1, "--json")
    assert (result.code, result.json["folder"], server.requests) == (0, printed["table"]["folder"], [])
    assert "earlier release's settings" in result.err


def test_the_entrypoint_of_stored_deployments_still_loads():
    from prefect.flows import load_flow_from_entrypoint

    assert load_flow_from_entrypoint("autojudge_flows.schedule.firing_flow").name == "autojudge-schedule"


def test_the_manuals_example_finds_every_run_old_and_new(cli, model):
    cli("run", "sample", "--method", "single", "--limit", 1, "--name", "new", *model)
    page = manual.blocks(manual.ROOT / "results" / "README.md")
    exec(next(block.text for block in page if "scan_parquet" in block.text), found := {})
    runs = set(found["verdicts"].collect()["run"])
    assert "new" in runs
    assert len(runs) == len(list(Path("results").rglob("verdicts.parquet"))) > 8


def test_an_old_run_has_todays_columns_and_takes_a_readers_labels(cli, server, printed):
    folder = RunFolder(Path(printed["own"]["folder"]))
    assert set(folder.read("verdicts")["run"]) == {folder.path.name}
    assert all(task.startswith("Task t") for task in folder.tasks().values())
    verdicts = folder.read("verdicts")["verdict"]
    folder.reader_labels.parent.mkdir()
    label = {"trace_id": folder.read("verdicts")["trace_id"][0], "label": json.loads(verdicts[0])}
    folder.reader_labels.write_text(json.dumps(label))
    apply_labels(folder)
    again = cli(*COMMANDS["own"])
    assert (again.code, server.requests, folder.read("verdicts")["right"][0]) == (0, [], True)
    assert folder.read("verdicts")["verdict"].equals(verdicts)
