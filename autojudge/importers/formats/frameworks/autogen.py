"""Read AutoGen AgentChat: a `TaskResult`, a list of messages, or a team's saved state."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

from autojudge.importers.formats.chat import ADVICE, record_id
from autojudge.importers.found import Found
from autojudge.importers.messages import (
    Message,
    Part,
    read_call,
    read_parts,
    read_reasoning,
    read_result,
    said,
    tool_result,
)
from autojudge.importers.metadata import read_metadata
from autojudge.importers.transcript import Transcript, task_from
from autojudge.importers.values import Json, as_text, listed, mapping, records, word
from autojudge.trace import Trace

BOOKKEEPING = {"ModelClientStreamingChunkEvent", "SelectSpeakerEvent", "UserInputRequestedEvent"}
_SPEECH = {"TextMessage", "StopMessage", "HandoffMessage", "StructuredMessage", "MultiModalMessage"}
_SPEECH |= {"CodeGenerationEvent", "UserMessage", "AssistantMessage", "SystemMessage"}
_TOOL_USE = {"ToolCallRequestEvent", "ToolCallExecutionEvent", "FunctionExecutionResultMessage"}


def _kind(record: Json) -> str:
    return word(record, "type").partition("[")[0]  # A structured message names its class in brackets.


def is_message(record: Json) -> bool:
    """Return whether a record is a message of AgentChat."""
    return "source" in record and "role" not in record and _kind(record) in _SPEECH | _TOOL_USE


def _messages(record: Json) -> list[Any]:
    """Return the messages of a result or a state. Each agent's own context only repeats its team's thread."""
    holders = [record, mapping(record.get("llm_context")), *mapping(record.get("agent_states")).values()]
    lists = (listed(holder.get(key)) for holder in records(holders) for key in ("messages", "message_thread"))
    return next((items for items in lists if any(map(is_message, records(items)))), [])


def is_result(record: Json) -> bool:
    """Return whether a record holds a list of AgentChat messages."""
    return bool(_messages(record))


def find_traces(record: Json, path: Path | None) -> list[Found]:
    """Return the trace in a result or a state."""
    started = records(_messages(record))[0].get("created_at")
    metadata = read_metadata(own=record.get("metadata"), start_time=started)
    return [Found(record_id(record), partial(_read, record), metadata)]


def _read(record: Json) -> Trace:
    transcript, task = Transcript(), ""
    results: list[str] = []
    for position, item in enumerate(_messages(record)):
        step_id = word(mapping(item), "id") or position
        if _kind(mapping(item)) in BOOKKEEPING:
            continue
        if (message := _message(mapping(item), results)) is None:
            transcript.add_raw(step_id, item)
            continue
        results = [part.text for part in message.parts if part.kind == "result"]
        if message.role != "system":
            task = task or task_from(message.text, step_id)
        transcript.add(step_id, message)
    if record.get("stop_reason") and transcript.steps:
        transcript.add_ending(record["stop_reason"])
    return transcript.trace(ADVICE, task)


def _message(item: Json, results: list[str]) -> Message | None:
    """Return the message, or None if its kind is unknown. `results` are those of the message before it."""
    kind, source, content = _kind(item), word(item, "source"), item.get("content")
    role = "system" if kind == "SystemMessage" else "user" if source == "user" else "assistant"
    if kind in _SPEECH | _TOOL_USE:
        note = f"to {word(item, 'target')}" if word(item, "target") else ""
        return Message(role, [*read_reasoning(item.get("thought")), *_parts(content)], source, note)
    match kind:
        case "ThoughtEvent":
            return Message(role, read_reasoning(content), source)
        case "ToolCallSummaryMessage":
            used = [] if results else [*_parts(item.get("tool_calls")), *_parts(item.get("results"))]
            results = results or [part.text for part in used if part.kind == "result"]
            is_echo = results and as_text(content).split() == "\n".join(results).split()
            echo = Part("placeholder", "[gives the tool's result as its reply]")
            return Message(role, used + ([echo] if is_echo else read_parts(content)), source)
        case "CodeExecutionEvent":
            ran = mapping(item.get("result"))
            output, failed = as_text(ran.get("output")), bool(ran.get("exit_code"))
            return tool_result(output, "code_execution", failed=failed)
        case "MemoryQueryEvent":
            return said("system", [one.get("content") for one in records(content)], note="memory")
    return None


def _parts(content: Any) -> Iterator[Part]:
    if not isinstance(content, list):
        yield from read_parts(as_text(content))
    for item in listed(content):
        if "call_id" in mapping(item):
            yield read_result(item, item.get("content"))
        elif "arguments" in mapping(item):
            yield read_call(item)
        elif mapping(item).keys() == {"data"}:
            yield Part("placeholder", "[image]")
        else:
            yield from read_parts(item)
