"""Read MLflow's traces. Their assessments are labels, and are never read."""

from functools import partial

from autojudge.importers.formats.tracing import otel
from autojudge.importers.found import Found
from autojudge.importers.metadata import read_metadata
from autojudge.importers.values import Json, decoded, first, mapping, records, word

_ADVICE = "log the inputs and outputs of its spans, and export it again with Trace.to_json()"


def _trace(record: Json) -> Json:
    """Return the trace, which a row of `search_traces()` has as JSON text."""
    return record if "info" in record else mapping(decoded(record.get("trace")))


def is_trace(record: Json) -> bool:
    """Return whether a record is an MLflow trace, or a row that holds one."""
    trace = _trace(record)
    return isinstance(trace.get("info"), dict) and isinstance(mapping(trace.get("data")).get("spans"), list)


def find_traces(documents: list[Json]) -> list[Found]:
    """Return the trace in each record."""
    found = []
    for trace in map(_trace, documents):
        info = trace["info"]
        given = mapping(first(info, "trace_metadata", "request_metadata")) | mapping(info.get("tags"))
        own = {key: value for key, value in given.items() if not key.startswith("mlflow.")}
        metadata = read_metadata(given, own=own, start_time=first(info, "request_time", "timestamp_ms"))
        spans = [span | mapping(span.get("context")) for span in records(trace["data"]["spans"])]
        read = partial(otel.read_trace, spans, [], _ADVICE)
        found.append(Found(word(info, "trace_id", "request_id"), read, metadata))
    return found
