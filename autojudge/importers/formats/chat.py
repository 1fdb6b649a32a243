"""A list of messages, bare or inside a request or a record of a run."""

from typing import Any

from autojudge.errors import InputError
from autojudge.importers.messages import (
    conversation_in,
    is_message,
    read_message,
    read_messages,
    system_prompt,
)
from autojudge.importers.spans.span import Span
from autojudge.importers.spans.timeline import read_spans
from autojudge.importers.transcript import Transcript
from autojudge.importers.values import (
    Json,
    as_text,
    decoded,
    first,
    mapping,
    records,
    stated_task,
    whole,
    word,
)
from autojudge.trace import StepId, Trace

ADVICE = "save the messages again with their content"


def read_chat(record: Json) -> Trace:
    transcript = Transcript()
    for prompt in system_prompt(record):
        transcript.add("system", prompt)
    items = conversation_in(record) or []
    add_messages(transcript, items)
    reply = first(record, "response", "output") or {"choices": record.get("choices")}
    last = read_message(items[-1], "user")[-1:]
    replies = read_messages(reply, "assistant")
    if [message.parts for message in replies[-1:]] != [message.parts for message in last]:
        for position, message in enumerate(replies, start=len(items)):
            transcript.add(position, message)
    return transcript.trace(ADVICE, stated_task(record))


def add_messages(transcript: Transcript, items: list[Any]) -> None:
    instructions = None
    for position, (step_id, item) in enumerate(zip(_step_ids(items), items, strict=True)):
        if not (is_message(item) or word(mapping(item), "type")):
            raise InputError(f'message {position} is not an object with a "role" and a "content"')
        if item.get("kind") == "request" and item.get("instructions"):
            # pydantic-ai repeats them on every request.
            repeated, instructions = item["instructions"] == instructions, item["instructions"]
            item = item | {"instructions": None} if repeated else item
        for message in read_message(item, "user" if is_message(item) else "assistant"):
            transcript.add(step_id, message)


def _step_ids(items: list[Any]) -> list[StepId]:
    """The messages' own ids if each has a different one, else their positions."""
    for key in ("step_id", "step", "index", "id"):
        if len({word(mapping(item), key) for item in items} - {""}) == len(items):
            return [whole(item[key]) for item in items]
    return list(range(len(items)))


def is_exchange(value: Any) -> bool:
    return conversation_in(_body(mapping(value).get("request"))) is not None


def _body(side: Any) -> Json:
    return mapping(decoded(mapping(side).get("body", side)))


def read_exchanges(exchanges: list[Any]) -> Trace:
    """Recorded requests and responses, each request repeating the conversation so far."""
    spans = []
    for number, exchange in enumerate(records(exchanges), start=1):
        response = _body(exchange.get("response"))
        span = Span(str(number), kind="model", start=number, error=as_text(response.get("error")))
        span.inputs = read_messages(_body(exchange.get("request")), "user")
        span.outputs = read_messages(response, "assistant")
        spans.append(span)
    return read_spans(spans, ADVICE, numbered=True)
