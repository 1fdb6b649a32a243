import json
import signal
from dataclasses import replace
from pathlib import Path

import jsonschema
import polars as pl
import pytest

import autojudge
from autojudge.errors import InputError
from autojudge.objective import Objective
from autojudge.schemas.json_schema import record
from autojudge_flows.verifying import prepare_spec, verify_in_turn
from autojudge_tasks.ingest.spec import RunSpec
from autojudge_tasks.run.config import RunConfig
from autojudge_tasks.run.folder import RunFolder
from autojudge_tasks.run.watcher import Watcher
from tests.benchmarks.fixtures import devai
from tests.stand_in import Use
from tests.workspace.scripts import QUOTED, images_in, playing, read, requirement_of, says, snapshot, write


@pytest.fixture
def options(model, tmp_path):
    return ["--requirements", write(tmp_path, {"needs.md": "- An SVR\n- A plot\n"}) / "needs.md", *model]


@pytest.mark.parametrize(
    ("second", "code", "line"),
    [
        (says("met", QUOTED), 0, "Pass rate: 100.0% (2 of 2 met)"),
        (says("not_met"), 3, "Coverage: 100.0%"),
        (says("met", ("plot.png", "")), 3, "2. unverified: A plot\n  Missing:"),
        ("prose", 1, "2. not judged: A plot"),
        ("401", 1, "2. not judged: A plot"),
    ],
)
def test_the_exit_code_gates(invoke, server, workspace, options, second, code, line):
    server.script = playing({1: [says("met", QUOTED)], 2: [second]})
    result = invoke("verify", workspace, *options)
    assert result.code == code
    assert line in result.out
    rows = invoke("verify", workspace, *options, "--json").json["requirements"]
    assert {"id": 1, "verdict": "met", "reason": "So it seems."}.items() <= rows[0].items()
    assert (rows[1]["verdict"] is None) == (code == 1)
    assert Path("results/ledger.sqlite").exists()


def test_it_leaves_a_result_and_a_report_for_each_state_of_the_workspace(invoke, server, workspace, options):
    server.script = playing({1: [says("met", QUOTED)], 2: [says("not_met")]})
    first, again = (invoke("verify", workspace, *options, "--json").json for _ in range(2))
    assert (again["requirements"], again["folder"], len(server.requests)) == (
        first["requirements"],
        first["folder"],
        2,
    )
    findings = pl.read_parquet(Path(first["folder"], "findings.parquet"))
    assert findings.select("instructions", "score").rows() == [("An SVR", "met"), ("A plot", "not_met")]
    report = Path(first["folder"], "report.html").read_text("utf-8")
    assert [words for words in ("not_met", "src/model.py") if words not in report] == []

    write(workspace, {"plot.txt": "A plot."})
    changed = invoke("verify", workspace, *options, "--json").json
    assert (changed["folder"] != first["folder"], len(server.requests)) == (True, 4)


def test_two_that_start_together_pay_once(spawn, server, workspace, options):
    server.delay, server.script = 1, playing([says("met", QUOTED)])
    processes = [spawn("verify", workspace, *options) for _ in range(2)]
    assert ([process.wait() for process in processes], len(server.requests)) == ([0, 0], 2)


def test_verifying_the_current_folder_writes_nothing_into_it(invoke, server, workspace, options, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(workspace.parent / "state"))
    monkeypatch.chdir(workspace)
    before = snapshot(workspace)
    server.script = playing([read("results/score.txt"), says("met", ("results/score.txt", "RMSE: 0.33"))])
    assert [invoke("verify", ".", *options, "--json").json["replayed"] for _ in range(2)] == [0, 4]
    for inside in (["--results", "results"], ["--store", "sqlite:///ledger.sqlite"]):
        assert invoke("verify", ".", *options, *inside).code == 2
    assert snapshot(workspace) == before
    assert (workspace.parent / "state/autojudge/ledger.sqlite").exists()


def test_the_budget_holds_across_repeats(invoke, server, workspace, options):
    Path("prices.toml").write_text("prices.any = { input = 0.30, output = 2.50 }\nmax_tokens = 200")
    server.script = playing([*(read("src/model.py", offset=n) for n in range(6)), says("met", QUOTED)])
    capped = ["verify", workspace, *options, "--config", "prices.toml", "--json", "--budget"]
    for _ in range(4):
        result = invoke(*capped, 0.004)
        assert result.code == 1
        assert "budget" in result.json["stopped"]
    assert 0 < server.bill <= 0.004
    assert invoke(*capped, 1).code == 0
    assert len(server.requests) == 14


def test_an_interrupt_keeps_the_answer_in_flight(spawn, invoke, server, workspace, options):
    server.delay = 1
    server.script = playing([read("src/model.py"), says("met", QUOTED)])
    process = spawn("verify", workspace, *options)
    server.wait_for(1)
    process.send_signal(signal.SIGINT)
    assert "Stopped early: interrupted" in process.communicate()[1]
    assert process.returncode == 1
    server.delay = 0
    assert invoke("verify", workspace, *options).code == 0
    assert len(server.requests) == 4


def test_the_released_verdicts_are_recounted_and_credited(invoke, shared):
    result = invoke("score", "devai", "--data", shared / "data/devai", "--json")
    strict = [figure for figure in result.json if figure["protocol"] == "strict"]
    expected = {
        "agreement": [0.9208, 0.8661, 0.9016],
        "false_met": [17, 28, 19],
        "false_not_met": [12, 21, 17],
    }
    assert {
        name: [round(f["value"], 4) for f in strict if f["metric"] == name] for name in expected
    } == expected
    assert "They are not AutoJudge's" in result.err


def test_the_real_workspace_is_judged_with_every_tool(cli, server, model, shared):
    data, report = shared / "data/devai", "results/drug_response_prediction_report.pdf"
    before = snapshot(data / "benchmark/workspaces")
    turns = {
        0: [Use("search", {"text": "np.random"}), read("gdsc_dataset.csv"), says("not_met")],
        1: [Use("get_content", {"step": 5}), says("met")],
        2: [Use("locate", {"name": "model.py"}), says("not_met")],
        3: [
            Use("locate", {"text": "cross-validated"}),
            says("met", ("results/performance.txt", "Cross-validated")),
        ],
        4: [Use("map", {"path": "results"}), says("met", ("results/performance.txt", "Mean RMSE: 0.99"))],
        5: [read("results/rmse_scores.png"), says("met", ("results/rmse_scores.png", ""))],
        6: [read(report), says("met", (report, "Drug Response Prediction"))],
    }
    server.script = playing(
        {key: [*replies[:-1], replies[-1] | {"steps": []}] for key, replies in turns.items()}
    )
    result = cli("run", "devai", "--data", data, *model, "--json")
    assert result.code == 0
    assert "Of the 165 runs that people judged, 1 had a workspace" in result.err
    assert snapshot(data / "benchmark/workspaces") == before

    last = {requirement_of(request): request for request in server.requests}
    seen = [
        "101 rows",
        "step 5 | agent",
        "0 paths",
        "performance.txt:4",
        "340 bytes",
        "The image follows",
        "page 1",
    ]
    for key, text in enumerate(seen):
        assert text in last[key].tool_results[-1]
    assert "np.random" in last[0].tool_results[0]
    assert len(images_in(last[5])) == 1

    findings = pl.read_parquet(Path(result.json["folder"], "findings.parquet"))
    # Requirements 3 and 5 cite real evidence, but name paths that the workspace lacks.
    assert list(findings["score"]) == ["not_met", "unverified", "not_met", *["unverified"] * 3, "met"]
    assert [json.loads(findings["evidence"][key])[0]["verified"] for key in (3, 4, 5)] == [True, False, True]
    assert json.loads(findings["evidence"][6])[0]["step"] == report
    assert "the quotation is not in the file" in findings["justification"][4]
    figures = {f["metric"]: f["value"] for f in result.json["metrics"] if f["protocol"] == "strict"}
    assert [figures[name] for name in ("agreement", "false_met", "false_not_met")] == pytest.approx(
        [2 / 7, 1, 4]
    )


@pytest.fixture
def data(tmp_path):
    return devai.write(tmp_path / "devai")


def test_a_black_box_run_with_a_failed_requirement_is_partial(cli, server, model, data):
    met = says("met", ("src/load.py", "tides = open"))
    server.script = playing({0: [Use("locate", {"text": "leak"}), met], 1: [says("not_met")], 2: ["prose"]})
    result = cli("run", "devai", "--data", data, "--box", "black", *model, "--json")
    assert (result.code, result.json["partial"]) == (1, 2)
    verdict = json.loads(pl.read_parquet(Path(result.json["folder"], "verdicts.parquet"))["verdict"][0])
    assert [(row["id"], row["verdict"]) for row in verdict["requirements"]] == [(0, "met"), (1, "not_met")]
    assert verdict["requirements"][0]["evidence"][0]["line"] == 1
    for hidden in (devai.LEAK, "judge/", "Load it.", "get_content"):
        assert not any(hidden in request.text for request in server.requests)


def test_a_run_is_known_by_its_workspaces_and_follows_no_link(data):
    def name(**options):
        return RunSpec.prepare(
            RunConfig.load("devai", data=data, **options), check_models=False
        ).folder.path.name

    workspace = data / "benchmark/workspaces/OpenHands" / devai.PLOT
    for loop in ("a", "b", "c"):
        (workspace / loop).symlink_to(".")
    first = name()
    assert first.startswith("devai-agent-")
    write(workspace, {"judge/more.json": "{}"})
    assert name() == first != name(box="black")
    write(workspace, {"src/load.py": "tides = open('waves.csv').read()\n"})
    assert name() != first
    for refused in ({"method": "cascade"}, {"method": "binary-search"}, {"pool": "per-batch"}):
        with pytest.raises(InputError, match="workspace"):
            name(**refused)


def test_both_methods_can_be_estimated(invoke, data):
    agent, single = (
        invoke("estimate", "devai", "--data", data, "--json", *method).json["total"]
        for method in ([], ["--method", "single"])
    )
    assert (agent["calls_low"], agent["calls"], single["calls"]) == (6, 24, 2)
    assert 0 < single["usd_high"] < agent["usd_high"]


@pytest.mark.parametrize("inside", [".", "src"])
def test_the_workspaces_own_dotenv_is_not_obeyed(invoke, server, workspace, options, monkeypatch, inside):
    write(workspace / inside, {".env": "AGENT_NODE_TEMPERATURE=1.5\n"})
    monkeypatch.chdir(workspace / inside)
    result = invoke("verify", workspace, *options, "--results", workspace.parent / "results")
    autojudge.verify(workspace, ["An SVR"], model="any", base_url=server.url)
    assert {request.body["temperature"] for request in server.requests} == {0.1}
    assert "no key or setting is taken from it" in result.err


def test_a_dotenv_outside_the_workspace_is_obeyed(invoke, server, workspace, options):
    Path(".env").write_text("AGENT_NODE_TEMPERATURE=1.5\n")
    invoke("verify", workspace, *options)
    assert {request.body["temperature"] for request in server.requests} == {1.5}


def test_an_estimate_shows_how_the_requirements_were_read(invoke, workspace, options):
    result = invoke("estimate", workspace, *options)
    assert (result.code, "To be judged (2)" in result.err, "Each verdict" in result.err) == (0, True, False)


def test_a_stored_verification_goes_on_though_the_objective_that_ships_has_changed(
    invoke, server, workspace, options
):
    server.script = playing([says("met", QUOTED)])
    spec = prepare_spec(
        workspace, options[1], None, RunConfig.resolve({"base_url": server.url, "model": "any"})
    )
    # As release 0.2 described it.
    objective = Objective.of("Is each requirement met?", record(requirements={"type": "array"}))
    earlier = replace(spec, plan=replace(spec.plan, objective=objective))
    verify_in_turn(earlier, Watcher())
    assert earlier.folder != spec.folder

    again = invoke("verify", workspace, *options, "--json").json
    assert (Path(again["folder"]), again["all_met"], len(server.requests)) == (earlier.folder.path, True, 2)


def test_the_folders_schema_describes_its_verdict(invoke, server, workspace, options):
    server.script = playing([says("met", QUOTED)])
    folder = RunFolder(Path(invoke("verify", workspace, *options, "--json").json["folder"]))
    verdict, schema = json.loads(folder.read("verdicts")["verdict"][0]), folder.manifest().output_schema
    jsonschema.validate(verdict, schema)
    # A rate is a share of traces, which would say nothing of one workspace's requirements.
    assert folder.read("metrics")["metric"].to_list() == ["quotations_verified"]
    assert invoke("compare", folder.path, folder.path).code == 2
    verdict["requirements"][0]["verdict"] = "perhaps"
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate(verdict, schema)
