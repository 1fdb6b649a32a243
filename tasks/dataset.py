"""A source's traces and labels, ingested once into Parquet and kept apart."""

import json
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, lru_cache
from importlib import metadata
from pathlib import Path
from typing import Any

import polars as pl
import pyarrow.parquet as pq

from autojudge.errors import InputError
from autojudge.plumbing.files import disk_errors, read_json, write_text
from autojudge.plumbing.text import digest, encodable, to_json
from autojudge.trace import Trace
from autojudge_benchmarks.base import Case
from autojudge_tasks.parquet import writing
from autojudge_tasks.source import NoTraces, Source

FORMAT = 1
VERSION = metadata.version("autojudge")

_KEYS = {"subset": pl.String, "trace_id": pl.String}
TRACES = _KEYS | {"trace": pl.String}
LABELS = _KEYS | {
    "label": pl.String,
    "answer": pl.String,
    "error": pl.String,
    "step_ids": pl.String,
    "step_speakers": pl.String,
    "characters": pl.Int64,
    "trace_hash": pl.String,
    "group": pl.Int64,  # where the trace is in traces.parquet
    "offset": pl.Int64,
}


@dataclass(frozen=True)
class Dataset:
    folder: Path

    @classmethod
    def ingest(cls, source: Source, results: Path) -> "Dataset":
        """Does nothing when this source was ingested before."""
        stamp = digest([FORMAT, VERSION, source.signature])[:12]
        dataset = cls(results / "data" / f"{source.benchmark.name}-{stamp}")
        if not (dataset.folder / "dataset.json").exists():
            try:
                with disk_errors():
                    dataset._write(source)
            except BaseException:
                with suppress(OSError):
                    dataset.folder.rmdir()
                raise
        return dataset

    def _write(self, source: Source) -> None:
        defects: Counter[str] = Counter()
        seen: set[tuple[str, str]] = set()
        with (
            writing(self.folder / "traces.parquet", TRACES) as traces,
            writing(self.folder / "labels.parquet", LABELS) as labels,
        ):
            for case in source.cases():
                key = {"subset": encodable(case.subset), "trace_id": encodable(case.trace_id)}
                if (case.subset, case.trace_id) in seen:
                    raise InputError(f"{source.origin}: more than one trace has the id {case.trace_id!r}")
                seen.add((case.subset, case.trace_id))
                defects.update(set(case.defects))
                plain = to_json(case.trace.to_dict()) if case.trace else None
                group, offset = traces.add(key | {"trace": plain})
                labels.add(
                    key | _about(case) | {"trace_hash": digest(plain), "group": group, "offset": offset}
                )
            if not seen:
                raise NoTraces(f"{source.origin}: holds no traces to judge")
        # Written last: it says that the rest is whole.
        write_text(
            self.folder / "dataset.json",
            to_json({"format": FORMAT, "defects": dict(sorted(defects.items()))}),
        )

    @cached_property
    def defects(self) -> dict[str, int]:
        """How many traces had each flaw that the reader handled."""
        return dict(read_json(self.folder / "dataset.json")["defects"])

    def sample(self, limit: int | None, seed: int) -> pl.DataFrame:
        """Rows of labels.parquet, in the source's order. A larger sample contains a smaller one."""
        cases = pl.read_parquet(self.folder / "labels.parquet")
        return cases[sorted(shuffled(cases, seed)[:limit])]

    def trace(self, case: dict[str, Any]) -> Trace | None:
        """The trace of a row of labels.parquet."""
        plain = _group(self.folder / "traces.parquet", case["group"])[case["offset"]].as_py()
        return Trace.from_dict(json.loads(plain)) if plain else None


def shuffled(cases: pl.DataFrame, seed: Any) -> list[int]:
    """Row numbers, in an order that depends on nothing but the seed and each row's id."""
    ranks = [digest([seed, *key]) for key in cases.select("subset", "trace_id").iter_rows()]
    return sorted(range(len(ranks)), key=ranks.__getitem__)


@lru_cache(maxsize=2)
def _group(path: Path, number: int) -> Any:
    with pq.ParquetFile(path) as file:
        return file.read_row_group(number, columns=["trace"], use_threads=False)["trace"]


def _about(case: Case) -> dict[str, Any]:
    steps = case.trace.steps if case.trace else ()
    return {
        "label": None if case.label is None else to_json(case.label),
        "answer": case.answer and encodable(case.answer),
        "error": case.error and encodable(case.error),
        "step_ids": to_json([step.id for step in steps]),
        "step_speakers": to_json([step.speaker for step in steps]),
        "characters": case.trace.characters if case.trace else 0,
    }
