"""Recognising the format of a JSON value."""

from functools import partial
from pathlib import Path
from typing import Any

from autojudge.errors import InputError
from autojudge.importers import chat, devai, plain
from autojudge.importers.messages import conversation_in, is_message
from autojudge.importers.values import TASK_KEYS, Found, mapping, word


def is_span_data(value: Any) -> bool:
    return False


def is_turn(value: Any) -> bool:
    return is_message(value) or devai.is_step(value)


def find_traces(value: Any, folder: Path | None = None) -> list[Found]:
    if isinstance(value, list) and value:
        if any(map(devai.is_step, value)):
            return [Found("", partial(devai.read_devai, value))]
        if any(map(is_message, value)):
            return [Found("", partial(chat.read_chat, {"messages": value}))]
        return [found for item in value for found in find_traces(item, folder)]
    record = mapping(value)
    own_id = word(record, "trace_id", "id", "question_ID", "trajectory_id")
    if "history_for_evaluating" in record or ("history" in record and record.keys() & TASK_KEYS):
        return [Found(own_id, partial(plain.read_history, record))]
    if conversation_in(record):
        return [Found(own_id, partial(chat.read_chat, record))]
    if "steps" in record:
        return [Found(own_id, partial(plain.read_plain, record))]
    raise InputError("not a trace in any known format")
