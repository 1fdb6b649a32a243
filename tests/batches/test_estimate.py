"""An estimate takes what the other commands take, and brackets their bill."""

from pathlib import Path

import pytest

from tests.batch_apis import OpenAI
from tests.examples import OWN_METHOD, write_traces
from tests.runs.helpers import config


def assert_bracketed(estimate, server):
    total = estimate.json["total"]
    assert total["calls_low"] <= len(server.requests) <= total["calls"]
    assert 0 < total["usd_low"] <= server.bill <= total["usd_high"] < estimate.json["budget_needed"]


@pytest.mark.parametrize(
    "settings",
    [
        *({"method": m} for m in ("pool", "single", "cascade", "challenge", "binary-search", "twice:Twice")),
        {"method": "step-by-step"},
        {"pool": "per-batch", "graph": "parallel"},
        {"context": "summary", "method": "single"},
        {"batch": True, "max_judges": 2},
    ],
    ids=lambda settings: "-".join(map(str, settings.values())),
)
def test_the_estimate_brackets_the_bill(cli, server, settings, monkeypatch):
    Path("twice.py").write_text(OWN_METHOD)
    monkeypatch.syspath_prepend(Path.cwd())
    write_traces("traces", 2, characters=2000)
    OpenAI(server)
    if settings.get("method") == "step-by-step":  # The dearest search ends at the last step.
        server.script = lambda r: (
            r.example() | {"decisive": "<2>" in r.prompt} if r.stage == "search" else None
        )
    file = config(server, **settings)
    estimate = cli("estimate", file, "--json")
    assert cli("run", file).code == 0
    assert_bracketed(estimate, server)


def test_it_takes_paths_and_labels_as_judge_does_and_leaves_out_what_is_paid(cli, server, route):
    write_traces("traces", 2)
    Path("labels.csv").write_text("trace_id,step\nt0,1\n")
    given = [
        "traces/t0.json",
        "traces/t1.json",
        "--labels",
        "labels.csv",
        "--objective",
        "failure-attribution",
    ]
    given += ["--model", "google/gemini-3.5-flash-lite", "--method", "single"]
    estimate = cli("estimate", *given, "--json")
    assert cli("judge", *given).code == 0
    assert_bracketed(estimate, server)
    after = cli("estimate", "traces", *given[4:], "--json").json
    assert (after["total"]["calls"], after["calls_in_ledger"]) == (0, 2)


def test_it_takes_a_workspace_as_verify_does(cli, server, route):
    Path("project").mkdir()
    Path("project/a.py").write_text("a = 1")
    Path("needs.md").write_text("- It sets a.\n- It sets b.\n")
    given = ["project", "--requirements", "needs.md", "--model", "google/gemini-3.5-flash-lite"]
    estimate = cli("estimate", *given, "--json")
    cli("verify", *given)
    assert_bracketed(estimate, server)


def test_after_a_trial_run_a_firing_is_not_priced_at_nothing(cli, server):
    write_traces("traces", 2)
    file = config(server, method="single", name=None)
    before = cli("estimate", file, "--json").json["total"]
    assert cli("run", file).code == 0
    assert cli("estimate", file, "--json").json["afresh"] == before
    assert "Asked afresh" in cli("estimate", file).out
    assert (
        cli("estimate", config(server, method="single", name=None, monthly_budget=5), "--json").json["total"]
        == before
    )


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ([], "give a benchmark"),
        (["nowhere"], "neither a benchmark"),
        (["sample", "--no-wait"], "needs --batch"),
    ],
)
def test_bad_input_gets_one_line(cli, arguments, words):
    result = cli("estimate", *arguments)
    assert result.code == 2
    assert words in result.err
