"""The scripts that a researcher copies give the product's own figures."""

import csv
import json
import shutil
import subprocess
import sys
import tarfile
from pathlib import Path
from zlib import crc32

import pytest

from autojudge import Trace
from autojudge.trace import Step
from autojudge_flows import open_run
from autojudge_tasks.run.fitted import fitted_comment, text_hash
from tests.conftest import ROOT
from tests.runs.helpers import config

SCRIPTS = {
    "accuracy_by_slice": ["success_accuracy", "tags"],
    "cost_against_accuracy": ["success_accuracy"],
    "disagreements": ["success"],
}
TRACES = [Trace(f"Task t{n}.", [Step(0, "agent", f"I did {n}. " * 800)]) for n in range(9)]


def script(name, folder, *arguments):
    """Runs a copy, in which importing AutoJudge fails."""
    Path("copies").mkdir(exist_ok=True)
    for package in ("autojudge", "autojudge_tasks", "autojudge_flows", "autojudge_benchmarks"):
        Path("copies", f"{package}.py").write_text("raise ImportError")
    copy = shutil.copy(ROOT / "benchmarks" / "metrics" / f"{name}.py", "copies")
    ended = subprocess.run(
        [sys.executable, copy, folder, *(arguments or SCRIPTS[name])], capture_output=True, text=True
    )
    return list(csv.DictReader(ended.stdout.splitlines())), ended


@pytest.fixture
def runs(cli, server):
    """A sweep's two cells, in two repeats. Trace 0 is fitted, 1 fails in one cell, and 8 has no label."""

    def answer(request):
        if request.stage != "verdict":
            return None
        if "Task t1." in request.prompt and request.body["model"] == "other":
            return "prose"
        number = crc32(f"{request.body['model']}{request.prompt}{len(server.requests)}".encode())
        return {"reason": "Scripted.", "success": number % 7 > 1}

    server.script = answer
    tags = ["a", "a, b", "b", None]
    lines = [
        trace.to_dict()
        | {"id": f"t{n}", "metadata": {"size": n % 2 / 2} | ({"tags": tags[n % 4]} if tags[n % 4] else {})}
        for n, trace in enumerate(TRACES)
    ]
    Path("traces.jsonl").write_text("\n".join(map(json.dumps, lines)))
    Path("labels.csv").write_text("trace_id,success\n" + "".join(f"t{n},{n % 3 > 0}\n" for n in range(8)))
    Path("advice.md").write_text(f"Be strict.\n{fitted_comment([text_hash(TRACES[0])])}")
    prices = {"prices.other.input": 2, "prices.other.output": 8, "prices.other.cached_input": 0.2}
    file = config(
        server,
        traces="traces.jsonl",
        objective="task-success",
        labels="labels.csv",
        guidelines="advice.md",
        method="single",
        repeats=2,
        concurrency=1,
        **prices | {"grid.model": ["any", "other"]},
    )
    swept = cli("sweep", file)
    found = sorted(file.parent for file in Path("results/r").glob("*/verdicts.parquet"))
    assert len(found) == 2, swept.err
    return {f"r/{folder.name}": folder for folder in found}


def strict(cli, folder, metric, *options):
    figures = cli("score", folder, *options, "--json").json
    return [one for one in figures if (one["protocol"], one["metric"]) == ("strict", metric)]


@pytest.mark.parametrize(("metric", "key"), [("success_accuracy", "tags"), ("success_f1", "size")])
def test_accuracy_by_slice_is_that_of_score(cli, runs, metric, key):
    rows, _ = script("accuracy_by_slice", "results", metric, key)
    scored = [one for folder in runs.values() for one in strict(cli, folder, metric, "--by", key)]
    assert {(row["run"], row["slice"]): (float(row["value"]), int(row["n"])) for row in rows} == {
        (one["run"], one["slice"]): (pytest.approx(one["value"]), one["n"]) for one in scored
    }
    assert {row["rows_without_verdict"] for row in rows} == {"0", "2"}


def test_cost_against_accuracy_is_that_of_score_and_of_the_sweep(cli, runs):
    rows, _ = script("cost_against_accuracy", "results")
    assert (len(rows), {row["n"] for row in rows}) == (2, {"7"})
    for row in rows:
        [figure] = strict(cli, runs[row["run"]], "success_accuracy")
        for column in ("value", "ci_low", "ci_high", "coverage", "baseline"):
            assert float(row[column]) == pytest.approx(figure[column])
        assert float(row["cost_usd"]) == pytest.approx(open_run(runs[row["run"]]).summary.cost_usd)
    assert [float(row["cost_usd"]) for row in rows] == pytest.approx(
        sorted(set(open_run("results/r").rows["cost_usd"]))
    )


def test_disagreements_make_up_the_difference_in_score(cli, runs):
    rows, _ = script("disagreements", "results")
    first, second = (strict(cli, folder, "success_accuracy")[0] for folder in runs.values())
    right = [sum(float(row["right"] or 0) for row in rows if row["run"] == run) for run in runs]
    assert right[0] - right[1] == pytest.approx((first["value"] - second["value"]) * first["n"])
    assert right[0] != right[1]
    assert "(failed)" in [row["answers"] for row in rows if row["trace_id"] == "t1"]
    traces = {row["trace_id"] for row in rows}
    assert ("t0" in traces, len(rows)) == (False, 2 * len(traces))
    assert len({(row["trace_id"], row["answers"]) for row in rows}) == len(rows)


@pytest.mark.parametrize("name", SCRIPTS)
@pytest.mark.parametrize("version", [1, 2])
def test_a_folder_of_an_earlier_release_is_named_and_not_misread(name, version):
    with tarfile.open(ROOT / "tests" / "upgrade" / f"format_{version}.tar.xz") as archive:
        archive.extractall(filter="data")
    rows, ended = script(name, "results")
    assert (rows, ended.returncode, "Traceback" in ended.stderr) == ([], 1, False)
    assert "another release wrote it. Give its command again" in ended.stderr
