"""These build small traces in each format, written from the formats' specifications."""

import json
from pathlib import Path

from autojudge.context import View
from autojudge.importers import as_trace

CASES = Path(__file__).with_name("cases")
TRACE_ID = "5b8efff798038103d269b633813fc60c"


def shown(trace):
    """Return the text that judges see."""
    return View.full(trace).text


def told(value):
    """Return who said what."""
    return [(step.speaker, step.text) for step in as_trace(value).steps]


def user(text):
    return {"role": "user", "content": text}


def assistant(text=None, *calls):
    calls = [
        {"id": id_, "type": "function", "function": {"name": name, "arguments": args}}
        for id_, name, args in calls
    ]
    return {"role": "assistant", "content": text, "tool_calls": calls}


def tool(call_id, text):
    return {"role": "tool", "tool_call_id": call_id, "content": text}


CHAT = [
    user("Weather?"),
    assistant(None, ("c1", "look", '{"city": "Oslo"}')),
    tool("c1", "snow"),
    assistant("It snows."),
]
TOLD = [
    ("user", "Weather?"),
    ("assistant", '[tool call] look({"city": "Oslo"})'),
    ("look", "snow"),
    ("assistant", "It snows."),
]


def span(span_id, start, attributes=None, *, parent=None, end=None, **rest):
    times = {"start_time": start, "end_time": end or start + 1}
    ids = {"trace_id": TRACE_ID, "span_id": span_id, "parent_span_id": parent}
    return {"name": span_id, **ids, **times, "attributes": attributes or {}, **rest}


def model_span(span_id, start, inputs, output, agent=None, **rest):
    attributes = {
        "gen_ai.operation.name": "chat",
        "gen_ai.agent.name": agent,
        "gen_ai.input.messages": json.dumps(inputs),
        "gen_ai.output.messages": json.dumps([output] if output else []),
    }
    return span(span_id, start, attributes, **rest)


def tool_span(span_id, start, name, arguments, result, call_id=None, **rest):
    fields = {"name": name, "call.id": call_id, "call.arguments": arguments, "call.result": result}
    attributes = {f"gen_ai.tool.{key}": value for key, value in fields.items()}
    return span(span_id, start, attributes | {"gen_ai.operation.name": "execute_tool"}, **rest)


def calls_of(messages):
    """Return a span for each reply, with all the history before it."""
    replies = [index for index, message in enumerate(messages) if message["role"] == "assistant"]
    return [model_span(f"m{index}", 10 * index + 10, messages[:index], messages[index]) for index in replies]


def wrapped(value):
    if isinstance(value, dict):
        return {"kvlistValue": {"values": pairs(value)}}
    if isinstance(value, list):
        return {"arrayValue": {"values": [wrapped(item) for item in value]}}
    if value is None:
        return {}
    return {"intValue": str(value)} if isinstance(value, int) else {"stringValue": value}


def pairs(attributes):
    return [{"key": key, "value": wrapped(value)} for key, value in attributes.items()]


def otlp(spans):
    converted = [
        {
            "traceId": one["trace_id"],
            "spanId": one["span_id"],
            "parentSpanId": one["parent_span_id"] or "",
            "name": one["name"],
            "startTimeUnixNano": str(one["start_time"]),
            "endTimeUnixNano": one["end_time"],
            "attributes": pairs(one["attributes"]),
            "events": [event | {"attributes": pairs(event["attributes"])} for event in one.get("events", [])],
            "status": one.get("status", {}),
        }
        for one in spans
    ]
    return {"resourceSpans": [{"scopeSpans": [{"spans": [one]}]} for one in converted]}


def observation(row_id, second, kind="SPAN", *, parent=None, until=None, **rest):
    times = {
        "startTime": f"2026-01-01T00:00:{second:02}Z",
        "endTime": until and f"2026-01-01T00:00:{until:02}Z",
    }
    return {"id": row_id, "traceId": TRACE_ID, "type": kind, "parentObservationId": parent, **times, **rest}


def atif(*messages, name="main", **rest):
    steps = [
        {"step_id": number, "source": "user" if number == 1 else "agent"}
        | (message if isinstance(message, dict) else {"message": message})
        for number, message in enumerate(messages, start=1)
    ]
    return {"schema_version": "ATIF-v1.7", "agent": {"name": name}, "steps": steps, **rest}


def load(path):
    text = path.read_text("utf-8")
    return list(map(json.loads, text.splitlines())) if path.suffix == ".jsonl" else json.loads(text)


def save(path, *values):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("\n".join(map(json.dumps, values)))
    return path
