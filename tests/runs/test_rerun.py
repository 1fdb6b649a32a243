"""A rerun with nothing new pays nothing, and gives the same files."""

import json
import shutil
from pathlib import Path

import pytest

from autojudge.plumbing.text import digest
from autojudge.store import Store
from autojudge_tasks.ingest.spec import RunSpec
from autojudge_tasks.run import dataset, outcomes, parquet
from autojudge_tasks.run.config import RunConfig
from autojudge_tasks.run.folder import RunFolder
from autojudge_tasks.write.open_run import opened
from tests.examples import write_traces
from tests.runs.helpers import config, table
from tests.stand_in import Text

RUN = RunFolder(Path("results/r"))
TABLES = ("verdicts", "findings", "calls", "labels", "scores", "metrics")


def contents():
    return [table(name).rows() for name in TABLES], (RUN.path / "report.html").read_text()


@pytest.fixture
def finished(cli, server):
    """The config of a run of three traces that is finished."""
    write_traces("traces", 3)
    file = config(server, objective="task-success", max_judges=1)
    assert cli("run", file).code == 0
    return file


@pytest.mark.parametrize("settings", [{}, {"pool": "per-batch", "repeats": 2}])
def test_every_rerun_gives_the_same(cli, server, monkeypatch, settings):
    write_traces("traces", 3)
    server.script = lambda request: "finish error" if len(server.requests) == 2 else None
    file = config(server, max_judges=1, concurrency=1, **settings)
    cli("run", file)
    changed = Path("traces/t1.json")  # Its first calls stay on the bill, and are never replayed.
    changed.write_text(changed.read_text().replace("Task t1.", "Another task."))
    cli("run", file)
    asked, first, files = len(server.requests), cli("run", file, "--json"), contents()
    assert (
        table("calls")["fault"].count() + sum('"fault": "' in calls for calls in table("departed")["calls"])
        == 1
    )
    assert 0 < first.json["replayed"] == table("calls")["replayed"].sum() <= first.json["calls"]

    monkeypatch.setattr(parquet, "PART_ROWS", 2)
    again = cli("run", file, "--json")
    assert (again, again.code, contents(), len(server.requests)) == (first, 0, files, asked)


@pytest.mark.parametrize("name", [*(f"{name}.parquet" for name in TABLES), "report.html"])
def test_a_missing_or_damaged_file_is_written_again(cli, finished, name):
    cli("run", finished)
    before = contents()
    for spoil in (Path.unlink, lambda file: file.write_text("damaged")):
        spoil(RUN.path / name)
        assert (cli("run", finished).code, contents()) == (0, before)


def test_new_labels_are_scored_whoever_gave_them(cli, server, finished):
    def label(file, trace_id):
        file.parent.mkdir(exist_ok=True)
        file.write_text(json.dumps({"trace_id": trace_id, "success": True}) + "\n")

    label(Path("labels.jsonl"), "t0")
    file = config(server, objective="task-success", max_judges=1, labels="labels.jsonl")
    cli("run", file)
    assert table("verdicts").drop_nulls("right")["trace_id"].to_list() == ["t0"]
    label(RUN.reader_labels, "t2")
    cli("run", file)
    assert table("verdicts").drop_nulls("right")["trace_id"].to_list() == ["t0", "t2"]


def test_another_store_is_given_the_outcomes_and_so_is_one_that_was_emptied(cli, server, finished):
    asked = len(server.requests)
    for _ in range(2):
        assert (cli("run", finished, "--store", "other.sqlite").code, len(server.requests)) == (0, asked)
        with Store("other.sqlite") as store:
            assert store.outcomes.statuses(RUN.manifest().id) == {"ok": 3}
        Path("other.sqlite").unlink()


def test_files_that_a_killed_process_left_behind_the_store_catch_up(cli, finished):
    with opened(RunSpec.prepare(RunConfig.load(finished))) as run:
        key = next(run.spec.rows()).outcome_key
        run.outcomes.put(key, run.outcomes.get(key).model_copy(update={"agreement": 0.25}))
    assert (cli("run", finished).code, table("verdicts")["agreement"][0]) == (0, 0.25)


def test_rows_that_failed_are_asked_for_again(cli, server):
    write_traces("traces", 2)
    file = config(server, method="single")
    server.script = lambda request: Text("not JSON") if "Task t1." in request.prompt else None
    assert cli("run", file).code == 1
    server.script = lambda request: None
    assert cli("run", file).code == 0


def test_files_are_the_same_however_few_rows_are_held_at_once(cli, server, monkeypatch):
    write_traces("traces", 5)
    Path("labels.jsonl").write_text(json.dumps({"trace_id": "t3", "success": True}) + "\n")
    file = config(server, objective="task-success", labels="labels.jsonl", max_judges=1, repeats=2)
    cli("run", file)
    printed, files = cli("run", file, "--json").out, contents()
    assert printed == json.dumps(json.loads(printed), indent=2) + "\n"

    for module, name in ((parquet, "PART_ROWS"), (dataset, "PART_ROWS"), (outcomes, "PAGE_ROWS")):
        monkeypatch.setattr(module, name, 2)
    shutil.rmtree("results/data")
    assert (cli("run", file, "--json").out, contents()) == (printed, files)
    assert RUN.manifest().data.hash == digest(
        sorted(table("labels")["subset", "trace_id", "trace_hash"].rows())
    )
