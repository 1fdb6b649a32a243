"""Read a call of Bedrock's Converse API, saved with its response or wrapped in an invocation log."""

from functools import partial
from pathlib import Path

from autojudge.importers.formats.chat import read_chat, record_id
from autojudge.importers.found import Found
from autojudge.importers.metadata import read_metadata
from autojudge.importers.values import Json, decoded, mapping, word


def _body(record: Json, side: str) -> Json:
    return mapping(decoded(mapping(record.get(side)).get(f"{side}BodyJson")))


def is_call(record: Json) -> bool:
    """Return whether a record is a call to Bedrock with a list of messages."""
    return "modelId" in record and isinstance((_body(record, "input") or record).get("messages"), list)


def find_traces(record: Json, path: Path | None) -> list[Found]:
    """Return the trace that the call's messages and its response make."""
    request = _body(record, "input")
    call = request | {"response": _body(record, "output")} if request else record
    metadata = read_metadata(record, own=record.get("requestMetadata") or request.get("requestMetadata"))
    return [Found(record_id(record) or word(record, "requestId"), partial(read_chat, call), metadata)]
