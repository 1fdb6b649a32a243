"""Read CSV files as programs export them, as spreadsheets save them and as people type them."""

import csv
import io
import re
import threading
import unicodedata
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from autojudge.errors import InputError
from autojudge.plumbing import files

HEADER_WITHIN = 50  # how many rows of titles and notes may stand above the header
_OPENING = 2**17  # the characters in which the header is looked for
_LEAST_LINE = 100  # Short lines count as this long, or a cell of line breaks would take minutes to refuse.
_FIELD_LIMIT = threading.Lock()


class Record(NamedTuple):
    """A row of cells, with the number of its first line and the lines that it was written on."""

    line: int
    cells: list[str]
    lines: list[str]


def column_key(name: str) -> str:
    """Return a column's name without the differences that typing makes, so that "Trace ID " is trace_id."""
    return re.sub(r"[\s_-]+", "_", unicodedata.normalize("NFC", name.lstrip("\ufeff").strip().casefold()))


def by_column(columns: list[str], cells: list[str]) -> dict[str, str] | InputError:
    """Return a row's cells by their columns, or the error that they do not fit them for."""
    if any(map(str.strip, cells[len(columns) :])):
        return InputError("more cells than columns; quote those that hold the delimiter")
    row: dict[str, str] = {}
    for name, cell in zip(columns, cells + [""] * len(columns), strict=False):
        if name and row.setdefault(name, cell) != cell:
            return InputError(f"more than one column is called {name}")
    return row


def repeats(header: list[str], cells: list[str]) -> bool:
    """Return whether a row is the header again, as in files that were joined end to end."""
    return len(cells) == len(header) and all(
        column_key(cell[:1000]) == column_key(name) for name, cell in zip(header, cells, strict=True)
    )


@dataclass(frozen=True)
class CsvTable:
    """The table in a CSV file, which may be compressed."""

    path: Path
    errors: str
    delimiter: str
    header: Record

    @classmethod
    def find(
        cls, path: Path, is_header: Callable[[set[str]], bool], errors: str = "strict"
    ) -> "CsvTable | None":
        """Return the table under the first row whose column keys pass `is_header`, if a row does.

        That row also settles the delimiter. One with a single cell is a title, unless no other row passes.
        """
        with files.reading(path), _open(path, errors) as file:
            lines = list(io.StringIO(file.read(_OPENING), newline=""))
        tables = [
            cls(path, errors, delimiter, record)
            for delimiter in ",;\t|"
            for record in islice(_records(path, lines, delimiter, whole=False), HEADER_WITHIN)
            if is_header(set(map(column_key, record.cells)))
        ]
        return min(
            tables,
            key=lambda one: (not any(one.header.cells[1:]), one.header.line, -len(one.header.cells)),
            default=None,
        )

    def records(self, *, verbatim: bool = False) -> Iterator[Record]:
        """Yield the rows under the header that are not blank. Cells are trimmed, unless `verbatim`."""
        with files.reading(self.path), _open(self.path, self.errors) as file:
            above = self.header.line + len(self.header.lines) - 1
            lines = islice(iter(lambda: file.readline(files.MAX_BYTES + 1), ""), above, None)
            for record in _records(self.path, lines, self.delimiter, above + 1, verbatim=verbatim):
                if not repeats(self.header.cells, record.cells):
                    yield record


def _open(path: Path, errors: str) -> io.TextIOWrapper:
    return io.TextIOWrapper(files.open_bytes(path), "utf-8-sig", errors, newline="")


def _records(
    path: Path,
    lines: Iterable[str],
    delimiter: str,
    first: int = 1,
    *,
    verbatim: bool = False,
    whole: bool = True,
) -> Iterator[Record]:
    """Yield the rows that are not blank. Unless the lines are `whole`, they may end inside a cell."""
    taken: list[str] = []

    def measured() -> Iterator[str]:
        size = 0
        for line in lines:
            size = (size if taken else 0) + max(len(line), _LEAST_LINE)
            if size > files.MAX_BYTES:
                raise files.too_large(f"{path}, line {first}")
            taken.append(line)
            yield line
        if taken and whole:
            raise InputError(f"{path}, line {first}: a quotation mark is never closed")

    reader = csv.reader(measured(), delimiter=delimiter, skipinitialspace=not verbatim, strict=verbatim)
    try:
        while (cells := _next_row(reader)) is not None:
            if any(map(str.strip, cells)):
                trimmed = (re.sub("\r\n?", "\n", cell.strip()) for cell in cells)
                yield Record(first, cells if verbatim else list(trimmed), taken)
            first, taken = first + len(taken), []
    except csv.Error as error:
        raise InputError(
            f"{path}, line {first}: not valid CSV: {error}; is a quotation mark astray?"
        ) from None


def _next_row(reader: Iterator[list[str]]) -> list[str] | None:
    """Return the next row. The limit on a cell's size is the whole process's, so it is put back at once."""
    with _FIELD_LIMIT:
        limit = csv.field_size_limit(files.MAX_BYTES)
        try:
            return next(reader, None)
        finally:
            csv.field_size_limit(limit)
