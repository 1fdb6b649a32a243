"""Read Gemini CLI's sessions, with their sub-agents, and what `--output-format stream-json` prints."""

from dataclasses import replace
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import Any

from autojudge.errors import InputError
from autojudge.importers.formats.coding_agents.sessions import (
    ADVICE,
    REWOUND,
    files_in,
    read_log,
    split_sessions,
)
from autojudge.importers.found import Found
from autojudge.importers.messages import Message, Part, read_call, read_parts, read_result, said
from autojudge.importers.metadata import read_metadata
from autojudge.importers.transcript import Transcript, task_from
from autojudge.importers.values import Json, as_text, decoded, first, listed, mapping, records, word
from autojudge.plumbing.files import read_json, unpacked_name
from autojudge.trace import Trace

_INJECTED = ("<session_context>", "<hook_context>", "<state_snapshot>")


def is_header(record: Json) -> bool:
    """Return whether a record is the first line of a session, or the whole of an older one."""
    return "sessionId" in record and "projectHash" in record


def find_sessions(lines: list[Any], path: Path | None) -> list[Found]:
    """Return each session in the lines."""
    found = []
    for session, own in split_sessions(lines, lambda line: word(line, "sessionId")).items():
        messages, files = _replay(own), files_in(path, session)
        header = next(filter(is_header, records(own)), {})
        model = next((one["model"] for one in records(messages) if one.get("model")), None)
        beside = [path.parent.parent / "logs.json"] if path and path.parent.name == "chats" else []
        beside += _older_copy(path, own) if path else []
        notices = [REWOUND] * any("$rewindTo" in line for line in records(own))
        read = partial(_read, messages, files)
        found.append(Found(session, read, read_metadata(header, model=model), files + beside, notices))
    return found


def _older_copy(path: Path, lines: list[Any]) -> list[Path]:
    """Return the `.json` file from which this session was copied when it was resumed, if there is one."""
    older = unpacked_name(path).with_suffix(".json")
    if unpacked_name(path).suffix != ".jsonl" or not older.is_file():
        return []
    try:
        opening = records(mapping(read_json(older)).get("messages"))[:1]
    except InputError:
        return []
    before_rewinds = _replay([line for line in records(lines) if "$rewindTo" not in line])
    kept = {word(one, "id") for one in records(before_rewinds)}
    return [older for one in opening if word(one, "id") in kept]


def _replay(lines: list[Any]) -> list[Any]:
    """Return the messages that a log leaves. Compression and masking take nothing away from them."""
    messages: dict[str | int, Any] = {}
    for position, line in enumerate(lines):
        record = mapping(line)
        if "$rewindTo" in record:
            while messages and messages.popitem()[0] != record["$rewindTo"]:
                pass
        elif "$patch" in record:
            patch = mapping(record["$patch"])
            for update in (patch, *records(patch.get("updates"))):
                if original := messages.get(word(update, "id")):
                    messages[word(update, "id")] = _patched(original, update)
        elif "$set" in record or is_header(record):
            rewritten = listed(mapping(record.get("$set", record)).get("messages"))
            texts = {_text(one) for one in messages.values()} - {""} if rewritten else set()
            for number, one in enumerate(rewritten):
                if _text(one) not in texts:
                    messages.setdefault(word(mapping(one), "id") or f"{position}.{number}", one)
        else:
            messages[word(record, "id") or position] = line
    return list(messages.values())


def _text(message: Any) -> str:
    return said("", mapping(message).get("content")).text


def _patched(message: Json, update: Json) -> Json:
    """Return a message with what an update adds to it. What it already has is the original, and stays."""
    results = {word(call, "id"): call.get("result") for call in records(update.get("toolCalls"))}
    calls = [
        call | {"result": call.get("result") or results.get(word(call, "id"))}
        for call in records(message.get("toolCalls"))
    ]
    return message | {"content": message.get("content") or update.get("content"), "toolCalls": calls}


def _read(messages: list[Any], files: list[Path]) -> Trace:
    transcript = Transcript()
    sub_agents = {file.stem: file for file in files if file.suffix in (".json", ".jsonl")}
    _add_messages(transcript, messages, sub_agents, "assistant")
    while sub_agents:
        _add_sub_agent(transcript, next(iter(sub_agents)), sub_agents)
    requests = [one for one in records(messages) if one.get("type") == "user"]
    texts = [(text, word(one, "id")) for one in requests if (text := _text(one))]
    asked = (task_from(*one) for one in texts if not one[0].lstrip().startswith((*_INJECTED, "/", "?")))
    return transcript.trace(ADVICE, next(asked, ""))


def _add_sub_agent(transcript: Transcript, name: str, sub_agents: dict[str, Path]) -> None:
    if file := sub_agents.pop(name, None):
        lines = read_log(file) if file.suffix == ".jsonl" else [read_json(file)]
        _add_messages(transcript, _replay(lines), sub_agents, "sub-agent")


def _add_messages(
    transcript: Transcript, messages: list[Any], sub_agents: dict[str, Path], agent: str
) -> None:
    shown: set[tuple[str, str]] = set()

    def new(parts: list[Part]) -> list[Part]:
        """Return the parts without the calls and results already shown, as each is recorded twice."""
        kept = []
        for part in parts:
            if not part.call_id or (part.kind, part.call_id) not in shown:
                shown.add((part.kind, part.call_id))
                kept.append(_unwrapped(part) if part.kind == "result" else part)
        return kept

    for position, record in enumerate(messages):
        step_id, kind = word(mapping(record), "id") or position, word(mapping(record), "type")
        if kind not in ("user", "gemini", "info", "warning", "error"):
            transcript.add_raw(step_id, record)
            continue
        calls, parts = records(record.get("toolCalls")), read_parts(record.get("content"))
        if thoughts := records(record.get("thoughts")):
            texts = (": ".join(filter(None, (word(t, "subject"), word(t, "description")))) for t in thoughts)
            parts = [Part("reasoning", text) for text in texts] + [p for p in parts if p.kind != "reasoning"]
        message = Message("system", new([*parts, *map(read_call, calls)]), note=kind)
        if kind == "gemini":
            message = Message("assistant", message.parts, agent)
        elif kind == "user" and message.text.lstrip().startswith(_INJECTED):
            message = Message("system", message.parts)
        elif kind == "user":
            message = Message("user", message.parts, "" if agent == "assistant" else "assistant")
        if message.parts:
            transcript.add(step_id, message)
        for call in calls:
            _add_sub_agent(transcript, word(call, "agentId"), sub_agents)
            if results := new(_results(call)):
                transcript.add(step_id, Message("tool", results))


def _results(call: Json) -> list[Part]:
    name, call_id, status = word(call, "name"), word(call, "id"), word(call, "status")
    parts = read_parts(call.get("result"))
    results = [part for part in parts if part.kind == "result"]
    # Text and files can stand beside the response, as when several files are read at once.
    beside = "\n".join(part.text for part in parts if part.kind != "result")
    if beside or (not results and status in ("error", "cancelled")):
        text = beside or as_text(call.get("resultDisplay")) or f"[{status}]"
        results.append(Part("result", text, name, "" if results else call_id))
    failed = status in ("error", "cancelled")
    return [replace(part, failed=failed) if part.call_id in ("", call_id) else part for part in results]


def _unwrapped(result: Part) -> Part:
    """Return a result without the object that the CLI puts around every output or error."""
    response = mapping(decoded(result.text))
    if not response or not response.keys() <= {"output", "error"}:
        return result
    return replace(
        result, text="\n".join(map(as_text, response.values())), failed=result.failed or "error" in response
    )


def is_stream_header(line: Json) -> bool:
    """Return whether a line is the first that `--output-format stream-json` prints."""
    return line.get("type") == "init" and "session_id" in line


def find_streams(lines: list[Any], path: Path | None) -> list[Found]:
    """Return each session in a stream's lines."""
    sessions = split_sessions(lines, lambda line: word(line, "session_id"))
    notice = "Gemini CLI leaves the output of some tools out of its stream; the session file has all of it."
    return [
        Found(
            session,
            partial(_read_stream, own),
            read_metadata(mapping(own[0]), session=session),
            notices=[notice],
        )
        for session, own in sessions.items()
    ]


def _read_stream(lines: list[Any]) -> Trace:
    transcript = Transcript()
    for is_delta, run in groupby(enumerate(lines), key=lambda pair: mapping(pair[1]).get("delta") is True):
        numbered = list(run)
        if is_delta:
            text = "".join(as_text(line.get("content")) for _, line in numbered)
            numbered = [(numbered[0][0], numbered[0][1] | {"content": text})]
        for position, line in numbered:
            match word(mapping(line), "type"):
                case "message":
                    transcript.add(position, said(word(line, "role") or "assistant", line.get("content")))
                case "tool_use":
                    call = read_call(line | {"id": line.get("tool_id")})
                    transcript.add(position, Message("assistant", [call]))
                case "tool_result":
                    output = line.get("output") or (None if line.get("error") else "[output not recorded]")
                    result = read_result(line | {"id": line.get("tool_id")}, output)
                    transcript.add(position, Message("tool", [result]))
                case "error" | "result":
                    if problem := first(mapping(line.get("error")) or line, "message"):
                        transcript.add(position, said("system", problem, note="error"))
                case kind if kind != "init":
                    transcript.add_raw(position, line)
    return transcript.trace(ADVICE)
