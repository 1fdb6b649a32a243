"""CSV files, as spreadsheets save them and people type them."""

import csv
import io
import re
from collections.abc import Collection, Iterator
from pathlib import Path

from autojudge.errors import InputError
from autojudge.plumbing.files import MAX_BYTES, read_bytes, reading

_HEADER_WITHIN = 50  # how many rows of titles and notes may stand above a CSV file's header


def column_key(name: str) -> str:
    """A column's name without the differences that typing it makes: "Trace ID " is trace_id."""
    return re.sub(r"[\s_-]+", "_", name.strip().casefold())


def csv_rows(
    path: Path, required: Collection[str], *, errors: str = "strict"
) -> Iterator[tuple[int, dict[str, str]]]:
    """Each row's line number and trimmed cells, by `column_key`, from a file as spreadsheets save it.

    The header is the first row with the `required` columns, which also settles the delimiter.
    With `errors="replace"`, a file in another encoding is read too, for cells that are plain ASCII.
    """
    with reading(path):
        text = read_bytes(path).decode("utf-8-sig", errors)
    csv.field_size_limit(MAX_BYTES)
    wanted = {column_key(name) for name in required}
    for delimiter in ",;\t|":
        rows = _csv_records(text, delimiter)
        for _, (line, cells) in zip(range(_HEADER_WITHIN), rows, strict=False):
            if wanted <= set(header := [column_key(cell) for cell in cells]):
                return _csv_body(path, line, header, rows)
    raise InputError(f"{path}: no header row with {' and '.join(required)}; it must be a CSV file in UTF-8")


def _csv_records(text: str, delimiter: str) -> Iterator[tuple[int, list[str]]]:
    # A last, empty row is added: if it does not come back, an open quote has swallowed the rows before it.
    lines = [*io.StringIO(text, newline=None), "\n"]
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    line = 1
    for cells in reader:
        if reader.line_num == len(lines) and cells:
            yield line, []
        elif any(cell.strip() for cell in cells):
            yield line, [cell.strip() for cell in cells]
        line = reader.line_num + 1


def _csv_body(
    path: Path, header_line: int, header: list[str], rows: Iterator[tuple[int, list[str]]]
) -> Iterator[tuple[int, dict[str, str]]]:
    if twice := [name for name in header if name and header.count(name) > 1]:
        raise InputError(f"{path}, line {header_line}: more than one column is called {twice[0]}")
    for line, cells in rows:
        if not cells:
            raise InputError(f"{path}, line {line}: a quotation mark is never closed")
        if any(cells[len(header) :]):
            raise InputError(f"{path}, line {line}: more cells than columns; quote those with a delimiter")
        if [column_key(cell) for cell in cells] != header:  # Files joined end to end repeat it.
            cells += [""] * (len(header) - len(cells))
            yield line, {name: cell for name, cell in zip(header, cells, strict=False) if name}
