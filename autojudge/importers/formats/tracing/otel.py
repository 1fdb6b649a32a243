"""Read OpenTelemetry spans as OTLP/JSON, Tempo, Jaeger and Phoenix export them, or as flat lists."""

import base64
import re
from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from typing import Any

from autojudge.errors import InputError
from autojudge.importers.found import Found
from autojudge.importers.imported import Metadata
from autojudge.importers.metadata import read_metadata
from autojudge.importers.spans.conventions import Event, interpret, kind_named
from autojudge.importers.spans.openinference import KIND, flattened
from autojudge.importers.spans.span import Span
from autojudge.importers.spans.timeline import read_spans
from autojudge.importers.values import Json, decoded, first, listed, mapping, moment, records, word
from autojudge.trace import Trace

_RESOURCES = ("resourceSpans", "resource_spans", "batches")
_SCOPES = ("scopeSpans", "scope_spans", "instrumentationLibrarySpans")
_SPAN_IDS = ("spanId", "span_id", "spanID", "context.span_id")
_TRACE_IDS = ("traceId", "trace_id", "traceID", "context.trace_id")
_HEX = re.compile(r"(?:0x)?([0-9a-fA-F]+)")
_BASE64 = re.compile(r"[A-Za-z0-9+/]{11}=|[A-Za-z0-9+/]{22}==")

_GEN_AI_ADVICE = (
    "turn on content capture (OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT, or your framework's own "
    "setting) and export it again, with its log records in the same file"
)
_OPENINFERENCE_ADVICE = "unset the OPENINFERENCE_HIDE_* variables, run the agent and export it again"


def is_otel(value: Any) -> bool:
    """Return whether a value is a span, or holds spans or log records."""
    record = mapping(value)
    if any(isinstance(record.get(key), list) for key in (*_RESOURCES, "resourceLogs")):
        return True
    if "batches" in mapping(record.get("trace")) or "resourceSpans" in mapping(record.get("trace")):
        return True
    holders = [record, *records(record.get("data"))]
    return any(_is_span(span) for one in holders for span in (one, *records(one.get("spans"))))


def _is_span(record: Json) -> bool:
    has_id = word(record | mapping(record.get("context")), *_SPAN_IDS)
    if record.keys() & {"role", "messages", "steps"}:
        return False
    return bool(has_id and record.keys() & {"attributes", "span_attributes", "tags", "operationName", "name"})


def find_traces(documents: list[Json]) -> list[Found]:
    """Return each trace that the documents have spans or log records of."""
    spans, logs = defaultdict(list), defaultdict(list)
    for document in documents:
        for span in _spans(document, "", {}):
            spans[_id(word(span, *_TRACE_IDS))].append(span)
        scopes = (one for r in records(document.get("resourceLogs")) for one in records(r.get("scopeLogs")))
        for log in (log for scope in scopes for log in records(scope.get("logRecords"))):
            if _event(log)[0].startswith("gen_ai."):
                logs[_id(word(log, *_TRACE_IDS))].append(log)
    return [
        Found(trace, partial(read_trace, spans[trace], logs[trace]), _metadata(spans[trace]))
        for trace in list(spans | logs)
    ]


def _spans(record: Json, trace_id: str, resource: Json) -> Iterator[Json]:
    record = record | mapping(record.get("context"))
    trace_id = word(record, *_TRACE_IDS) or trace_id
    given = mapping(first(record, "resource", "resource_attributes"))
    resource = _attributes(given.get("attributes", given)) or resource
    if word(record, *_SPAN_IDS):
        yield record | {"traceId": trace_id, "resource": resource}
    keys = (*_RESOURCES, *_SCOPES, "data", "spans", "child_spans")
    inside = [item for key in keys for item in listed(record.get(key))]
    for item in records([*inside, record.get("trace")]):
        yield from _spans(item, trace_id, resource)


def _metadata(spans: list[Json]) -> Metadata:
    ordered = sorted(spans, key=lambda span: _start(span) or 0)
    sources = [*map(_span_attributes, ordered), *(span["resource"] for span in ordered)]
    own = next((source["metadata"] for source in sources if source.get("metadata")), None)
    return read_metadata(*sources, own=own, start_time=min(filter(None, map(_start, spans)), default=None))


def _span_attributes(raw: Json) -> Json:
    attributes = _attributes(decoded(first(raw, "attributes", "span_attributes", "tags")))
    columns = {key.removeprefix("attributes."): raw[key] for key in raw if key.startswith("attributes.")}
    # Phoenix moves the kind out of the attributes.
    named = word(raw, "span_kind")
    kind = {KIND: named} if named == "CHAIN" or kind_named(named) != "other" else {}
    attributes = kind | flattened(attributes | columns)
    # Its API spreads the user's metadata over keys of their own.
    own = {
        key.removeprefix("metadata."): attributes[key] for key in attributes if key.startswith("metadata.")
    }
    return {"metadata": own} | attributes if own else attributes


def _start(raw: Json) -> float | None:
    return moment(
        first(raw, "startTimeUnixNano", "start_time_unix_nano", "start_time", "startTime", "timestamp")
    )


def read_trace(raw_spans: list[Json], logs: list[Json], advice: str = "") -> Trace:
    """Return the trace that these spans and log records make. `advice` is for one that has no text."""
    are_bare = all("span_kind" in raw and _span_attributes(raw).keys() <= {KIND} for raw in raw_spans)
    if raw_spans and not logs and are_bare:
        raise InputError("its spans have no attributes, as in Phoenix's list of traces; export the spans")
    by_id = {_id(word(raw, *_SPAN_IDS)): raw for raw in raw_spans}
    logged = defaultdict(list)
    for log in sorted(logs, key=lambda log: _log_time(log) or 0):
        span_id = _id(word(log, *_SPAN_IDS)) or "log"
        logged[span_id].append(_event(log))
        by_id.setdefault(span_id, {"startTimeUnixNano": _log_time(log)})
    spans = []
    for span_id, raw in by_id.items():
        attributes = _span_attributes(raw)
        advice = advice or _OPENINFERENCE_ADVICE * (KIND in attributes)
        events = list(map(_event, records(raw.get("events")) + records(raw.get("logs"))))
        spans.append(interpret(_span(span_id, raw, attributes), attributes, events + logged[span_id]))
    return read_spans(spans, advice or _GEN_AI_ADVICE)


def _span(span_id: str, raw: Json, attributes: Json) -> Span:
    references = sorted(records(raw.get("references")), key=lambda one: one.get("refType") != "CHILD_OF")
    parent = word(raw, "parentSpanId", "parent_span_id", "parent_id", "parentSpanID")
    start = _start(raw)
    end = moment(first(raw, "endTimeUnixNano", "end_time_unix_nano", "end_time", "endTime"))
    if start and not end and isinstance(raw.get("duration"), int):
        end = start + (moment(raw["duration"]) or 0)
    status = mapping(raw.get("status"))
    code = word(status, "code", "status_code") or word(raw, "status_code", "status")
    code = (code or word(attributes, "otel.status_code")).upper()
    problem = word(status, "message", "description") or word(
        raw | attributes, "status_message", "otel.status_description"
    )
    failed = code == "2" or code.endswith("ERROR") or attributes.get("error") is True
    return Span(
        span_id,
        parent=_id(parent or word(next(iter(references), {}), *_SPAN_IDS)),
        name=word(raw, "name", "operationName", "span_name"),
        start=start,
        end=end,
        error=(problem or "error") if failed else "",
        succeeded=code == "1" or code.endswith("OK"),
    )


def _log_time(log: Json) -> float | None:
    return moment(log.get("timeUnixNano")) or moment(log.get("observedTimeUnixNano"))


def _event(event: Json) -> Event:
    """Return the name and fields of a span's event, a log record or a Jaeger log."""
    fields = _attributes(first(event, "attributes", "fields")) | mapping(_unwrapped(event.get("body")))
    return word(event, "name", "eventName") or word(fields, "event.name", "event"), fields


def _id(text: str) -> str:
    if _BASE64.fullmatch(text):
        return base64.b64decode(text).hex()
    return found[1].lower() if (found := _HEX.fullmatch(text)) else text


def _attributes(value: Any) -> Json:
    if isinstance(value, dict):
        return value
    return {word(pair, "key"): _unwrapped(pair.get("value")) for pair in records(value)}


def _unwrapped(value: Any) -> Any:
    if not isinstance(value, dict):
        return value
    if all(inner is None for inner in value.values()):
        return None
    for key, inner in value.items():
        if inner is None:  # Phoenix writes every kind of value, and null for all but one.
            continue
        match key.replace("_v", "V"):
            case "arrayValue":
                return [_unwrapped(item) for item in listed(mapping(inner).get("values"))]
            case "kvlistValue":
                return _attributes(listed(mapping(inner).get("values")))
            case "intValue" if isinstance(inner, str) and re.fullmatch(r"-?[0-9]{1,19}", inner):
                return int(inner)
            case "bytesValue":
                return "[binary]"
            case "stringValue" | "intValue" | "doubleValue" | "boolValue":
                return inner
    return value
