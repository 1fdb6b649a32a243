"""Read tables of labels or predictions from CSV and XLSX files. Any doubtful row refuses the file."""

import io
import warnings
import zipfile
from collections.abc import Callable, Collection, Iterator, Mapping
from itertools import islice
from pathlib import Path
from typing import Any

from autojudge.errors import InputError
from autojudge.importers.values import int_if_whole
from autojudge.plumbing.csv_files import HEADER_WITHIN, CsvTable, by_column, repeats
from autojudge.plumbing.csv_files import column_key as column_key
from autojudge.plumbing.files import MAX_BYTES, read_bytes
from autojudge.plumbing.text import one_line

Row = tuple[int, dict[str, str]]  # a line's number, and its trimmed cells by `column_key`
_Record = tuple[int, list[str]]
# Given the cells of a line inside quotation marks, and whether they fill every column, says if it is a row.
IsRow = Callable[[Mapping[str, str], bool], bool]


def csv_rows(
    path: Path, required: Collection[str], *, errors: str = "strict", is_row: IsRow = lambda cells, full: full
) -> Iterator[Row]:
    """Yield the rows under the first one with the `required` columns, which also settles the delimiter.

    With `errors="replace"`, a file in another encoding is read too, for cells that are plain ASCII.
    """
    table = CsvTable.find(path, set(map(column_key, required)).issubset, errors)
    if not table:
        raise InputError(f"{path}: no header row with {' and '.join(required)}")
    header = list(map(column_key, table.header.cells))
    return _rows(str(path), header, _without_stray_quotes(table, header, is_row))


def _without_stray_quotes(table: CsvTable, header: list[str], is_row: IsRow) -> Iterator[_Record]:
    """Yield the records, and refuse one in which a stray quotation mark has joined cells or rows."""
    for first, cells, lines in table.records():
        place = f"{table.path}, line {first}"
        for number, line in enumerate(lines[1:], start=first + 1):
            inner = [cell.strip(' "\r\n') for cell in line.split(table.delimiter)]
            if len(inner) > 1 and is_row(dict(zip(header, inner, strict=False)), len(inner) >= len(header)):
                raise InputError(f"{place}: an open quotation mark takes in the row on line {number}")
        if len(cells) < len(header) <= len(table.delimiter.join(cells).split(table.delimiter)):
            raise InputError(f"{place}: fewer cells than columns; is a quotation mark astray?")
        yield first, cells


def xlsx_rows(path: Path, required: Collection[str]) -> Iterator[tuple[str, Row]]:
    """Yield the rows of each sheet that has the `required` columns, each with the name of its sheet."""
    found = False
    for title, sheet in _sheets(path).items():
        source, records = f"{path}, sheet {title}", iter(sheet)
        keys = (list(map(column_key, cells)) for _, cells in islice(records, HEADER_WITHIN))
        if header := next(filter(set(map(column_key, required)).issubset, keys), None):
            found = True
            below = ((line, cells) for line, cells in records if not repeats(header, cells))
            yield from ((title, row) for row in _rows(source, header, below))
    if not found:
        raise InputError(f"{path}: no sheet has a header row with {' and '.join(required)}")


def _sheets(path: Path) -> dict[str, list[_Record]]:
    """Return each sheet's rows that are not empty, with the cells as text."""
    import openpyxl  # noqa: PLC0415 (slow to import)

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
    return "" if value is None else str(int_if_whole(value)).strip()


def _rows(source: str, header: list[str], records: Iterator[_Record]) -> Iterator[Row]:
    for line, cells in records:
        if isinstance(row := by_column(header, cells), InputError):
            raise InputError(f"{source}, line {line}: {row}")
        yield line, row
