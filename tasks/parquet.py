"""Parquet files are written a few rows at a time, so that memory does not grow with a run."""

from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import polars as pl
import pyarrow.parquet as pq

from autojudge.errors import InputError
from autojudge.plumbing.files import reading, replacing

GROUP_CHARACTERS = 2**20

ColumnType = pl.DataType | type[pl.DataType]
Columns = Mapping[str, ColumnType]


def columns(kind: ColumnType, names: str, prefix: str = "") -> dict[str, ColumnType]:
    """Return columns of one type, from their names with spaces between."""
    return {prefix + name: kind for name in names.split()}


class RowWriter:
    """This writes rows to a Parquet file, one row group at a time."""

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

    def _flush(self) -> None:
        if self._rows:
            # Through polars: to convert Python objects, pyarrow would import pandas.
            columns = {name: [row.get(name) for row in self._rows] for name in self._columns}
            self._writer.write_table(pl.DataFrame(columns, self._columns).to_arrow())
            self._rows, self._size, self._groups = [], 0, self._groups + 1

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
    with replacing(path) as scratch:
        rows.write_parquet(scratch, use_pyarrow=True)


def read_table(path: Path, remedy: str = "run again to rewrite it") -> pl.DataFrame:
    """Return a Parquet file's rows. If it is damaged, the error ends with `remedy`."""
    with reading(path):
        try:
            return pl.read_parquet(path, glob=False)
        except pl.exceptions.PolarsError as error:
            raise InputError(f"{path}: damaged ({error}); {remedy}") from None
