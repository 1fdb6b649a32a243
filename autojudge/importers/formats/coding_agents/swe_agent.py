"""Read SWE-agent's `.traj` files. `history` is the chat, and `trajectory` fills in what it lacks."""

import re
from collections import defaultdict, deque
from functools import partial
from pathlib import Path

from autojudge.importers.formats.coding_agents.sessions import ADVICE, files_in
from autojudge.importers.found import Found
from autojudge.importers.messages import Message, Part, output_text, read_message, said, tool_result
from autojudge.importers.metadata import read_metadata
from autojudge.importers.transcript import Transcript
from autojudge.importers.values import Json, as_text, first, listed, mapping, records, word
from autojudge.trace import Trace


def is_trajectory(record: Json) -> bool:
    """Return whether a record is a run of SWE-agent, or its several attempts."""
    return any(
        isinstance(run.get("trajectory"), list)
        and "history" in run
        and ("info" in run or "environment" in run)
        for run in (record, *records(record.get("attempts")))
    )


def find_traces(record: Json, path: Path | None) -> list[Found]:
    """Return the trace of the run. Of several attempts it is the chosen one, or else the last."""
    attempts = records(record.get("attempts"))
    run = record if "trajectory" in record else attempts[-1]
    copies = [file for number in range(len(attempts)) for file in files_in(path, f"attempt_{number}")]
    notices = ["Of a SWE-agent run with several attempts, only the chosen one is read."] * (len(attempts) > 1)
    metadata = read_metadata(version=mapping(run.get("info")).get("swe_agent_version"))
    return [Found(word(record, "instance_id"), partial(_read, run), metadata, copies, notices)]


def _read(run: Json) -> Trace:
    transcript, steps = Transcript(), records(run.get("trajectory"))
    history = [
        (at, one) for at, one in enumerate(listed(run.get("history"))) if not mapping(one).get("is_demo")
    ]
    waiting: defaultdict[str, deque[int]] = defaultdict(deque)
    for number, step in enumerate(steps):
        waiting[word(step, "action").strip()].append(number)
    done, has_acted = 0, False
    for index, (position, entry) in enumerate(history):
        role = word(mapping(entry), "role")
        if role == "assistant":
            same = waiting[word(entry, "action").strip()]
            while same and same[0] < done:
                same.popleft()
            step = {}
            if same:
                # Actions that were malformed or blocked, and then corrected, are not in the history.
                _add_steps(transcript, steps, done, same[0])
                step, done = steps[same[0]], same[0] + 1
            elif "action" not in entry:
                done += 1
            transcript.add(position, _reply(entry))
            has_acted = True
            if index + 1 == len(history) and step.get("observation"):
                transcript.add(position, _result(step["observation"]))
        elif role == "tool" or (role == "user" and has_acted):
            call_id = as_text(next(iter(listed(entry.get("tool_call_ids"))), ""))
            transcript.add(position, _result(entry.get("content"), call_id))
        elif role:
            transcript.add(position, said(role, entry.get("content")))
        else:
            transcript.add_raw(position, entry)
    _add_steps(transcript, steps, done, len(steps))
    info = mapping(run.get("info"))
    patch, last = word(info, "submission"), transcript.steps[-1].text if transcript.steps else ""
    if "".join(patch.split()) not in "".join(last.split()):
        transcript.add("submission", said("system", patch, note="submitted patch"))
    if word(info, "exit_status") not in ("", "submitted"):
        transcript.add_ending(info["exit_status"])
    return transcript.trace(ADVICE)


def _reply(entry: Json) -> Message:
    """Return the model's turn. Its `thought` and `action` mostly repeat its content and its call."""
    fields = {
        key: entry.get(key) for key in ("content", "tool_calls", "thinking_blocks", "reasoning_content")
    }
    fields["content"] = fields["content"] or entry.get("thought")
    [message] = read_message({"role": "assistant"} | fields, "assistant")
    action = word(entry, "action").strip()
    # A command stands on lines of its own, or in a tag. "I will submit it" is no command.
    is_shown = re.search(rf"(?m)(^|>)[ \t]*{re.escape(action)}[ \t\r]*($|<)", message.text)
    if action and not entry.get("tool_calls") and not is_shown:
        message.parts.append(Part("call", action, "command"))
    return message


def _result(content: object, call_id: str = "") -> Message:
    return tool_result(output_text(content), "" if call_id else "environment", call_id)


def _add_steps(transcript: Transcript, steps: list[Json], start: int, end: int) -> None:
    for number, step in enumerate(steps[start:end], start=start):
        transcript.add(f"trajectory-{number}", _reply(step | {"content": first(step, "response", "thought")}))
        if step.get("observation"):
            transcript.add(f"trajectory-{number}", _result(step["observation"]))
