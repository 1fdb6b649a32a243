import json
import shutil
from pathlib import Path

import pytest

from autojudge.errors import InputError
from autojudge_tasks.ingest.spec import RunSpec
from autojudge_tasks.run.config import RunConfig
from autojudge_tasks.score.comparison import compare_runs
from tests.benchmarks.fixtures import who_and_when as invented
from tests.series.planting import plant

SPREAD = [0, 1, 2, 3, 96, 97, 98, 99]  # four in each subset, where neither alone would show it


@pytest.fixture
def spec(who_and_when, ingested):
    def spec(name, **options):
        usual = {"data": who_and_when, "limit": 100, "name": name}
        return RunSpec.prepare(RunConfig.load("who_and_when", **usual | options), check_models=False)

    return spec


@pytest.mark.parametrize("fields", [["agent"], ["agent", "step"]])
def test_eight_traces_in_a_hundred_are_a_real_difference(cli, spec, fields):
    good, bad = plant(spec("good")).path, plant(spec("bad"), SPREAD, fields=fields).path

    better = cli("compare", bad, good, "--fail-on-regression", "--json")
    first = better.json["differences"][0]
    assert (better.code, first["subset"], first["n"], first["fixed"], first["broke"]) == (0, "all", 100, 8, 0)
    assert (first["p_value"], first["p_adjusted"], first["improvement"]) == (2 / 2**8, 4 / 2**8, True)
    assert 0 < first["ci_low"] < first["difference"] == pytest.approx(0.08)
    assert {flip["subset"] for flip in better.json["flips"]} == {"algorithm_generated", "hand_crafted"}

    worse = cli("compare", good, bad, "--fail-on-regression")
    assert (worse.code, worse.out.count("\n  broke  ")) == (3, 8 * len(fields))
    assert f"{8 * ('step' in fields)} traces flipped in step_accuracy" in worse.out
    assert "8 traces flipped in agent_accuracy" in worse.out
    assert "0.0078" in worse.out
    assert "0.0156" in worse.out
    assert "worse in agent_accuracy (all)" in worse.err
    assert cli("compare", good, bad).code == 0
    assert cli("compare", bad, bad, "--fail-on-regression").code == 0


def test_a_gain_in_one_subset_does_not_hide_a_loss_in_another(spec):
    comparison = compare_runs(plant(spec("old"), range(12)), plant(spec("new"), range(88, 100)))
    assert comparison.differences[0].difference == 0
    assert {d.subset for d in comparison.differences if d.regression} == {"hand_crafted"}
    assert comparison.regressed


@pytest.mark.parametrize(("how", "reason"), [("pending", "20 rows pending"), ("outage", "lost to an outage")])
def test_an_incomplete_run_neither_passes_nor_fails_the_gate(cli, spec, how, reason):
    whole, holed = plant(spec("whole")).path, plant(spec("holed"), **{how: range(20)}).path
    for pair in ((whole, holed), (holed, whole)):
        result = cli("compare", *pair, "--fail-on-regression", "--json")
        assert (result.code, result.json["regressed"], reason in result.err) == (1, False, True)
        assert not any(found["improvement"] for found in result.json["differences"])


def test_a_loss_of_coverage_fails_the_gate_and_a_failed_trace_is_not_called_wrong(cli, spec):
    wrong = plant(spec("wrong", limit=12), range(12)).path
    failed = plant(spec("failed", limit=12), failed=range(12)).path
    result = cli("compare", wrong, failed, "--fail-on-regression")
    assert (result.code, "worse in coverage" in result.err) == (3, True)
    assert "100.0% in the baseline and 0.0% in the candidate" in result.out
    assert cli("compare", failed, wrong, "--fail-on-regression").code == 0
    assert cli("compare", failed, failed, "--fail-on-regression").code == 1

    result = cli("compare", plant(spec("right", limit=12)).path, failed)
    assert ("12 (12 failed)" in result.out, "\n  broke  " in result.out) == (True, False)


@pytest.mark.parametrize(("failed", "code"), [(1, 0), (4, 3), (5, 3)])
def test_losing_most_verdicts_fails_the_gate_on_however_few_traces(cli, spec, failed, code):
    whole, holed = (
        plant(spec("whole", limit=6)).path,
        plant(spec("holed", limit=6), failed=range(failed)).path,
    )
    assert cli("compare", whole, holed, "--fail-on-regression").code == code


def test_a_pass_says_what_it_could_have_missed(cli, spec):
    same = plant(spec("same", limit=20)).path
    result = cli("compare", same, same, "--fail-on-regression", "--json")
    found = result.json["differences"][0]
    assert found["ci_low"] < -0.1 < 0.1 < found["ci_high"]
    assert (result.code, found["possible_drop"]) == (0, -found["ci_low"])
    assert f"could have missed a drop of up to {100 * found['possible_drop']:.1f} points" in result.err
    assert f"a true drop of {100 * found['detectable_drop']:.1f} points is caught" in result.err


def test_predictions_made_elsewhere_are_compared_on_the_runs_traces(cli, spec):
    run = plant(spec("run", limit=20), range(10))
    lines = [{"subset": r.subset, "trace_id": r.trace_id, "verdict": r.label} for r in run.all_labels()]
    Path("theirs.jsonl").write_text("\n".join(map(json.dumps, lines)))

    result = cli("compare", "theirs.jsonl", run.path, "--fail-on-regression", "--json")
    found = result.json["differences"][0]
    assert (result.code, found["n"], found["baseline"], found["candidate"]) == (3, 20, 1, 0.5)
    assert cli("compare", run.path, "theirs.jsonl", "--fail-on-regression").code == 0
    assert cli("compare", "theirs.jsonl", "theirs.jsonl").code == 2


def test_other_traces_or_labels_are_refused(spec, tmp_path):
    data = invented.write(tmp_path / "first")
    first = plant(spec("first", data=data))
    with pytest.raises(InputError, match=r"different data \(5 and 4 traces\)"):
        compare_runs(first, plant(spec("fewer", data=data, limit=4)))

    file = shutil.copytree(data, tmp_path / "second") / "Who&When/Hand-Crafted/1.json"
    file.write_text(json.dumps(json.loads(file.read_text()) | {"mistake_step": "1"}))
    with pytest.raises(InputError, match="different labels"):
        compare_runs(first, plant(spec("relabelled", data=tmp_path / "second")))


def test_a_nested_run_shares_the_data_and_cannot_leave_the_results(spec, tmp_path):
    data = invented.write(tmp_path / "invented")
    alone, nested = spec("r", data=data), spec("r", data=data, within=["a", "b"])
    assert plant(nested).path.as_posix() == "results/a/b/r"
    assert (nested.identity, nested.dataset) == (alone.identity, alone.dataset)
    assert nested.folder.trace("hand_crafted", "h2").steps
    for parent in ("..", "/tmp", "a/../..", "data", ""):
        with pytest.raises(InputError, match="within"):
            spec("r", data=data, within=[parent])
