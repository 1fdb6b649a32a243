import json
import time
from datetime import UTC, datetime
from pathlib import Path

import psutil
import pytest

from tests.examples import TRACE, VERDICT, long_trace, write_traces
from tests.langfuse_io.receiver import Receiver
from tests.runs.helpers import config, statuses, table
from tests.stand_in import Use

OBJECTIVE = ["--objective", "failure-attribution"]


def test_one_trace_prints_its_verdict_with_evidence_and_no_terminal_escape(cli, server, model):
    Path("trace.json").write_text(json.dumps(TRACE.to_dict()))
    cited = {"cited_evidence": [{"step": 1, "quote": "is 41"}], "reason": "[red]Wrong\x1b[2J."}
    server.script = lambda request: VERDICT | cited if request.stage == "verdict" else None
    result = cli("judge", "trace.json", *OBJECTIVE, *model)
    assert result.code == 0
    for line in ("agent: Calculator", r"reason: [red]Wrong\x1b[2J.", 'step 1, verified: "is 41"'):
        assert line in result.out


def test_a_bad_file_in_a_folder_is_a_failed_row_and_our_own_files_are_not_traces(cli, server, model):
    write_traces(".", 2)
    Path("bad.json").write_text("{")
    Path("taxonomy.md").write_text("Did it work?")
    Path("schema.json").write_text('{"properties": {"worked": {"type": "boolean"}}}')
    Path("labels.jsonl").write_text(
        "\n".join(json.dumps({"trace_id": n, "worked": True}) for n in ("t0", "bad", "x"))
    )
    server.script = lambda request: {"worked": True}
    files = ["--taxonomy", "taxonomy.md", "--schema", "schema.json", "--labels", "labels.jsonl"]
    for _ in range(2):
        result = cli("judge", ".", *files, *model, "--method", "single", "--name", "r", "--json")
        assert (result.code, statuses(), len(server.requests)) == (1, {"ok": 2, "failed": 1}, 2)
    assert [(f["value"], f["n"]) for f in result.json["metrics"] if f["metric"] == "worked_accuracy"] == [
        (0.5, 2)
    ]
    assert "bad.json: not valid JSON" in result.err
    assert "1 label names no trace and is left out" in result.err


def test_every_sample_of_a_real_format_is_judged(cli, model, shared):
    result = cli(
        "judge",
        shared / "data/traces",
        "--objective",
        "error-finding",
        *model,
        "--method",
        "single",
        "--json",
    )
    assert (result.code, result.json["failed"]) == (0, 0), result.err
    assert result.json["ok"] >= 14


def test_odd_characters_pass_through_a_whole_run(cli, server, store_url):
    odd = "\0 \ud83d \x1b[31m \ufeff {x}"
    trace = {"id": odd, "task": odd, "steps": [{"id": odd, "speaker": odd, "text": odd}]}
    Path("traces").mkdir()
    Path("traces/odd.json").write_text("\ufeff" + json.dumps(trace))
    assert cli("run", config(server, store=store_url, context="summary", max_judges=1)).code == 0
    assert json.loads(table("verdicts")["verdict"][0])["agent"] == odd.replace("\ud83d", "\\ud83d")


def test_a_ten_megabyte_trace_is_judged_in_a_small_window(spawn, server, store_url):
    trace = long_trace(5000, 1900).to_dict()
    trace["steps"][77]["text"] = "A very long step. " * 60_000
    Path("traces").mkdir()
    Path("traces/long.json").write_text(json.dumps(trace))
    assert Path("traces/long.json").stat().st_size > 10**7
    server.window = 32_000
    server.script = lambda r: (
        Use("get_content", {"step": 2}) if "search" in r.tools and not r.tool_results else None
    )

    process = spawn("run", config(server, store=store_url, context_window=32_000, max_judges=2))
    # Sampled, as the system's own peak for a child starts from that of its parent.
    watched, peak = psutil.Process(process.pid), 0
    while process.poll() is None:
        peak = max(peak, watched.memory_info().rss)
        time.sleep(0.02)

    assert table("verdicts").select("status", "context").rows() == [("ok", "summary")]
    assert 10**7 < peak < 10**9
    assert not any(request.fault for request in server.requests)
    assert f"]\n{trace['steps'][2]['text']}\nEND" in server.of_stage("judge")[-1].tool_results[0]


def test_traces_come_from_langfuse_and_verdicts_go_back(cli, server, model, monkeypatch):
    with Receiver() as langfuse:
        for name, value in langfuse.env.items():
            monkeypatch.setenv(name, value)
        source = "ab" * 16
        langfuse.add_chat(source, datetime(2020, 1, 1, tzinfo=UTC))
        result = cli(
            "judge", "--langfuse", "--objective", "task-success", *model, "--max-judges", 2, "--json"
        )
        assert (result.code, result.json["ok"]) == (0, 1)
        assert langfuse.cost == pytest.approx(server.bill)
        assert (source, "autojudge.success") in {
            (score["traceId"], score["name"]) for score in langfuse.scores
        }


def test_a_langfuse_outage_is_only_a_warning(cli, server, monkeypatch):
    with Receiver() as gone:
        for name, value in gone.env.items():
            monkeypatch.setenv(name, value)
    result = cli("run", config(server, benchmark="sample", method="single"))
    assert (result.code, statuses()) == (0, {"ok": 6})
    assert "Langfuse" in result.err
