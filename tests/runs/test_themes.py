import json
import re
from pathlib import Path

import polars as pl
import pytest

from autojudge.errors import InputError
from autojudge.objective import Objective
from autojudge.schemas.output import OutputSchema
from autojudge_flows.themes import sorting
from autojudge_flows.themes.failures import failure_test
from autojudge_tasks.report.themes import read_themes
from autojudge_tasks.run.folder import RunFolder
from tests.runs.helpers import config, table
from tests.stand_in import Text

KINDS = {"loop": 25, "invented": 12, "timeout": 3, "odd": 1, "fine": 9}


def write_kinds(kinds):
    records = [
        {"id": f"{kind}{n}", "task": f"Job {n}.", "steps": [{"speaker": "A", "text": f"It’s <{kind}> here."}]}
        for kind, count in kinds.items()
        for n in range(count)
    ]
    Path("t.jsonl").write_text("\n".join(map(json.dumps, records)))


def script(request):
    """Judge by the planted word. Name the two commonest kinds of a sample, if they recur."""
    kinds = re.findall(r'Verdict: {"reason": "(\w+)"', request.prompt)
    if "themes" in request.schema["properties"]:
        common = sorted({k for k in kinds if kinds.count(k) > 1}, key=lambda k: -kinds.count(k))[:2]
        return {"themes": [{"name": kind.title(), "description": f"It is {kind}."} for kind in common]}
    if first := request.schema["properties"].get("failure_1"):
        names = [kind.title() if kind.title() in first["enum"] else "Other" for kind in kinds]
        return {f"failure_{n}": name for n, name in enumerate(names, start=1)}
    kind = re.search(r"It’s <(\w+)>", request.prompt)[1]
    quotes = ["made up words"] + [f"It's <{kind}> here"] * (kind != "invented")
    cited = [{"step": 0, "quote": quote} for quote in quotes]
    return {"cited_evidence": cited, "reason": kind, "success": kind == "fine"}


@pytest.fixture
def judge(cli, server):
    def judge(kinds=KINDS):
        write_kinds(kinds)
        server.script = script
        assert (
            cli("run", config(server, traces="t.jsonl", objective="task-success", method="single")).code == 0
        )
        server.requests.clear()

    return judge


def test_planted_kinds_come_back_with_their_counts_and_exact_quotations(cli, server, judge):
    judge()
    bill = RunFolder(Path("results/r")).manifest().summary.paid_usd
    result = cli("themes", "results/r")
    rows = table("themes")
    assert (result.code, rows["trace_id"].n_unique()) == (0, 41)
    assert dict(rows["theme"].value_counts().rows()) == {"Loop": 25, "Invented": 12, "Timeout": 3, "Other": 1}
    assert result.out.startswith("Loop: 25 traces (61.0%)\n  It is loop.\n")
    assert set(rows.filter(theme="Loop").select("step", "quote").rows()) == {("0", "It’s <loop> here")}
    assert rows.filter(theme="Invented")["quote"].null_count() == 12
    assert not any("fine" in request.prompt for request in server.requests)

    asked = len(server.requests)
    again = cli("themes", "results/r", "--json").json
    assert (len(server.requests), again["replayed"], again["themes"][2]["count"]) == (asked, asked, 3)
    assert again["cost_usd"] == pytest.approx(server.bill)

    assert not read_themes(RunFolder(Path("results/r"))).outdated
    judge(KINDS)
    assert RunFolder(Path("results/r")).manifest().summary.paid_usd == bill
    judge(KINDS | {"loop": 26})
    assert read_themes(RunFolder(Path("results/r"))).outdated


def test_a_budget_stops_it_without_partial_counts_and_it_goes_on(cli, server, judge, monkeypatch):
    judge()
    monkeypatch.setattr(sorting, "BATCH", 2)
    stopped = cli("themes", "results/r", "--budget", 0.004, "--max-tokens", 500)
    assert (stopped.code, "budget of $0.004" in stopped.err) == (1, True)
    assert len(server.requests) > 1
    assert server.bill <= 0.004
    assert not Path("results/r/themes.parquet").exists()
    assert cli("themes", "results/r", "--budget", 1, "--max-tokens", 500).code == 0
    assert len({request.text for request in server.requests}) == len(server.requests)


def test_any_answer_within_the_schema_assigns_every_failure_once(cli, server):
    assert cli("run", config(server, benchmark="sample", method="single", repeats=2)).code == 0
    assert cli("themes", "results/r", "--context-window", 4096).code == 0
    assert sorted(table("themes")["trace_id"]) == sorted(table("labels")["trace_id"])


def test_a_report_that_the_model_cannot_sort_costs_no_other_its_theme(cli, server, judge):
    judge({"loop": 3, "odd": 1})
    spoilt = lambda request: "odd" in request.prompt and "failure_1" in request.schema["properties"]  # noqa: E731
    server.script = lambda request: Text("No.") if spoilt(request) else script(request)
    assert cli("themes", "results/r").code == 1
    assert table("themes").filter(pl.col("theme") != "Loop").select("trace_id", "theme").rows() == [
        ("odd0", "Not assigned")
    ]


def test_a_run_without_failures_asks_nothing(cli, server, judge):
    judge({"fine": 2})
    result = cli("themes", "results/r")
    assert (result.code, server.requests, len(table("themes"))) == (0, [], 0)


def test_what_counts_as_a_failure():
    finding = failure_test(Objective.named("error-finding").schema, [])
    assert [finding({"errors": errors}) for errors in ([], [{"step": 0}])] == [False, True]
    assert failure_test(Objective.named("failure-attribution").schema, [])({"agent": None, "step": 0})
    graded = OutputSchema.of({"type": "object", "properties": {"grade": {"enum": ["a", "b", "c"]}}})
    with pytest.raises(InputError, match="--good, from grade=a, grade=b, grade=c"):
        failure_test(graded, [])
    assert [failure_test(graded, ["grade=a", "grade=b"])({"grade": g}) for g in "abc"] == [False, False, True]


def test_a_run_without_a_verdict_is_not_one_without_failures(cli, server):
    write_kinds({"loop": 1})
    server.script = lambda request: Text("No.")
    cli("run", config(server, traces="t.jsonl", objective="task-success", method="single"))
    result = cli("themes", "results/r")
    assert (result.code, "1 row without a verdict" in result.out) == (1, True)
