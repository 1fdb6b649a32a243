"""A row of a table (Parquet, CSV, or a Hugging Face data set on disk) is read like a line of JSON Lines."""

import csv
import io
import json
import math
from collections.abc import Iterator
from datetime import date
from decimal import Decimal
from itertools import chain, islice
from pathlib import Path
from typing import Any

from autojudge.errors import InputError
from autojudge.importers.formats import is_piece, is_trace
from autojudge.importers.values import Json, decoded, python_literal
from autojudge.plumbing.files import MAX_BYTES, open_bytes, read_parquet_rows, reading, unpacked_name
from autojudge.plumbing.text import one_line

SUFFIXES = (".parquet", ".arrow", ".csv", ".tsv")
ROWS_TO_TRY = 20

_MESSAGES_COLUMNS = {"messages", "conversation", "conversations", "trajectory"}
# These columns hold text, even where it looks like JSON.
_TEXT_COLUMNS = {"id", "content", "text", "task", "question", "query", "response", "output", "completion"}
_TEXT_COLUMNS |= {"attributes.input.value", "attributes.output.value"}


def is_table(path: Path) -> bool:
    """Return whether the file's suffix is that of a table."""
    return unpacked_name(path).suffix.lower() in SUFFIXES


def may_hold_traces(path: Path) -> bool:
    """Return False for a table of something else, such as labels."""
    try:
        rows = (row for _, _, row in islice(read_rows(path), ROWS_TO_TRY))
        return any(is_trace(row) or is_piece(row) or has_messages_column(row) for row in rows)
    except InputError:
        # It gets a failed row, unless it is surely something else, such as labels in another encoding.
        return not is_other_csv(path)


def has_messages_column(row: Any) -> bool:
    """Return whether a row is meant to hold a trace, even if its messages cannot be read."""
    return isinstance(row, dict) and bool(row.keys() & _MESSAGES_COLUMNS)


def is_other_csv(path: Path) -> bool:
    """Return whether this is a CSV file whose header names no column that could hold a trace."""
    if path.suffix.lower() not in (".csv", ".tsv"):
        return False
    with reading(path), path.open("rb") as file:
        header = file.read(4096).replace(b"\0", b"").partition(b"\n")[0].decode(errors="replace").lower()
    return not any(name in header for name in (*_MESSAGES_COLUMNS, "content", "history", "inputs", "span"))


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
        elif cells := _plain({key: _cell(key, value) for key, value in row.items() if value != ""}):
            yield number, len(json.dumps(cells)), cells


def _arrow_rows(path: Path) -> Iterator[Json]:
    import pyarrow

    with reading(path), path.open("rb") as file:
        try:
            for batch in pyarrow.ipc.open_stream(file):
                yield from batch.to_pylist(maps_as_pydicts="lossy")
        except pyarrow.ArrowException as error:
            raise InputError(f"{path}: not a readable Arrow stream ({one_line(error, 100)})") from None


def _csv_rows(path: Path) -> Iterator[Json | InputError]:
    csv.field_size_limit(MAX_BYTES)
    with reading(path), io.TextIOWrapper(open_bytes(path), "utf-8-sig", newline="") as file:
        lines = iter(lambda: file.readline(MAX_BYTES + 1), "")
        header = next((line for line in lines if line.strip()), "")
        reader = csv.reader(chain([header], lines), delimiter=max(",;\t", key=header.count), strict=True)
        try:
            columns = [name.strip() for name in next(reader, [])]
            # People type "Messages", but the case of a name such as traceId is the exporter's own.
            columns = [name.lower() if name.istitle() or name.isupper() else name for name in columns]
            for cells in reader:
                if any(cells[len(columns) :]):
                    yield InputError("more cells than columns; quote those that hold the delimiter")
                elif any(map(str.strip, cells)):
                    yield {name: cell for name, cell in zip(columns, cells, strict=False) if name}
        except csv.Error as error:
            raise InputError(f"{path}: not valid CSV from line {reader.line_num} on: {error}") from None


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
