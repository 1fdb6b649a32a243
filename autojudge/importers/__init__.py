"""Reading the traces that users have. docs/trace-formats.md lists the formats."""

import dataclasses
import json
import os
from collections.abc import Iterator, Mapping, Sequence
from itertools import islice, zip_longest
from pathlib import Path
from typing import Any

from autojudge.errors import InputError
from autojudge.importers.files.entries import entries, trace_files
from autojudge.importers.files.naming import name_traces
from autojudge.importers.formats import find_traces
from autojudge.importers.formats.plain import judgeable
from autojudge.importers.imported import ImportedTrace, Metadata, Unreadable
from autojudge.plumbing.files import MAX_DEPTH, parse_json
from autojudge.plumbing.text import encodable, one_line
from autojudge.trace import Trace

__all__ = ["ImportedTrace", "Metadata", "Unreadable", "as_trace", "read_traces", "trace_files"]


def as_trace(value: Trace | Mapping[str, Any] | Sequence[Any] | str | Path) -> Trace:
    """Exactly one trace, from Python objects, JSON text or a file."""
    if isinstance(value, Trace):
        return judgeable(value)
    if isinstance(value, Path):
        trace, *others = islice(read_traces([value]), 2)
        if isinstance(trace, Unreadable):
            raise InputError(trace.error)
        if others:
            raise InputError(f"{value}: holds more than one trace, where one is expected")
        return trace.trace
    text = value.removeprefix("\ufeff") if isinstance(value, str) else _as_json(value)
    found, *more = find_traces(parse_json(text, "the trace"))
    if more:
        raise InputError(f"found {len(more) + 1} traces, where one is expected")
    return dataclasses.replace(found.read(), id=found.own_id)


def _as_json(value: object) -> str | bytes:
    def plain(item: Any) -> Any:
        if hasattr(item, "model_dump"):
            return item.model_dump()
        if dataclasses.is_dataclass(item):
            return {field.name: getattr(item, field.name) for field in dataclasses.fields(item)}
        if isinstance(item, bytes):
            return "[binary]"
        return (
            dict(item)
            if isinstance(item, Mapping)
            else list(item)
            if isinstance(item, Sequence)
            else str(item)
        )

    try:
        return value if isinstance(value, bytes) else json.dumps(value, default=plain)
    except RecursionError:
        raise InputError(f"the trace: nested deeper than the limit of {MAX_DEPTH} levels") from None
    except (TypeError, ValueError) as error:
        raise InputError(f"the trace: cannot be written as JSON: {error}") from None


def read_traces(
    paths: Sequence[Path], *, skip: Sequence[Path] = (), group_by: str | None = None
) -> Iterator[ImportedTrace | Unreadable]:
    """The traces in files and folders, one at a time, each with an id that no other has.

    `skip` names files and folders inside those folders that are not traces.
    """
    # A first pass keeps only ids and references, which no file can settle alone.
    places: dict[Path, list[tuple[str, int]]] = {}
    references: dict[Path, list[Path]] = {}
    for path in trace_files(paths, skip):
        places[path], references[_real(path)] = [], []
        for entry in entries(path):
            places[path].append((entry.found.own_id, entry.line))
            references[_real(path)] += entry.found.refers_to
    roots = _roots(references)
    names = name_traces({path: traces for path, traces in places.items() if _real(path) in roots})
    return (trace for path, ids in names.items() for trace in _read_file(path, ids))


def _real(path: Path) -> Path:
    return Path(os.path.realpath(path))


def _roots(references: dict[Path, list[Path]]) -> set[Path]:
    """The files that are no part of another's trace. Of files that refer to each other, the first."""
    referred = {path for paths in references.values() for path in paths}
    roots, reached = set(), set()
    for root in sorted(references, key=lambda path: path in referred):
        if root not in reached:
            roots.add(root)
        waiting = [root]
        while waiting:
            if (path := waiting.pop()) not in reached:
                reached.add(path)
                waiting += references.get(path, [])
    return roots


def _read_file(path: Path, ids: list[str]) -> Iterator[ImportedTrace | Unreadable]:
    # Lines appended since the first pass have no id, and wait for the next call.
    for trace_id, entry in zip_longest(ids, islice(entries(path), len(ids))):
        try:
            if entry is None:
                raise InputError("changed while it was being read")
            yield ImportedTrace(dataclasses.replace(entry.found.read(), id=trace_id), "")
        except InputError as error:
            place = f"{path}, line {entry.line}" if entry and entry.line else path
            yield Unreadable(trace_id, encodable(one_line(f"{place}: {error}", 1000)))
