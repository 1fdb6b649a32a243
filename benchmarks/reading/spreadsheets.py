"""This module reads CSV and XLSX files as spreadsheets save them and as people type them."""

import csv
import io
import re
import unicodedata
import warnings
import zipfile
from collections.abc import Callable, Collection, Iterator, Mapping
from itertools import islice
from pathlib import Path
from typing import Any

from autojudge.errors import InputError
from autojudge.plumbing.files import MAX_BYTES, read_bytes, reading
from autojudge.plumbing.text import one_line

_HEADER_WITHIN = 50  # how many rows of titles and notes may stand above the header

Row = tuple[int, dict[str, str]]  # a line's number, and its trimmed cells by `column_key`
_Record = tuple[int, list[str]]
# Given the cells of a line inside quotation marks, and whether they fill every column, says if it is a row.
IsRow = Callable[[Mapping[str, str], bool], bool]


def column_key(name: str) -> str:
    """Return a column's name without the differences that typing makes, so that "Trace ID " is trace_id."""
    return re.sub(r"[\s_-]+", "_", unicodedata.normalize("NFC", name.strip().casefold()))


def csv_rows(
    path: Path, required: Collection[str], *, errors: str = "strict", is_row: IsRow = lambda cells, full: full
) -> Iterator[Row]:
    """Yield the rows under the first one with the `required` columns, which also settles the delimiter.

    With `errors="replace"`, a file in another encoding is read too, for cells that are plain ASCII.
    """
    with reading(path):
        text = read_bytes(path).decode("utf-8-sig", errors)
    csv.field_size_limit(MAX_BYTES)
    # A last, empty line is added: if it does not come back, an open quotation mark has swallowed it.
    lines = [*io.StringIO(text, newline=None), "\n"]
    for delimiter in ",;\t|":
        records = _csv_records(lines, delimiter)
        if header := _header(str(path), ((line, cells) for line, _, cells in records), required):
            return _rows(str(path), header, _unswallowed(path, lines, delimiter, header, records, is_row))
    raise InputError(f"{path}: no header row with {' and '.join(required)}")


def _csv_records(lines: list[str], delimiter: str) -> Iterator[tuple[int, int, list[str]]]:
    """Yield each record's first line, last line and cells."""
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    first = 1
    for cells in reader:
        if any(cell.strip() for cell in cells) or reader.line_num > first:
            yield first, reader.line_num, [cell.strip() for cell in cells]
        first = reader.line_num + 1


def _unswallowed(
    path: Path,
    lines: list[str],
    delimiter: str,
    header: list[str],
    records: Iterator[tuple[int, int, list[str]]],
    is_row: IsRow,
) -> Iterator[_Record]:
    """Yield the records, and refuse one in which a stray quotation mark has joined cells or rows."""
    for first, last, cells in records:
        if last == len(lines):
            raise InputError(f"{path}, line {first}: a quotation mark is never closed")
        for number in range(first + 1, last + 1):
            inner = [cell.strip(' "\n') for cell in lines[number - 1].split(delimiter)]
            if len(inner) > 1 and is_row(dict(zip(header, inner, strict=False)), len(inner) >= len(header)):
                raise InputError(
                    f"{path}, line {first}: an open quotation mark takes in the row on line {number}"
                )
        if len(cells) < len(header) <= len(delimiter.join(cells).split(delimiter)):
            raise InputError(f"{path}, line {first}: fewer cells than columns; is a quotation mark astray?")
        yield first, cells


def xlsx_rows(path: Path, required: Collection[str]) -> Iterator[tuple[str, Row]]:
    """Yield the rows of each sheet that has the `required` columns, each with the name of its sheet."""
    found = False
    for title, sheet in _sheets(path).items():
        source, records = f"{path}, sheet {title}", iter(sheet)
        if header := _header(source, records, required):
            found = True
            # Notes beside the table are no sign of a slipped delimiter, as they are in a CSV file.
            rows = _rows(source, header, ((line, cells[: len(header)]) for line, cells in records))
            yield from ((title, row) for row in rows)
    if not found:
        raise InputError(f"{path}: no sheet has a header row with {' and '.join(required)}")


def _sheets(path: Path) -> dict[str, list[_Record]]:
    """Return each sheet's rows that are not empty, with the cells as text."""
    import openpyxl

    content = read_bytes(path)
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            if sum(member.file_size for member in archive.infolist()) > MAX_BYTES:
                raise InputError(f"{path}: unpacks to more than the limit of {MAX_BYTES // 2**20} MB")
        with warnings.catch_warnings(action="ignore"):  # It warns of every style that it does not know.
            values, formulas = (
                openpyxl.load_workbook(io.BytesIO(content), data_only=only) for only in (True, False)
            )
    except InputError:
        raise
    except Exception as error:  # The library lets through whatever its zip and XML parsers raise.
        raise InputError(f"{path}: not a readable XLSX workbook ({one_line(error, 80)})") from None
    sheets = {}
    for sheet in values.worksheets:
        for cell in (
            cell for row in formulas[sheet.title].iter_rows() for cell in row if cell.data_type == "f"
        ):
            if (result := sheet[cell.coordinate]).value is None and result.data_type == "n":
                raise InputError(
                    f"{path}, sheet {sheet.title}: the formula in {cell.coordinate} has no stored result; "
                    "open the file in a spreadsheet and save it"
                )
        for merged in list(sheet.merged_cells.ranges):
            # A cell that is merged down a column stands for each of its rows.
            top, column = merged.min_row, merged.min_col
            sheet.unmerge_cells(merged.coord)
            for below in range(top + 1, merged.max_row + 1):
                sheet.cell(below, column).value = sheet.cell(top, column).value
        rows = ([_cell_text(value) for value in row] for row in sheet.iter_rows(values_only=True))
        sheets[sheet.title] = [(line, cells) for line, cells in enumerate(rows, start=1) if any(cells)]
    return sheets


def _cell_text(value: Any) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    return "" if value is None else str(value).strip()


def _header(source: str, records: Iterator[_Record], required: Collection[str]) -> list[str] | None:
    """Advance to the header row and return its column keys, or return None if there is none."""
    wanted = {column_key(name) for name in required}
    for line, cells in islice(records, _HEADER_WITHIN):
        if wanted <= set(header := [column_key(cell) for cell in cells]):
            if twice := [name for name in header if name and header.count(name) > 1]:
                raise InputError(f"{source}, line {line}: more than one column is called {twice[0]}")
            return header
    return None


def _rows(source: str, header: list[str], records: Iterator[_Record]) -> Iterator[Row]:
    for line, cells in records:
        if any(cells[len(header) :]):
            raise InputError(f"{source}, line {line}: more cells than columns; quote those with a delimiter")
        if [
            column_key(cell.lstrip("\ufeff")) for cell in cells
        ] != header:  # Files joined end to end repeat it.
            cells += [""] * (len(header) - len(cells))
            yield line, {name: cell for name, cell in zip(header, cells, strict=False) if name}
