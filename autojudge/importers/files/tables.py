"""Read each row of a table (Parquet, CSV, or a Hugging Face data set on disk) like a line of JSON Lines."""

import json
import math
import re
from collections.abc import Iterator
from datetime import date
from decimal import Decimal
from functools import lru_cache
from itertools import islice
from pathlib import Path
from typing import Any

from autojudge.errors import InputError
from autojudge.importers.formats import is_piece, is_trace
from autojudge.importers.values import Json, decoded, mapping, python_literal
from autojudge.plumbing.csv_files import CsvTable, by_column, column_key
from autojudge.plumbing.files import read_parquet_rows, reading, unpacked_name
from autojudge.plumbing.text import one_line

SUFFIXES = (".parquet", ".arrow", ".csv", ".tsv")
ROWS_TO_TRY = 20

_MESSAGES_COLUMNS = {"messages", "conversation", "conversations", "trajectory"}
_TRACE_COLUMNS = {*_MESSAGES_COLUMNS, "history", "history_for_evaluating", "input", "inputs"}
_TRACE_COLUMNS |= {"spans", "span_id", "spanid", "context.span_id"}
# These columns hold text, even where it looks like JSON.
_TEXT_COLUMNS = {"id", "content", "text", "task", "question", "query", "response", "output", "completion"}
_TEXT_COLUMNS |= {"attributes.input.value", "attributes.output.value"}


def is_table(path: Path) -> bool:
    """Return whether the file's suffix is that of a table."""
    return unpacked_name(path).suffix.lower() in SUFFIXES


def may_hold_traces(path: Path) -> bool:
    """Return False for a table of something else, such as labels."""
    has_faults = False
    try:
        for _, _, row in islice(read_rows(path), ROWS_TO_TRY):
            if is_trace(row) or is_piece(row) or mapping(row).keys() & _MESSAGES_COLUMNS:
                return True
            has_faults = has_faults or isinstance(row, InputError)
    except InputError:
        has_faults = True
    return has_faults and _is_headed_like_traces(path)


def _is_headed_like_traces(path: Path) -> bool:
    """Return False if a table with faults is surely something else, such as labels in another encoding."""
    if path.suffix.lower() not in (".csv", ".tsv"):
        return True
    try:
        return CsvTable.find(path, _names_traces, errors="ignore") is not None
    except InputError:
        return True


def _names_traces(columns: set[str]) -> bool:
    """Return whether these column keys are those of a table of traces, spans or messages."""
    columns = {name.replace("\0", "") for name in columns}  # as UTF-16 spells them
    return bool(columns & _TRACE_COLUMNS or ("role" in columns and columns & {"content", "text", "message"}))


def describes_data_set(path: Path) -> bool:
    """Return whether this is a file that Hugging Face's `save_to_disk` writes beside the data."""
    if path.name == "state.json":
        return path.with_name("dataset_info.json").exists()
    return path.name in ("dataset_info.json", "dataset_infos.json", "dataset_dict.json")


def read_rows(path: Path) -> Iterator[tuple[int, int, Json | InputError]]:
    """Yield each row's number, its size, and its cells as JSON values, without the empty ones."""
    readers = {".parquet": read_parquet_rows, ".arrow": _arrow_rows}
    rows = readers.get(path.suffix.lower(), _csv_rows)(path)
    for number, row in enumerate(rows, start=1):
        if isinstance(row, InputError):
            yield number, 0, row
            continue
        row = {name if _column(name) in row else _column(name): value for name, value in row.items()}
        if "role" in row and not row.keys() & {"content", "text"} and "message" in row:
            row["content"] = row.pop("message")
        if cells := _plain({key: _cell(key, value) for key, value in row.items() if value != ""}):
            if "role" in cells and row.keys() & {"content", "text"} and "text" not in cells:
                cells.setdefault("content", "")  # A message with no words is still a message.
            yield number, len(json.dumps(cells)), cells


@lru_cache(maxsize=1024)
def _column(name: str) -> str:
    """Return the key for a name that a person typed. One such as traceId is an exporter's own, and stays."""
    name = name.strip()
    if "." in name or re.fullmatch(r"[a-z_]\w*", name):
        return name
    return column_key(re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name))


def _arrow_rows(path: Path) -> Iterator[Json]:
    import pyarrow  # noqa: PLC0415 (slow to import)

    with reading(path), path.open("rb") as file:
        try:
            for batch in pyarrow.ipc.open_stream(file):
                yield from batch.to_pylist(maps_as_pydicts="lossy")
        except pyarrow.ArrowException as error:
            raise InputError(f"{path}: not a readable Arrow stream ({one_line(error, 100)})") from None


def _csv_rows(path: Path) -> Iterator[Json | InputError]:
    if table := CsvTable.find(path, _names_traces) or CsvTable.find(path, any):
        columns = list(map(_column, table.header.cells))
        # Spaces after the header's delimiters show that those in the rows are no part of the cells.
        is_padded = table.delimiter + " " in "".join(table.header.lines)
        yield from (by_column(columns, record.cells) for record in table.records(verbatim=not is_padded))


def _cell(column: str, value: Any) -> Any:
    """Return the list or object that a cell spells in JSON or, as pandas writes it, in Python."""
    if isinstance(value, list) and column in _MESSAGES_COLUMNS:
        return list(map(decoded, value))  # Hugging Face keeps messages of mixed shapes as JSON text.
    if column in _TEXT_COLUMNS or not isinstance(value, str) or value.lstrip()[:1] not in ("[", "{"):
        return value
    return parsed if (parsed := decoded(value)) is not value else python_literal(value)


def _plain(value: Any) -> Any:
    """Return a cell as JSON. Nulls go, because Parquet gives every object the keys of all its neighbours."""
    if isinstance(value, dict):
        return {str(key): plain for key, item in value.items() if (plain := _plain(item)) is not None}
    if isinstance(value, list | tuple):
        return list(map(_plain, value))
    if isinstance(value, float | Decimal):
        return float(value) if math.isfinite(value) else None
    if isinstance(value, date):
        return value.isoformat()
    if isinstance(value, bytes):
        return "[binary]"
    return value if isinstance(value, str | int | None) else str(value)
