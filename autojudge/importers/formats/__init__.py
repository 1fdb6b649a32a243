"""Recognising the format of a JSON value."""

from functools import partial
from pathlib import Path
from typing import Any

from autojudge.errors import InputError
from autojudge.importers.formats import chat, plain
from autojudge.importers.formats.coding_agents import atif
from autojudge.importers.formats.datasets import devai, inspect_log
from autojudge.importers.formats.tracing import langfuse, otel
from autojudge.importers.messages import conversation_in, is_message
from autojudge.importers.values import Found, Json, mapping, records, refused, word

_UNKNOWN = (
    "not a trace in a known format: a list of messages, OpenTelemetry spans, Langfuse, ATIF, Inspect, DevAI, "
    'or {"task": ..., "steps": [{"speaker": ..., "text": ...}]}'
)


def is_span_data(value: Any) -> bool:
    """Whether `value` holds spans, whose trace may go on in the values beside it."""
    return langfuse.is_langfuse(value) or otel.is_otel(value)


def is_turn(value: Any) -> bool:
    """Whether `value` is one turn of a trace, and not a whole one."""
    return devai.is_step(value) or (is_message(value) and conversation_in(value) is None)


def find_traces(value: Any, path: Path | None = None) -> list[Found]:
    """At least one trace. `path` is the file that `value` came from, for what it refers to."""
    if not isinstance(value, list):
        found = _in_spans([value]) if is_span_data(value) else _in_record(mapping(value), path)
    elif any(map(devai.is_step, value)):
        found = [Found("", partial(devai.read_devai, value))]
    elif any(is_turn(item) and not is_span_data(item) for item in value):
        found = [Found("", partial(chat.read_chat, {"messages": value}))]
    elif any(map(chat.is_exchange, value)):
        found = [Found("", partial(chat.read_exchanges, value))]
    else:
        found = _in_list(value, path)
    if not found:
        raise InputError("holds no trace")
    return found


def _in_spans(documents: list[Any]) -> list[Found]:
    from_langfuse = [document for document in documents if langfuse.is_langfuse(document)]
    others = [document for document in documents if not langfuse.is_langfuse(document)]
    return langfuse.find_traces(from_langfuse) + otel.find_traces(others)


def _in_list(items: list[Any], path: Path | None) -> list[Found]:
    found = _in_spans(list(filter(is_span_data, items)))
    faults = []
    for position, item in enumerate(items, start=1):
        if not is_span_data(item):
            try:
                found += find_traces(item, path)
            except InputError as error:
                faults.append(error)
                found.append(refused(f"item {position}: {error}"))
    if faults and len(faults) == len(found):
        raise faults[0]
    return found


def _in_record(record: Json, path: Path | None) -> list[Found]:
    own_id = word(record, "trace_id", "id", "question_ID", "trajectory_id")
    steps = records(record.get("steps"))
    if atif.is_atif(record):
        return [atif.find_trace(record, path)]
    if inspect_log.is_log(record):
        return inspect_log.find_in_log(record)
    if any("speaker" in step for step in steps):
        return [Found(own_id, partial(plain.read_plain, record))]
    if "history_for_evaluating" in record or ("history" in record and record.keys() & {"question", "query"}):
        return [Found(own_id, partial(plain.read_history, record))]
    if conversation_in(record):
        return [Found(own_id, partial(chat.read_chat, record))]
    if chat.is_exchange(record):
        return [Found(own_id, partial(chat.read_exchanges, [record]))]
    if "history" in record and "task" in record:
        return [Found(own_id, partial(plain.read_history, record))]
    if "steps" in record:
        return [Found(own_id, partial(plain.read_plain, record))]
    raise InputError(_UNKNOWN)
