"""Read what `codex exec --json` prints. The prompt is not in it."""

from functools import partial
from pathlib import Path
from typing import Any

from autojudge.importers.formats.coding_agents.sessions import ADVICE, NO_PROMPT, split_sessions
from autojudge.importers.found import Found
from autojudge.importers.messages import Message, Part, output_text, read_reasoning, said
from autojudge.importers.metadata import read_metadata
from autojudge.importers.transcript import Transcript
from autojudge.importers.values import Json, as_text, first, mapping, word
from autojudge.trace import StepId, Trace

BOOKKEEPING = {"thread.started", "turn.started", "turn.completed"}
_TOOLS = {"command_execution", "mcp_tool_call", "file_change", "web_search", "todo_list", "collab_tool_call"}
_OUTCOME = {"id", "type", "status", "aggregated_output", "exit_code", "result", "error", "agents_states"}


def is_line(line: Json) -> bool:
    """Return whether a line is one that `codex exec --json` prints."""
    kind = word(line, "type")
    return kind == "thread.started" or (kind == "item.completed" and isinstance(line.get("item"), dict))


def find_sessions(lines: list[Any], path: Path | None) -> list[Found]:
    """Return each thread in the lines."""
    threads = split_sessions(lines, lambda line: word(line, "thread_id"))
    return [
        Found(thread, partial(_read, own), read_metadata(session=thread), notices=[NO_PROMPT])
        for thread, own in threads.items()
    ]


def _read(lines: list[Any]) -> Trace:
    # An item comes up to three times, and its last state counts. Ids start again in a resumed run.
    events: dict[tuple[int, StepId], Any] = {}
    run, error = 0, ""
    for position, line in enumerate(lines):
        kind = word(mapping(line), "type")
        run += kind == "thread.started"
        if kind.startswith("item.") and isinstance(line.get("item"), dict):
            events[run, word(line["item"], "id") or position] = line["item"]
        elif kind in ("error", "turn.failed"):
            previous, error = error, word(mapping(line.get("error")) or line, "message") or kind
            if kind == "error" or error != previous:
                events[run, position] = {"type": "error", "message": error}
        elif kind not in BOOKKEEPING:
            events[run, position] = line
    transcript = Transcript()
    for (_, step_id), item in events.items():
        match word(mapping(item), "type"):
            case "agent_message":
                transcript.add(step_id, said("assistant", item.get("text")))
            case "reasoning":
                transcript.add(step_id, Message("assistant", read_reasoning(item.get("text"))))
            case "error":
                transcript.add(step_id, said("system", item.get("message"), note="error"))
            case kind if kind in _TOOLS:
                transcript.add(step_id, _tool_use(item))
            case _:
                transcript.add_raw(step_id, item)
    return transcript.trace(ADVICE)


def _tool_use(item: Json) -> Message:
    name = ".".join(filter(None, (word(item, "server"), word(item, "tool")))) or item["type"]
    given = {key: value for key, value in item.items() if key not in _OUTCOME | {"server", "tool"}}
    arguments = first(given, "command", "arguments") if len(given) == 1 else None
    status, result = word(item, "status"), mapping(item.get("result"))
    outcome = [
        as_text(first(item, "aggregated_output", "agents_states")),
        output_text(result.get("content") or result.get("structured_content")),
        word(mapping(item.get("error")), "message"),
        f"[exit code {item['exit_code']}]" if item.get("exit_code") else "",
        {"in_progress": "[never finished]", "declined": "[declined]"}.get(status, ""),
    ]
    text = "\n".join(filter(None, outcome))
    parts = [Part("call", as_text(given if arguments is None else arguments), name)]
    if text or status:
        parts.append(Part("result", text or f"[{status}]", name, failed=status in ("failed", "declined")))
    return Message("assistant", parts)
