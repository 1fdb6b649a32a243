"""Turn TRAIL's tree of spans into a trace that says each thing once.

The harness's `logs` hold the task's answer. Of them, only an exception ever reaches the trace.
"""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from autojudge.errors import InputError
from autojudge.importers.spans.openinference import KIND, flattened_messages, offered_tools
from autojudge.importers.values import as_text, decoded, mapping, records
from autojudge.trace import Step, Trace

Span = Mapping[str, Any]
Message = tuple[str, str]  # role and text

_LONG = 200  # A shorter text is cheaper to read again than to look up.
_NOTES = {"CHAIN": "log", "AGENT": "result", None: "harness"}


def to_trace(trace_id: str, roots: Sequence[Span]) -> tuple[Trace, list[str]]:
    """Return the trace that these spans record, and the defects met on the way."""
    spans = list(_walk(roots, "agent"))
    task, defects = _task([span for span, _ in spans])
    shown = _Shown(task)
    steps: dict[str, Step] = {}
    first: dict[str, Span] = {}
    for span, agent in spans:
        if first.setdefault(span["span_id"], span) is not span:
            defects.append("repeated span id")
            if span == first[span["span_id"]]:
                continue
        step = _step(span, agent, shown)
        if earlier := steps.get(span["span_id"]):
            step = replace(earlier, text=f"{earlier.text}\n{step.text}")
        if step.text or _attributes(span).get(KIND):
            steps[span["span_id"]] = step
    if any(root.get("parent_span_id") for root in roots):
        defects.append("span whose parent is absent")
    return Trace(task, list(steps.values()), trace_id), defects


def find_answer(roots: Sequence[Span]) -> str | None:
    """Return GAIA's answer or SWE-bench's patch, from the harness's logs."""
    for span, _ in _walk(roots, ""):
        for body in _log_bodies(span):
            arguments = _object(body.get("function.arguments"))
            for holder, key in (("example", "true_answer"), ("item", "patch")):
                if (answer := _object(arguments.get(holder)).get(key)) is not None:
                    return as_text(answer)
    return None


def _walk(spans: Any, agent: str) -> Iterator[tuple[Span, str]]:
    """Yield each span with its agent. Calls come as they start, and a result after the calls behind it."""
    if not isinstance(spans, list):
        raise InputError('"spans" and "child_spans" must be lists of spans')
    for span in spans:
        if not isinstance(span, dict) or not isinstance(span.get("span_id"), str):
            raise InputError('a span has no "span_id"')
        kind = _attributes(span).get(KIND)
        own = as_text(span.get("span_name")).removesuffix(".run") if kind == "AGENT" else agent
        children = list(_walk(span.get("child_spans") or [], own))
        yield from [(span, own), *children] if kind in ("LLM", "TOOL") else [*children, (span, own)]


def _task(spans: Sequence[Span]) -> tuple[str, list[str]]:
    attributes = [_attributes(span) for span in spans]
    # A sub-agent finishes before its manager, so the manager is the one that started first.
    for span in sorted(spans, key=lambda span: as_text(span.get("timestamp"))):
        given = _attributes(span).get("input.value")
        if _attributes(span).get(KIND) == "AGENT" and (task := _object(given).get("task", given)):
            return as_text(task), []
    asked = (text for each in attributes for role, text in _prompt(each) if role == "user")
    return next(asked, ""), ["no agent span, so the first prompt is the task"]


class _Shown:
    """Remembers what the trace has said so far, and where."""

    def __init__(self, task: str) -> None:
        self._places: dict[str, str] = {}
        self._in_history: Counter[str] = Counter()
        self._tools: set[str] = set()
        self.remember(task, "the task")

    def remember(self, text: str, place: str) -> None:
        if len(text := text.strip()) >= _LONG:
            self._places.setdefault(text, place)

    def once(self, text: str, place: str) -> str:
        """Return the text with a pointer in place of each long passage that was shown before."""
        short = text
        for passage in sorted(self._places, key=len, reverse=True):
            short = short.replace(passage, f"[as in {self._places[passage]}]")
        self.remember(text, place)
        return short

    def reply(self, text: str, place: str) -> None:
        self._in_history[text.strip()] += 1
        self.remember(text, place)

    def new_messages(self, prompt: Sequence[Message]) -> list[Message]:
        """Return the messages that this prompt holds more often than any before, so a loop shows."""
        uses: Counter[str] = Counter()
        new = []
        for role, text in prompt:
            uses[text] += 1
            if uses[text] > self._in_history[text]:
                self._in_history[text] = uses[text]
                new.append((role, text))
        return new

    def new_tools(self, definitions: Sequence[str]) -> list[str]:
        new = [text for text in definitions if text and text not in self._tools]
        self._tools.update(new)
        return new


def _step(span: Span, agent: str, shown: _Shown) -> Step:
    attributes = _attributes(span)
    kind, name, place = attributes.get(KIND), as_text(span.get("span_name")), f"step {span['span_id']}"
    speaker, note = agent, f"{kind}{_seconds(span)}"
    output = attributes.get("output.value", "")
    if kind == "LLM":
        parts = _model_call(attributes, shown, place)
    elif kind == "TOOL":
        speaker = attributes.get("tool.name") or name
        definition = " ".join(attributes.get(f"tool.{key}", "") for key in ("description", "parameters"))
        parts = [("tool definition", text) for text in shown.new_tools([definition.strip()])]
        parts += [("input", attributes.get("input.value", "")), ("output", shown.once(output, place))]
    else:
        note = f"{name} {_NOTES.get(kind, kind)}"
        parts = [("output", shown.once(output, place))] if kind else []
    for error in _errors(span):
        parts.append(("error", error))
        shown.remember(error, place)
    return Step(span["span_id"], speaker, "\n".join(f"{what}: {text}" for what, text in parts if text), note)


def _model_call(attributes: Mapping[str, str], shown: _Shown, place: str) -> list[Message]:
    prompt = _prompt(attributes)
    new = shown.new_messages(prompt)
    offered = offered_tools(attributes)
    parts = [("prompt", f"[{len(prompt) - len(new)} earlier messages]")] if len(new) < len(prompt) else []
    parts += [("tool definition", text) for text in shown.new_tools(offered)]
    parts += [(f"prompt ({role})" if role else "prompt", shown.once(text, place)) for role, text in new]
    # A reply is never shortened: it is what labels point at, and what findings quote.
    for what, text in _reply(attributes):
        parts.append((what, text))
        shown.reply(text, place)
    return parts


def _prompt(attributes: Mapping[str, str]) -> list[Message]:
    """Return a model call's prompt, joined from its two stored copies, of which either can be incomplete."""
    if attributes.get(KIND) != "LLM":
        return []
    given = attributes.get("input.value", "")
    whole = [
        (as_text(message.get("role")), _content(message.get("content")))
        for message in records(_object(given).get("messages"))
    ]
    flat = [
        (message.get("role", ""), message.get("content", "").strip())
        for message in flattened_messages(attributes, "llm.input_messages")
    ]
    texts = [text for _, text in whole]
    whole += [(role, text) for role, text in flat if text not in texts and not any(text in t for t in texts)]
    return [message for message in whole or [("", given)] if message[1]]


def _reply(attributes: Mapping[str, str]) -> list[Message]:
    given = attributes.get("output.value", "")
    whole = _object(given)
    flat = flattened_messages(attributes, "llm.output_messages")
    text = "\n".join(message.get("content", "") for message in flat).strip()
    calls = [
        (call.get("name"), call.get("arguments")) for message in flat for call in message["tool_calls"]
    ] or [
        (function.get("name"), function.get("arguments"))
        for function in (_object(call.get("function")) for call in records(whole.get("tool_calls")))
    ]
    text = text or _content(whole.get("content") if "role" in whole else given)
    return [("reply", text), *(("call", f"{name} {as_text(arguments)}") for name, arguments in calls)]


def _errors(span: Span) -> list[str]:
    """Return each of the span's errors once, though its status, events and logs may all tell of it."""
    errors = [as_text(span.get("status_message"))] if span.get("status_code") == "Error" else []
    events = [_object(event.get("Attributes")) for event in records(span.get("events"))]
    for record in (*events, *_log_bodies(span)):
        kind, message = as_text(record.get("exception.type")), as_text(record.get("exception.message"))
        if not any((message or kind) in error for error in errors) and (kind or message):
            errors.append(f"{kind}: {message}".strip(": "))
    return [error for error in errors if error] or ["no message"] * len(errors)


def _seconds(span: Span) -> str:
    parts = re.findall(r"(\d+(?:\.\d+)?)([HMS])", as_text(span.get("duration")))
    seconds = sum(float(number) * {"H": 3600, "M": 60, "S": 1}[unit] for number, unit in parts)
    return f", {seconds:.0f} s" if seconds >= 1 else ""


def _attributes(span: Span) -> dict[str, str]:
    return {key: as_text(value) for key, value in _object(span.get("span_attributes")).items()}


def _log_bodies(span: Span) -> list[Mapping[str, Any]]:
    return [_object(log.get("body")) for log in records(span.get("logs"))]


def _content(content: Any) -> str:
    if isinstance(content, list):
        content = "\n".join(as_text(part.get("text", f"[{part.get('type')}]")) for part in records(content))
    return as_text(content).strip()


def _object(value: Any) -> Mapping[str, Any]:
    """Return the JSON object that the value is or spells, or else an empty one."""
    return mapping(decoded(value))
