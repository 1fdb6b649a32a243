"""Pumpkin is not public, so this reads a user's own Langfuse export and label CSV."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from autojudge.errors import InputError
from autojudge.importers.values import Json, as_text, first, mapping, word
from autojudge.plumbing.csv_files import CsvTable
from autojudge.plumbing.files import read_json, read_json_lines
from autojudge_benchmarks.base import Case
from autojudge_benchmarks.pumpkin.observations import field, to_trace
from autojudge_benchmarks.reading.sources import choose_subsets, files_under, metadata_of
from autojudge_benchmarks.reading.spreadsheets import csv_rows

# Each group's Langfuse traces are named gaia_task_<uuid>, and the uuid starts so.
GROUPS = {"small": "07aac7b1", "large": "db0c3ed0"}
HOW_TO_GET = (
    "Pumpkin is not public. Point --data at a folder with your Langfuse export (JSON files) "
    "and a CSV file with the columns trace_id and ht (1 for success, 0 for failure)."
)

_COLUMNS = {"trace_id", "ht"}
_LABELS = dict.fromkeys(("1", "1.0", "true", "yes", "ideal"), "ideal")
_LABELS |= dict.fromkeys(("0", "0.0", "false", "no", "poor", "fair"), "poor")


@dataclass(frozen=True)
class _Row:
    score: str | None
    file: Path


def read(data: Path, subsets: Sequence[str] | None, *, labels_suffice: bool = False) -> Iterator[Case]:
    """Yield a case for each exported trace, and one with an error for each label without a trace.

    If `labels_suffice`, the cases come without their traces, even if only the label files are there.
    """
    labels = _labels(files_under(data, ".csv"))
    exports = files_under(data, ".json", ".jsonl")
    # A first pass keeps only each trace's group, which a label without a trace may have to borrow.
    groups: dict[str, str | None] = {}
    for file, trace_id, record, _ in _records(exports):
        groups.setdefault(trace_id, _group(word(record, "name")) or _group_of_file(file, data))
    if not labels or not (groups or labels_suffice):
        raise InputError(f"{data}: holds no {'traces' if labels else 'labels'}. {HOW_TO_GET}")
    cases = {case.trace_id: case for case in _cases(data, labels, groups, subsets)}
    found = [subset for subset in GROUPS if any(case.subset == subset for case in cases.values())]
    chosen = choose_subsets(data, found, subsets, HOW_TO_GET)
    waiting = {trace_id: case for trace_id, case in cases.items() if case.subset in chosen}
    if labels_suffice:
        yield from waiting.values()
        return
    for _, trace_id, record, answer in _records(exports):
        if case := waiting.pop(trace_id, None):
            trace, defects = to_trace(trace_id, record)
            metadata = metadata_of(record, "environment", "release", "version")
            case = replace(case, answer=answer, defects=[*case.defects, *defects], metadata=metadata)
            yield (
                replace(case, trace=trace) if trace.steps else replace(case, error="the trace has no content")
            )
    yield from (replace(case, error="the export lacks this trace") for case in waiting.values())


def _cases(
    data: Path, labels: dict[str, _Row], groups: dict[str, str | None], subsets: Sequence[str] | None
) -> Iterator[Case]:
    siblings: dict[Path, set[str]] = {row.file: set() for row in labels.values()}
    for trace_id, labelled in labels.items():
        siblings[labelled.file].update(filter(None, [groups.get(trace_id)]))
    assumed = subsets[0] if subsets and len(subsets) == 1 else "large"
    for trace_id in groups | labels:
        row, group = labels.get(trace_id), groups.get(trace_id)
        if row and not group:
            others = siblings[row.file]
            group = _group_of_file(row.file, data) or (min(others) if len(others) == 1 else None)
        checks = {
            f"group unknown, taken as {assumed}": not group,
            "trace without a label": not row,
            "label is neither success nor failure": row and not row.score,
        }
        label = {"score": row.score} if row and row.score else None
        defects = [defect for defect, found in checks.items() if found]
        yield Case(group or assumed, trace_id, None, label, defects=defects)


def _group(name: str) -> str | None:
    words = re.split(r"[\W_]+", name.lower())
    return next((group for group, start in GROUPS.items() if group in words or start in words), None)


def _group_of_file(file: Path, data: Path) -> str | None:
    """Return the group that the file's name gives, or that of a folder up to `data`."""
    depth = len(file.parts) - len(data.absolute().parts)
    return next(filter(None, map(_group, reversed(file.parts[-max(depth, 0) - 1 :]))), None)


def _labels(files: Sequence[Path]) -> dict[str, _Row]:
    labels: dict[str, _Row] = {}
    for file in files:
        # The authors' file is ISO-8859-1, but ids and labels are plain ASCII.
        named = CsvTable.find(file, _COLUMNS.issubset, errors="replace")
        for line, row in csv_rows(file, _COLUMNS if named else _first_column(file), errors="replace"):
            cells = list(row.values())
            trace_id, value = (
                (row["trace_id"], row["ht"]) if named else (row.get("trace_id", cells[0]), cells[-1])
            )
            if len(cells) < 2:
                raise InputError(f"{file}: needs the columns trace_id and ht")
            if (trace_id := trace_id.lower()) in labels:
                raise InputError(f"{file}, line {line}: {trace_id} is labelled twice; keep one of its rows")
            if trace_id:
                labels[trace_id] = _Row(_LABELS.get(value.lower()), file)
    return labels


def _first_column(file: Path) -> list[str]:
    """Return the first column's name, which the authors' scorer takes as the id's."""
    table = CsvTable.find(file, any, errors="replace")
    name = table.header.cells[0] if table else ""
    if not name or re.fullmatch(r"[0-9a-fA-F]{32}", name):
        raise InputError(f"{file}: needs a header row with the columns trace_id and ht")
    return [name]


def _records(files: Sequence[Path]) -> Iterator[tuple[Path, str, Json, str | None]]:
    """Yield each trace's file, id, record and answer. A trace is bare, or wrapped under `trace`."""
    for file in files:
        values = read_json_lines(file) if file.suffix == ".jsonl" else [(1, read_json(file))]
        for outer in (item for _, value in values for item in _items(value)):
            if not {"id", "trace", "observations"} & mapping(outer).keys():
                continue  # Such as a predictions file, kept in the same folder.
            record = mapping(outer) | field(mapping(outer), "trace")
            record["observations"] = first(mapping(outer), "observations") or record.get("observations")
            if not word(record, "id") or not isinstance(record["observations"], list):
                raise InputError(f'{file}: not a Langfuse trace, which has an "id" and "observations"')
            answer = first(field(record, "output"), "ground_truth") or record.get("ground_truth")
            yield file, word(record, "id").strip().lower(), record, as_text(answer) or None


def _items(value: Any) -> list[Any]:
    value = mapping(value).get("data", value)
    return value if isinstance(value, list) else [value]
