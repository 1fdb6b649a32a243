"""`compare` of two releases of an agent, without labels."""

import json
from pathlib import Path

import pytest


@pytest.fixture
def release(cli, server, model):
    """Judges a release whose first `good` traces of `count` succeeded, and returns its folder."""
    server.script = lambda request: {"reason": "", "success": "It worked." in request.prompt}

    def release(name, good, count=60, *options, tasks=None, objective=("--objective", "task-success")):
        traces = [
            {
                "id": f"{name}-{n}",
                "task": f"Task {tasks or name}-{n}.",
                "steps": [{"speaker": "agent", "text": "It worked." if n < good else "It broke."}],
            }
            for n in range(count)
        ]
        Path(f"{name}.jsonl").write_text("\n".join(map(json.dumps, traces)))
        result = cli(
            "judge", f"{name}.jsonl", *objective, "--method", "single", "--name", name, *model, *options
        )
        assert result.code in (0, 1), result.err
        return f"results/{name}"

    return release


def test_the_gate_fails_from_90_to_50_percent_and_passes_the_other_way(cli, release):
    old, new = release("old", 54), release("new", 30)
    worse = cli("compare", old, new, "--fail-on-regression", "--json")
    found = worse.json["differences"][0]
    assert (worse.code, worse.json["by"], worse.json["paired"]) == (3, "rates", False)
    assert (found["metric"], found["baseline"], found["candidate"]) == ("success=true", 0.9, 0.5)
    assert cli("compare", new, old, "--fail-on-regression").code == 0
    assert cli("compare", new, old, "--fail-on-regression", "--good", "success=false").code == 3
    assert "could have missed a drop" in cli("compare", old, old, "--fail-on-regression").out
    assert "there is no rate" in cli("compare", old, new, "--good", "sucess=true").err


def test_traces_of_the_same_tasks_are_paired(cli, release):
    old, new = release("old", 14, 20, tasks="same"), release("new", 7, 20, tasks="same")
    result = cli("compare", old, new, "--fail-on-regression", "--json")
    assert (result.code, result.json["paired"], result.json["differences"][0]["p_value"]) == (
        3,
        True,
        2 / 2**7,
    )


def test_the_agent_is_not_blamed_when_the_judge_differs(cli, release):
    old, new = release("old", 8, 8), release("new", 0, 8, "--temperature", 1)
    result = cli("compare", old, new, "--fail-on-regression")
    assert (result.code, "judges differ in temperature" in result.err) == (2, True)


def test_with_an_own_schema_the_gate_needs_good_from_the_command_or_a_run(cli, release):
    Path("taxonomy.md").write_text("Did it work?")
    Path("schema.json").write_text('{"reason": "why", "success": true}')
    own = {"objective": ("--taxonomy", "taxonomy.md", "--schema", "schema.json")}
    old, new = release("old", 8, 8, **own), release("new", 0, 8, **own)
    refused = cli("compare", old, new, "--fail-on-regression")
    assert (refused.code, "--good success=true" in refused.err) == (2, True)
    assert "changed" in cli("compare", old, new).out
    assert (
        cli(
            "compare", old, release("new", 0, 8, "--good", "success=true", **own), "--fail-on-regression"
        ).code
        == 3
    )


def test_under_error_finding_more_errors_are_worse(cli, release, server):
    def script(request):
        error = {"description": "", "step": 0, "agent": "agent", "category": "tool_use", "impact": "low"}
        return {"errors": [error] * ("It broke." in request.prompt)}

    server.script, objective = script, ("--objective", "error-finding")
    old, new = release("old", 8, 8, objective=objective), release("new", 0, 8, objective=objective)
    worse = cli("compare", old, new, "--fail-on-regression")
    assert (worse.code, "errors.category=tool_use" in worse.err) == (3, True)
    assert cli("compare", new, old, "--fail-on-regression").code == 0


def test_a_release_that_could_not_be_judged_does_not_pass(cli, release, server):
    old = release("old", 2, 4)
    server.script = lambda request: "prose"
    new = release("new", 4, 4)
    assert cli("compare", old, new, "--fail-on-regression").code == 3
    assert cli("compare", new, old, "--fail-on-regression").code == 1


@pytest.mark.parametrize("task", ["Refund order {}.", "Help the customer."])
def test_a_folder_that_gains_24_failures_fails_the_gate(cli, server, model, task):
    server.script = lambda request: {"reason": "", "success": "It worked" in request.prompt}
    Path("traces").mkdir()
    for name, numbers in {"old": range(100), "new": range(100, 124)}.items():
        steps = {
            n: [{"speaker": "agent", "text": f"It {'worked' if n < 90 else 'broke'}: {n}."}] for n in numbers
        }
        lines = [json.dumps({"id": str(n), "task": task.format(n), "steps": steps[n]}) for n in numbers]
        Path(f"traces/{name}.jsonl").write_text("\n".join(lines))
        cli("judge", "traces", "--objective", "task-success", "--method", "single", "--name", name, *model)

    result = cli("compare", "results/old", "results/new", "--fail-on-regression", "--json")
    found, counted = result.json["differences"][0], "0 of 100 in the baseline and 24 of 124 in the candidate"
    assert (result.code, found["baseline"], found["candidate"], found["n"]) == (3, 0.9, 90 / 124, 124)
    assert (result.json["baseline_unpaired"], result.json["candidate_unpaired"]) == (0, 24)
    assert counted in result.json["notes"][0]
    shown = cli("compare", "results/old", "results/new").out
    assert counted in shown
    assert "The candidate is worse in success=true (all)." in shown
