"""Read smolagents: a `RunResult`, its list of steps, or the messages that its memory writes."""

import re
from functools import partial
from pathlib import Path
from typing import Any

from autojudge.importers.formats.chat import ADVICE, record_id
from autojudge.importers.found import Found
from autojudge.importers.messages import Message, Part, read_call, read_message, read_parts, said, tool_result
from autojudge.importers.metadata import read_metadata
from autojudge.importers.transcript import Transcript
from autojudge.importers.values import Json, as_text, first, listed, mapping, python_literal, records, word
from autojudge.trace import Trace

_RESPONSE = re.compile(r"(?:Call id: \S+\n)?(?:(Observation|Error):\n?)?")


def is_step(record: Json) -> bool:
    """Return whether a record is a step of a smolagents run."""
    return "task_images" in record or ("step_number" in record and "model_output" in record)


def is_message(record: Json) -> bool:
    """Return whether a record is a message with a role that only smolagents has."""
    return word(record, "role") in ("tool-call", "tool-response")


def is_result(record: Json) -> bool:
    """Return whether a record holds the steps or the messages of a run."""
    return any(is_step(one) or is_message(one) for one in records(first(record, "steps", "messages")))


def find_traces(record: Json, path: Path | None) -> list[Found]:
    """Return the trace in a run's result."""
    metadata = read_metadata(mapping(record.get("timing")), own=record.get("metadata"))
    return [Found(record_id(record), partial(_read, record), metadata)]


def _read(record: Json) -> Trace:
    transcript, items = Transcript(), listed(first(record, "steps", "messages"))
    (_add_steps if any(map(is_step, records(items))) else _add_messages)(transcript, items)
    _add_answer(transcript, "output", record.get("output"))
    return transcript.trace(ADVICE)


def _new_calls(calls: list[Part], reply: str) -> list[Part]:
    """Return the calls, less those of a code agent, whose code is already in its reply."""
    return [call for call in calls if call.name != "python_interpreter" or call.text.strip() not in reply]


def _tool_of(calls: list[Part]) -> str:
    """Return who speaks the result. Parallel calls share one."""
    return ", ".join(dict.fromkeys(call.name for call in calls))


def _add_answer(transcript: Transcript, step_id: int | str, answer: Any) -> None:
    last = transcript.steps[-1].text.strip() if transcript.steps else ""
    if answer is not None and not any(
        f"\n{last}".endswith(f"\n{t.strip()}") for t in (as_text(answer), str(answer))
    ):
        transcript.add(step_id, said("assistant", as_text(answer), note="final answer"))


def _add_steps(transcript: Transcript, steps: list[Any]) -> None:
    # Each prompt repeats the history, and is the only place that has the system prompt.
    prompts = (one for step in records(steps) for one in records(step.get("model_input_messages"))[:1])
    if system := next((one for one in prompts if one.get("role") == "system"), None):
        transcript.add("system", said("system", system.get("content")))
    for position, step in enumerate(steps):
        if "step_number" in mapping(step):
            _add_action(transcript, position, step)
        elif "plan" in mapping(step):
            transcript.add(position, said("assistant", step["plan"], note="plan"))
        elif "task" in mapping(step):
            transcript.add(position, said("user", step["task"]))
        else:
            transcript.add_raw(position, step)


def _add_action(transcript: Transcript, position: int, step: Json) -> None:
    written = mapping(step.get("model_output_message"))
    reply = said("assistant", step.get("model_output") or written.get("content"))
    calls = list(map(read_call, records(step.get("tool_calls") or written.get("tool_calls"))))
    parts = [*reply.parts, *_new_calls(calls, reply.text)]
    if step.get("observations") is not None:
        images = "\n[image]" * len(listed(step.get("observations_images")))
        parts.append(Part("result", as_text(step["observations"]) + images, _tool_of(calls)))
    if error := step.get("error"):
        problem = as_text(mapping(error).get("message", error))
        parts.append(Part("result", problem, _tool_of(calls) or "system", failed=True))
    if parts:
        transcript.add(position, Message("assistant", parts))
    if step.get("is_final_answer") or error:
        _add_answer(transcript, position, step.get("action_output"))


def _add_messages(transcript: Transcript, messages: list[Any]) -> None:
    tool, reply = "", ""
    for position, item in enumerate(messages):
        role, text = word(mapping(item), "role"), said("", mapping(item).get("content")).text
        if role == "tool-call":
            listing = text.removeprefix("Calling tools:\n")
            calls = list(map(read_call, records(python_literal(listing))))
            tool = _tool_of(calls)
            if parts := _new_calls(calls, reply) if calls else read_parts(text):
                transcript.add(position, Message("assistant", parts))
        elif role == "tool-response" and (opening := _RESPONSE.match(text)):
            transcript.add(position, tool_result(text[opening.end() :], tool, failed=opening[1] == "Error"))
        elif role == "user" and text.startswith("New task:\n"):
            first_part, *others = read_parts(item["content"])
            opening_part = Part(first_part.kind, first_part.text.removeprefix("New task:\n"))
            transcript.add(position, Message("user", [opening_part, *others]))
        elif role:
            tool, reply = "", text
            transcript.add(position, *read_message(item, role))
        else:
            transcript.add_raw(position, item)
