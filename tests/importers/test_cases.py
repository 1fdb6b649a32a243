"""Each file in cases/ is small and invented, and expected.json says what judges must be shown of it."""

import json
from pathlib import Path

import pytest

from autojudge.evidence import check_evidence
from autojudge.importers import Unreadable, as_trace, read_traces
from tests.docs import manual
from tests.importers.builders import CASES, shown

EXPECTED = json.loads((CASES / "expected.json").read_text("utf-8"))


@pytest.mark.parametrize("name", EXPECTED)
def test_a_case_is_read_as_expected(name):
    expected, read = EXPECTED[name], list(read_traces([CASES / name]))
    if expected.get("traces") == 0:
        [failed] = read
        assert "6 lines, of which the first is an object with the keys sensor, at, celsius" in failed.error
        return
    assert [one for one in read if isinstance(one, Unreadable)] == []
    assert len(read) == expected.get("traces", 1)
    if "task" in expected:
        assert expected["task"] in read[0].trace.task
        assert bool(expected["task"]) == bool(read[0].trace.task)
    text = shown(read[0].trace)
    assert {one: text.count(one) for one in expected["shown_once"]} == dict.fromkeys(
        expected["shown_once"], 1
    )
    assert sorted(expected["shown_once"], key=text.index) == expected["shown_once"]
    assert [word for word in expected.get("not_shown", []) for one in read if word in shown(one.trace)] == []


@pytest.mark.parametrize(
    ("name", "step", "quote", "verified"),
    [
        ("escaped-arguments.json", 1, "Café Nørd 🌊", True),
        ("escaped-arguments.json", 1, "Open daily\nAsk for the", True),
        ("escaped-arguments.json", 1, r"Open daily\nAsk for the", True),
        ("escaped-arguments.json", 1, 'Ask for the "harbour" menu', True),
        ("escaped-arguments.json", 1, r"C:\signs\new.txt", True),
        ("escaped-arguments.json", 3, 'cd signs\necho "printed" >> log', True),
        ("escaped-arguments.json", 1, "Open nightly", False),
        ("escaped-tool-result.json", 2, "明天小雨", True),
    ],
)
def test_a_true_quotation_is_verified_however_the_source_escaped_it(name, step, quote, verified):
    [evidence] = check_evidence([{"step": step, "quote": quote}], as_trace(CASES / name))
    assert evidence.verified is verified


START = "2026-03-02T09:00:0"


@pytest.mark.parametrize(
    ("name", "format_", "metadata"),
    [
        ("claude-code-session.jsonl", "Claude Code", {"version": "2.1.40", "model": "claude-sonnet-4-5"}),
        ("codex-rollout.jsonl", "Codex", {"version": "0.125.0", "model": "gpt-5.5", "branch": "main"}),
        (
            "gemini-cli-session.json",
            "Gemini CLI",
            {"model": "gemini-2.5-pro", "start_time": f"{START}0+00:00"},
        ),
        ("openhands-events.json", "OpenHands", {"version": "0.52.0"}),
        ("swe-agent.traj", "SWE-agent", {"version": "1.1.0"}),
        ("langsmith-runs.jsonl", "LangSmith", {"session": "chat-3", "release": "v4", "tags": "lakes"}),
        ("mlflow-trace.json", "MLflow", {"session": "chat-5", "release": "1.4"}),
        ("openai-agents-spans.jsonl", "OpenAI Agents SDK", {"session": "chat-9", "release": "3.0"}),
        ("langfuse-generation-root.json", "Langfuse", {"release": "2.3.1", "environment": "production"}),
        ("bedrock-converse.json", "Bedrock Converse", {"release": "0.9", "model": "example.model-v1"}),
        ("tau2-results.json", "tau2", {"environment": "telecom", "task": "7", "trial": 0}),
        ("autogen-task-result.json", "AutoGen", {"start_time": f"{START}1+00:00"}),
        ("smolagents-run-result.json", "smolagents", {"start_time": f"{START}0+00:00"}),
    ],
)
def test_each_reader_names_its_format_and_fills_the_metadata(name, format_, metadata):
    imported = next(read_traces([CASES / name]))
    assert (imported.format, {key: imported.metadata.get(key) for key in metadata}) == (format_, metadata)


def test_a_folder_holds_what_its_files_do():
    each = [one for path in CASES.iterdir() for one in read_traces([path])]
    assert len(list(read_traces([CASES]))) == len(each)


def test_show_prints_what_judges_see_with_the_format_steps_and_tokens(invoke):
    path = CASES / "claude-code-session.jsonl"
    result = invoke("show", path)
    assert result.code == 0
    assert ": Claude Code, 13 steps, about " in result.out
    assert shown(as_trace(path)) in result.out
    [document] = json.loads(
        invoke("show", CASES / "session-of-two-traces.jsonl", "--group-by", "session", "--json").out
    )
    assert (document["id"], document["format"], document["steps"]) == ("chat-1", "Langfuse", 4)


def test_show_reports_bad_files_and_prints_no_terminal_escapes(invoke):
    Path("a.json").write_text(json.dumps([{"role": "user", "content": "\x1b[2Jhello"}]))
    result = invoke("show", "a.json", CASES / "unknown-lines.jsonl")
    assert (result.code, "\x1b" in result.out, "hello" in result.out) == (1, False, True)
    assert "not a trace in a known format" in result.err
    assert invoke("show", CASES / "unknown-lines.jsonl").code == 2


def test_the_manual_shows_what_show_prints(invoke):
    page = manual.ROOT / "docs" / "trace-formats.md"
    manual.write_files(page, Path())
    _, command, printed, *_ = manual.blocks(page)
    assert invoke(*command.commands[0]).out.strip() == printed.text.strip()
