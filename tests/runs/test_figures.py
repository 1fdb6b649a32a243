"""These tests follow a run's figures from the command line: rates, slices, labels and samples."""

import json
import re
import shutil
from pathlib import Path

import polars as pl
import pytest

from autojudge import Step, Trace
from autojudge.errors import InputError
from autojudge_flows import open_run
from autojudge_tasks.run.fitted import fitted_comment, text_hash
from autojudge_tasks.run.folder import RunFolder
from autojudge_tasks.score.labelling import apply_labels
from tests.benchmarks.fixtures import devai, who_and_when
from tests.examples import write_traces
from tests.runs.helpers import config, table
from tests.stand_in import Text
from tests.workspace.scripts import requirement_of, says

RUN = RunFolder(Path("results/r"))


def trace(number, word):
    return Trace(f"Job {number}.", [Step(0, "A", f"It went <{word}>.")], f"t{number}")


def write(words, metadata=lambda number: {}):
    records = (trace(n, word).to_dict() | {"metadata": metadata(n)} for n, word in enumerate(words))
    Path("t.jsonl").write_text("\n".join(map(json.dumps, records)))


@pytest.fixture
def judge(cli, server):
    def script(request):
        word = re.search(r"It went <(\w+)>", request.prompt)[1]
        return Text("No.") if word == "garbled" else {"reason": word, "success": word == "well"}

    server.script = script
    usual = {"traces": "t.jsonl", "objective": "task-success", "method": "single"}
    return lambda *options, **settings: cli("run", config(server, **usual | settings), *options)


def figure(rows, metric, protocol="judged", **others):
    wanted = {"metric": metric, "protocol": protocol, **others}
    [found] = [row for row in rows if wanted.items() <= row.items()]
    return found


def test_two_releases_have_a_rate_together_and_each_and_the_run_grows(cli, server, judge):
    words = ["well"] * 54 + ["badly"] * 6 + ["well"] * 30 + ["badly"] * 30
    write(words, lambda n: {"release": "v1" if n < 60 else "v2"})
    assert re.search(r"judged +success=true +70.0% +61.0 to 78.0% +120 +100.0%", judge().out)
    sliced = cli("score", "results/r", "--by", "release", "--json").json
    assert [figure(sliced, "success=true", by="release", slice=v)["value"] for v in ("v1", "v2")] == [
        0.9,
        0.5,
    ]
    assert re.search(
        r"v2 +all +judged +success=true +50.0%", cli("score", "results/r", "--by", "release").out
    )
    assert table("scores").filter(metric="success=true")["value"].mean() == 0.7
    assert "the keys are release" in cli("score", "results/r", "--by", "relase").err

    write(words + ["well"] * 80)
    grown = judge("--json").json
    assert (len(server.requests), figure(grown["metrics"], "success=true")["value"]) == (200, 0.82)
    assert grown["paid_usd"] == pytest.approx(server.bill)


def test_where_chooses_by_metadata_that_no_judge_sees(cli, server, judge):
    write(["well"] * 6, lambda n: {"build": n % 3, "tags": ["canary", "eu"][: 1 + n % 2]} if n else {})

    def chosen(*where):
        folder = judge("--json", name=None, where=where).json["folder"]
        return open_run(folder).verdicts["trace_id"].to_list()

    assert chosen("build=1") == ["t1", "t4"]
    assert chosen("build=1", "build=2", "tags=eu") == ["t1", "t5"]
    assert (len(server.requests), any("canary" in request.text for request in server.requests)) == (3, False)
    for where, words in (("build=7", "build is 0, 1, 2"), ("build", "expected KEY=VALUE")):
        result = judge(where=where)
        assert (result.code, words in result.err) == (2, True)
    judge()
    sliced = cli("score", "results/r", "--by", "tags", "--json").json
    sizes = {row["slice"]: row["n"] for row in sliced if row["metric"] == "success=true"}
    assert sizes == {"canary": 5, "eu": 3, "(none)": 1}


def test_a_trace_without_a_verdict_stands_beside_a_rate(judge):
    write(["well", "well", "badly", "garbled"])
    result = judge()
    assert re.search(r"success=true +66.7% .* 3 +75.0%", result.out)
    assert "The rates leave out 1 of 4 traces" in result.out
    assert "count as wrong" not in result.err


def test_a_readers_labels_correct_the_rates_and_outlast_the_same_command(server, judge):
    write(["well"] * 10)
    Path("labels.csv").write_text("trace_id,success\nt0,yes\nt1,yes\n")
    assert "assume that the labelled traces (2) are a random sample" in judge(labels="labels.csv").out
    lines = [{"trace_id": f"t{n}", "label": {"success": n == 5}, "random_queue": n > 1} for n in range(1, 6)]
    lines += [{"trace_id": "t6", "label": {"success": False}, "trace_hash": "of another trace"}]
    RUN.reader_labels.parent.mkdir()
    RUN.reader_labels.write_text("\n".join(map(json.dumps, lines)))
    apply_labels(RUN)

    figures, hashed = table("metrics"), RUN.manifest().data.labels_hash
    assert figure(figures.to_dicts(), "success=true", "corrected")["value"] == 0.25
    assert figure(figures.to_dicts(), "success_accuracy", "strict")["n"] == 6
    right = [True, False, False, False, False, True, None, None, None, None]
    assert table("verdicts")["right"].to_list() == right
    assert "use only the 4 labels from the random queue" in judge(labels="labels.csv").out
    assert (table("verdicts")["right"].to_list(), RUN.manifest().data.labels_hash) == (right, hashed)
    assert table("metrics").equals(figures)

    given = judge(name="other", labels=RUN.reader_labels).out
    assert "4 labels from the random queue" in given
    assert re.findall(".* left out.*", given) == ["1 label names no trace and is left out, such as 't6'."]
    RUN.reader_labels.write_text("")
    apply_labels(RUN)
    assert (table("verdicts")["right"].to_list()[:3], len(server.requests)) == ([True, True, None], 10)


def test_a_benchmarks_labels_are_never_changed(cli, server):
    cli("run", config(server, benchmark="sample", method="single", limit=1))
    RUN.reader_labels.parent.mkdir()
    RUN.reader_labels.write_text(json.dumps({"trace_id": table("labels")["trace_id"][0], "step": 99}))
    with pytest.raises(InputError, match="has its own labels"):
        apply_labels(RUN)
    before = table("labels")
    assert (cli("run", "run.toml").code, table("labels").equals(before)) == (0, True)


def test_traces_that_guidelines_were_fitted_on_are_in_no_figure(judge):
    write(["well", "well", "badly", "badly"])
    Path("labels.csv").write_text("trace_id,success\nt0,yes\nt1,yes\nt2,yes\nt3,no\n")
    Path("g.md").write_text(f"Be fair.\n{fitted_comment(text_hash(trace(n, 'well')) for n in (0, 1))}")
    result = judge(labels="labels.csv", guidelines="g.md")
    assert "fitted on 2 of these 4 traces" in result.out
    assert table("verdicts")["fitted"].to_list() == [True, True, False, False]
    figures = table("metrics").to_dicts()
    assert (figure(figures, "success_accuracy", "strict")["value"], figure(figures, "success=true")["n"]) == (
        0.5,
        2,
    )
    assert {row.trace_id for row in RUN.judged()} == set(table("scores")["trace_id"]) == {"t2", "t3"}


def test_a_sample_fits_the_trivial_predictor_on_all_labels_from_its_folder_alone(cli, judge):
    write(["well"] * 12)
    judge(limit=3)
    sampled = set(table("labels")["trace_id"])
    labels = (f"t{n},{f't{n}' in sampled}" for n in range(12))
    Path("labels.csv").write_text("\n".join(["trace_id,success", *labels]))
    assert "The sample leaves out 9 labelled traces" in judge(limit=3, labels="labels.csv").out
    names = ("verdicts", "findings", "calls", "metrics", "scores", "labels", "unsampled")
    assert {run for name in names for run in table(name)["run"]} == {"r"}
    shutil.move("results/r", "alone")
    shutil.rmtree("results")
    figures = [f for f in cli("score", "alone", "--json").json if f["metric"].startswith("success_accuracy")]
    # "Yes to everything" is right on all of this sample, but "no" is the better guess on all the labels.
    assert [(f["baseline"], f["baseline_name"]) for f in figures] == [(0, "the commonest label")] * 2


def test_the_summary_tells_a_rating_that_is_off_by_one_from_a_reversed_one(cli, server):
    truths = [1, 1, 1, 2, 2, 4, 4, 5, 5, 5]
    write(truths)
    rating = {"type": "integer", "minimum": 1, "maximum": 5}
    Path("s.json").write_text(json.dumps({"type": "object", "properties": {"near": rating, "far": rating}}))
    Path("labels.csv").write_text(
        "trace_id,near,far\n" + "".join(f"t{n},{t},{t}\n" for n, t in enumerate(truths))
    )

    def script(request):
        truth = int(re.search(r"It went <(\d)>", request.prompt)[1])
        return {"near": {1: 2, 2: 1, 4: 5, 5: 4}[truth], "far": 6 - truth}

    server.script = script
    out = cli(
        "run", config(server, traces="t.jsonl", schema="s.json", labels="labels.csv", method="single")
    ).out
    assert dict(re.findall(r"strict +((?:near|far)\w+) +(\S+)", out)) == {
        **{"near_accuracy": "0.0%", "near_mean_absolute_error": "1.00", "near_quadratic_kappa": "0.80"},
        **{"far_accuracy": "0.0%", "far_mean_absolute_error": "3.20", "far_quadratic_kappa": "-1.00"},
    }


def test_runners_up_are_kept_printed_scored_and_restored(cli, server):
    write_traces("traces", 1, characters=10)
    Path("labels.csv").write_text("trace_id,step\nt0,2\n")
    cited = [{"step": n, "quote": f"<{n}> wwwwww", "reason": f"Reason {n}."} for n in (1, 2)]
    cited += [{"step": "task", "quote": "Task t0.", "reason": "It was asked."}]
    answer = {"cited_evidence": cited, "reason": "", "agent": "Agent1", "step": 1}
    finding = {"evidence": [], "justification": "", "score": "poor"}
    server.script = lambda request: {"verdict": answer, "judge": finding}.get(request.stage)
    out = cli("run", config(server, labels="labels.csv", max_judges=1)).out
    assert 'the task, verified: "Task t0."\n    It was asked.' in out
    assert 'Runners-up\n  step 2, verified: "<2> wwwwww"\n    Reason 2.' in out
    assert dict(re.findall(r"strict +(step\w+) +(\S+)", out)) == {
        "step_accuracy": "0.0%",
        "step_in_top_3": "100.0%",
    }
    [row] = cli("run", "run.toml", "--store", "new.sqlite", "--json").json["verdicts"]
    assert ([item["reason"] for item in row["runners_up"]], len(server.requests)) == (["Reason 2."], 3)


@pytest.mark.parametrize(
    ("labels", "words"),
    [("step\nt0,7", "has no step 7; its steps run from 0 to 2"), ("agent\nt0,Bob", "no speaker 'Bob'")],
)
def test_a_label_that_its_trace_cannot_have_is_refused_before_paying(cli, server, labels, words):
    write_traces("traces", 1)
    Path("labels.csv").write_text(f"trace_id,{labels}\n")
    result = cli("run", config(server, labels="labels.csv"))
    assert (result.code, words in result.err, server.requests) == (2, True, [])


def test_a_tilde_means_home_in_every_path(cli, server, model, monkeypatch):
    home = Path("home").absolute()
    home.mkdir()
    monkeypatch.setenv("HOME", str(home))
    write_traces(home / "traces", 2)
    files = {"labels": "trace_id,step\nt0,1\n", "taxonomy": "Blame.", "guidelines": "Be fair."}
    files |= {"schema": '{"step": "where"}', "pool": '{"judges": [{"name": "a", "instructions": "Look."}]}'}
    for name, text in files.items():
        (home / f"{name}.{'json' if name == 'pool' else 'txt'}").write_text(text)
    paths = [word for file in home.glob("*.*") for word in (f"--{file.stem}", f"~/{file.name}")]
    store = ["--store", "~/x.sqlite"]
    judged = cli("judge", "~/traces", *paths, *store, "--results", "~/runs [1]", "--name", "r", *model)
    assert judged.code == 0, judged.err
    assert [cli("score", "~/runs [1]/r").code, cli("themes", "~/runs [1]/r", *store).code] == [0, 0]
    (home / "p.jsonl").write_text('{"trace_id": "fence_length", "verdict": {"step": 4}}')
    assert cli("score", "sample", "--predictions", "~/p.jsonl").code == 0
    assert [path.name for path in Path().iterdir()] == ["home"]


def test_devai_prints_the_share_of_requirements_that_were_judged(cli, server):
    def script(request):
        steps = {"steps": []} if "steps" in request.schema["properties"] else {}
        return Text("No.") if requirement_of(request) else says("not_met", **steps)

    server.script = script
    result = cli("run", config(server, benchmark="devai", data=devai.write(Path("devai"))))
    assert re.search(r"strict +agreement .* 2 +33.3%", result.out)
    assert "100.0%" not in {line.split()[-2] for line in result.out.splitlines() if " strict " in line}


def test_a_benchmark_is_chosen_and_sliced_by_its_metadata(cli, server):
    folder = who_and_when.write(Path("data"))
    for number, file in enumerate(sorted(folder.rglob("[0-9]*.json"))):
        file.write_text(json.dumps(json.loads(file.read_bytes()) | {"level": 1 + bool(number)}))
    file = config(server, benchmark="who_and_when", data=folder, method="single")
    everything = cli("run", file, "--json").json["ok"]
    sliced = pl.DataFrame(cli("score", "results/r", "--by", "level", "--json").json, infer_schema_length=None)
    sizes = sliced.filter(metric="step_accuracy", protocol="strict").filter(pl.col("subset") != "all")
    assert dict(sizes.group_by("slice").agg(pl.sum("n")).rows()) == {"1": 1, "2": everything - 1}
    assert cli("run", file, "--name", "one", "--where", "level=1", "--json").json["ok"] == 1
