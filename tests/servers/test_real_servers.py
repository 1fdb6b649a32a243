"""The model's verdicts are noise. These show only that real servers take our requests."""

import json
import shutil
from pathlib import Path

import pytest

import autojudge
from autojudge.store import Store
from tests.runs.helpers import statuses, table
from tests.servers.conftest import WINDOW

SMALL = ["--model", "tiny", "--concurrency", 1, "--timeout", 1200, "--max-tokens", 400, "--name", "r"]


def only(who_and_when, *names):
    """Return a copy of Who&When that holds just these traces."""
    for name in names:
        Path("data", name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(next(who_and_when.rglob(name)), Path("data", name))
    return "data"


@pytest.fixture
def long_trace(who_and_when):
    """Return a copy of Who&When with only the trace that is nearest 12,000 tokens."""

    def distance(file):
        return abs(sum(len(step["content"]) for step in json.loads(file.read_bytes())["history"]) - 46_000)

    return only(who_and_when, "/".join(min(who_and_when.rglob("*/*.json"), key=distance).parts[-2:]))


def test_ollama_tells_its_window_and_a_trace_that_does_not_fit_is_too_long(cli, ollama, long_trace):
    cli("run", "who_and_when", "--data", long_trace, "--base-url", ollama, *SMALL, "--context", "full")
    [(cause, error)] = table("verdicts").select("cause", "error").rows()
    assert (cause, f"in {WINDOW:,}" in error, len(table("calls"))) == ("too_long", True, 0)


def test_ollama_judges_a_trace(ollama):
    trace = autojudge.Trace("Add 2 and 2.", [autojudge.Step(0, "Adder", "It is 5.")])
    schema = {"properties": {"right": {"type": "boolean"}}}
    settings = {"model": "tiny", "base_url": ollama, "method": "single", "max_tokens": 150}
    assert autojudge.judge(trace, "Is it right?", schema, **settings)["right"] in (True, False)


@pytest.mark.slow
@pytest.mark.parametrize("server_name", ["ollama", "llama_cpp"])
def test_the_main_job_runs(request, cli, invoke, who_and_when, server_name):
    url = request.getfixturevalue(server_name)
    [report] = invoke("check", "--base-url", url, *SMALL[:-2], "--json").json["models"]
    assert (report["error"], report["window"], report["output_mode"]) == (None, WINDOW, "json_schema")
    data = only(who_and_when, "Algorithm-Generated/93.json", "Algorithm-Generated/38.json")
    result = cli("run", "who_and_when", "--data", data, "--base-url", url, *SMALL, "--max-judges", 1)
    assert (result.code, statuses()) == (0, {"ok": 2}), result.err


@pytest.mark.slow
def test_ollama_gives_a_verdict_from_all_of_a_trace_three_times_its_window(cli, ollama, long_trace):
    result = cli("run", "who_and_when", "--data", long_trace, "--base-url", ollama, *SMALL, "--max-judges", 1)
    calls = table("calls")
    assert (statuses(), table("verdicts")["context"][0]) == ({"ok": 1}, "summary"), result.err
    assert calls.filter(stage="summary")["input_tokens"].sum() > 10_000
    assert (calls["fault"].null_count(), calls["input_tokens"].max() < WINDOW) == (len(calls), True)


@pytest.mark.slow
def test_a_prompt_that_ollama_cut_is_noticed(ollama):
    # Digits take a token each, so this passes for 2,200 tokens and has over 6,000.
    trace = autojudge.Trace("Count.", [autojudge.Step(0, "Counter", "1234567890" * 600)])
    settings = {"model": "tiny", "base_url": ollama, "method": "single", "max_tokens": 20, "timeout": 1200}
    with pytest.raises(autojudge.TraceFailed, match="the server cut it"):
        autojudge.judge(trace, objective="task-success", context="full", store="ledger.sqlite", **settings)
    with Store("ledger.sqlite") as store:
        assert len(list(store.ledger.entries())) == 1
