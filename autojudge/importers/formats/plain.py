"""Our own format, and the `history` of the original AutoJudge and of Who&When."""

import re
from typing import Any

from autojudge.errors import InputError
from autojudge.importers.messages import read_message
from autojudge.importers.transcript import render
from autojudge.importers.values import (
    TASK_KEYS,
    Json,
    as_text,
    first,
    not_judgeable,
    whole,
    without_labels,
    word,
)
from autojudge.plumbing.files import parse_json
from autojudge.trace import Step, Trace

_SPEAKER_KEYS = ("name", "agent_name", "agent", "speaker", "source", "role")
_MESSAGE_KEYS = ("content", "parts", "text", "tool_calls", "function_call", "tool_call_id", "refusal")
_QUALIFIED = re.compile(r"([^()]+) \(([^()]+)\)")


def read_plain(record: Json) -> Trace:
    if "task" not in record or not isinstance(record["steps"], list):
        raise InputError('a plain trace needs a "task" and a list of "steps"')
    steps = []
    for position, step in enumerate(record["steps"]):
        if not isinstance(step, dict) or not {"speaker", "text"} <= step.keys():
            raise InputError(f'step {position} needs a "speaker" and a "text"')
        step_id = position if step.get("id") is None else whole(step["id"])
        steps.append(Step(step_id, step["speaker"], step["text"], step.get("note") or ""))
    return judgeable(Trace(record["task"], steps))


def judgeable(trace: Trace) -> Trace:
    if not trace.has_text:
        raise not_judgeable("save it again with the text of each step")
    return trace


def read_history(record: Json) -> Trace:
    """One step for each entry, counted from 0, as the labels of such data count them."""
    key = "history_for_evaluating" if "history_for_evaluating" in record else "history"
    history = parse_json(record[key], key) if isinstance(record[key], str) else record[key]
    if not isinstance(history, list):
        raise InputError(f'"{key}" must be a list, or a list as JSON text')
    steps = [_entry(position, entry) for position, entry in enumerate(history)]
    return judgeable(Trace(as_text(without_labels(first(record, *TASK_KEYS))), steps))


def _entry(position: int, entry: Any) -> Step:
    if not isinstance(entry, dict):
        return Step(position, "agent", as_text(entry))
    speaker_key = next((key for key in _SPEAKER_KEYS if word(entry, key)), "")
    speaker, note = word(entry, speaker_key) or "agent", ""
    if qualified := _QUALIFIED.fullmatch(speaker):
        speaker, note = qualified.groups()
    if entry.get("role") == "tool":
        note = "tool result"
    message = {key: entry[key] for key in _MESSAGE_KEYS if key in entry}
    if isinstance(message.get("content"), dict):
        message["content"] = as_text(message["content"])
    [spoken] = read_message({"role": "assistant", "content": None} | message, "assistant")
    shown = (*_MESSAGE_KEYS, speaker_key, "role")
    rest = without_labels({key: item for key, item in entry.items() if key not in shown and item is not None})
    return Step(
        position, speaker, "\n".join([*map(render, spoken.parts), *([as_text(rest)] if rest else [])]), note
    )
