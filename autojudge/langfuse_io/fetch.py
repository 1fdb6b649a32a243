"""Taking the traces to judge from a Langfuse project."""

from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from typing import TYPE_CHECKING

from autojudge.errors import InputError
from autojudge.importers import ImportedTrace, Unreadable
from autojudge.importers.formats.tracing.langfuse import read_trace
from autojudge.importers.spans.conventions import CONTENT_KEYS
from autojudge.importers.values import Json, listed, moment, records, word
from autojudge.langfuse_io.connect import connect
from autojudge.langfuse_io.judged import OWN_TAG
from autojudge.plumbing.files import MAX_BYTES
from autojudge.plumbing.text import encodable, one_line
from autojudge.trace import Trace

if TYPE_CHECKING:
    from autojudge.langfuse_io.server import Server

_ADVICE = "turn on content capture where the agent is instrumented, so that Langfuse gets inputs and outputs"
_GONE_OR_TOO_LARGE = (404, 413, 422)
# Servers round times, so they are asked for a little more, and the range is applied here.
_MARGIN = timedelta(seconds=1)
# Servers keep a span's attributes under one key, or flattened.
_UNCLIPPED = ",".join(["attributes", *(f"attributes.{key}" for key in (*CONTENT_KEYS, "exception.message"))])


@dataclass(frozen=True)
class _Selection:
    since: datetime | None
    until: datetime | None
    tags: Sequence[str]

    def spans(self, time: float) -> bool:
        return (moment(self.since) or 0) <= time < (moment(self.until) or float("inf"))

    def starts(self, rows: Iterator[Json], id_key: str, time_key: str) -> list[str]:
        """The traces that have a row in range, oldest first."""
        starts: dict[str, float] = {}
        for row in rows:
            trace_id, time = word(row, id_key), moment(row.get(time_key)) or 0
            if trace_id and self.spans(time) and OWN_TAG not in listed(row.get("tags")):
                starts[trace_id] = min(time, starts.get(trace_id, time))
        return sorted(starts, key=lambda trace_id: (starts[trace_id], trace_id))


def fetch_traces(
    *,
    since: datetime | None = None,
    until: datetime | None = None,
    tags: Sequence[str] = (),
    group_by: str | None = None,
) -> Iterator[ImportedTrace | Unreadable]:
    """The traces that start at `since` or later and before `until`, and have all of `tags`.

    A time without a zone is in UTC.
    """
    since, until = (time and time.replace(tzinfo=time.tzinfo or UTC) for time in (since, until))
    if since and until and since > until:
        raise InputError(f"the range of time ends ({until}) before it starts ({since})")
    return _fetch(connect(timeout=30), _Selection(since, until, [encodable(tag) for tag in tags]))


def _fetch(server: "Server", selection: _Selection) -> Iterator[ImportedTrace | Unreadable]:
    from autojudge.langfuse_io.server import BadKeys, Refused

    with closing(server):
        try:
            trace_ids, read = _list(server, selection), _read
        except Refused as error:
            if not error.lacks_route:
                raise
            trace_ids, read = _list_legacy(server, selection), _read_legacy
        for trace_id in trace_ids:
            try:
                if trace := read(server, trace_id, selection):
                    yield ImportedTrace(replace(trace, id=trace_id), "Langfuse")
            except BadKeys:
                raise
            except (InputError, Refused) as error:
                if isinstance(error, Refused) and error.status not in _GONE_OR_TOO_LARGE:
                    raise
                yield Unreadable(
                    encodable(trace_id), encodable(one_line(f"Langfuse trace {trace_id}: {error}", 1000))
                )


def _list(server: "Server", selection: _Selection) -> list[str]:
    """From all observations and not only roots, which a run that crashed may lack."""
    wanted = {"type": "arrayOptions", "column": "tags", "operator": "all of", "value": selection.tags}
    not_ours = wanted | {"operator": "none of", "value": [OWN_TAG]}
    rows = server.observations(
        conditions=[not_ours, wanted] if selection.tags else [not_ours],
        fields="core,trace_context",
        limit=1000,
        from_start_time=selection.since and selection.since - _MARGIN,
        to_start_time=selection.until and selection.until + _MARGIN,
    )
    return selection.starts(rows, "traceId", "startTime")


def _read(server: "Server", trace_id: str, selection: _Selection) -> Trace | None:
    """Nothing, if the trace began before the range and only ran on into it."""
    rows, size = [], 0
    fields = "core,basic,io,metadata"
    for row in server.observations(trace_id=trace_id, fields=fields, expand_metadata=_UNCLIPPED, limit=100):
        if (moment(row["startTime"]) or 0) < (moment(selection.since) or 0):
            return None
        if (
            size := size + sum(len(str(row.get(key))) for key in ("input", "output", "metadata"))
        ) > MAX_BYTES:
            raise InputError(f"larger than the limit of {MAX_BYTES // 2**20} MB")
        rows.append(row)
    return read_trace({}, rows, _ADVICE)


def _list_legacy(server: "Server", selection: _Selection) -> list[str]:
    rows = server.legacy_rows(
        "traces",
        fields="core",
        orderBy="timestamp.asc",  # so that new traces do not shift the pages
        tags=selection.tags,
        fromTimestamp=selection.since and _utc(selection.since - _MARGIN),
        toTimestamp=selection.until and _utc(selection.until + _MARGIN),
    )
    return selection.starts(rows, "id", "timestamp")


def _utc(time: datetime) -> str:
    return time.astimezone(UTC).isoformat().replace("+00:00", "Z")


def _read_legacy(server: "Server", trace_id: str, selection: _Selection) -> Trace | None:
    header = server.legacy_trace(trace_id)
    return read_trace(header, records(header.get("observations")), _ADVICE)
