"""Parquet files are written and read a few rows at a time, so that memory does not grow with a run."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import polars as pl
import pyarrow
import pyarrow.parquet as pq

from autojudge.errors import InputError
from autojudge.plumbing.files import reading, replacing

GROUP_CHARACTERS = 2**20
PART_ROWS = 1000
_REMEDY = "run again to rewrite it"

ColumnType = pl.DataType | type[pl.DataType]
Columns = Mapping[str, ColumnType]


def columns(kind: ColumnType, names: str, prefix: str = "") -> dict[str, ColumnType]:
    """Return columns of one type, from their names with spaces between."""
    return {prefix + name: kind for name in names.split()}


class RowWriter:
    """Writes rows to a Parquet file, one row group at a time."""

    def __init__(self, path: Path, columns: Columns) -> None:
        self._columns = dict(columns)
        schema = pl.DataFrame(schema=self._columns).to_arrow().schema
        self._writer = pq.ParquetWriter(path, schema, compression="zstd")
        self._rows: list[Mapping[str, Any]] = []
        self._size = 0
        self._groups = 0

    def add(self, row: Mapping[str, Any]) -> tuple[int, int]:
        """Add a row, and return its group and its place in that. Columns that the row lacks are null."""
        place = self._groups, len(self._rows)
        self._rows.append(row)
        self._size += sum(len(value) if isinstance(value, str) else 8 for value in row.values())
        if self._size >= GROUP_CHARACTERS:
            self._flush()
        return place

    def extend(self, rows: pl.DataFrame) -> None:
        """Add rows that have all the columns, as a group of their own."""
        self._flush()
        self._write(rows)

    def _flush(self) -> None:
        if self._rows:
            # Through polars: to convert Python objects, pyarrow would import pandas.
            columns = {name: [row.get(name) for row in self._rows] for name in self._columns}
            self._write(pl.DataFrame(columns, self._columns))
            self._rows, self._size = [], 0

    def _write(self, rows: pl.DataFrame) -> None:
        self._writer.write_table(rows.to_arrow())
        self._groups += 1

    def close(self) -> None:
        """Write the last rows and end the file."""
        with self._writer:
            self._flush()


@contextmanager
def writing(path: Path, columns: Columns) -> Iterator[RowWriter]:
    """Yield a writer whose file takes the place of `path` once it is whole."""
    with replacing(path) as scratch, closing(RowWriter(scratch, columns)) as rows:
        yield rows


def write_table(path: Path, rows: pl.DataFrame) -> None:
    """Write a whole table, in a file that takes the place of `path` once it is whole."""
    with writing(path, rows.schema) as file:
        for part in rows.iter_slices(PART_ROWS):
            file.extend(part)


def read_table(path: Path, remedy: str = _REMEDY) -> pl.DataFrame:
    """Return a Parquet file's rows. If it is damaged, the error ends with `remedy`."""
    with _reading(path, remedy):
        return pl.read_parquet(path, glob=False)


def column_names(path: Path) -> list[str]:
    """Return the names of a Parquet file's columns."""
    with _reading(path, _REMEDY), path.open("rb") as file:
        return list(pq.read_schema(file).names)


def read_parts(path: Path, names: Sequence[str]) -> Iterator[pl.DataFrame]:
    """Yield these columns of a Parquet file, a few rows at a time. A file without rows is one empty part."""
    with _reading(path, _REMEDY), path.open("rb") as file:
        table = pq.ParquetFile(file, pre_buffer=False)
        if not table.metadata.num_rows:
            yield read_table(path).select(names)
        for batch in table.iter_batches(PART_ROWS, columns=names, use_threads=False):
            # Column by column, or one that is kept would keep all the others in memory.
            yield pl.DataFrame([pl.Series(name, batch.column(name)) for name in names])


@contextmanager
def _reading(path: Path, remedy: str) -> Iterator[None]:
    with reading(path):
        try:
            yield
        except (pl.exceptions.PolarsError, pyarrow.ArrowException) as error:
            raise InputError(f"{path}: damaged ({error}); {remedy}") from None
