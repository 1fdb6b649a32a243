"""A run's folder: its files, their columns, and reading them back. results/README.md describes them."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import polars as pl
from filelock import FileLock, Timeout
from pydantic import BaseModel

from autojudge.errors import InputError
from autojudge.objective import Objective
from autojudge.plumbing.files import reading
from autojudge.trace import Trace
from autojudge_benchmarks import registry
from autojudge_benchmarks.base import Benchmark, Judged
from autojudge_benchmarks.reading.labels import labelled_benchmark
from autojudge_tasks.dataset import Dataset
from autojudge_tasks.manifests import read_manifest, write_manifest
from autojudge_tasks.parquet import Columns, read_table
from autojudge_tasks.source import OWN

FORMAT = 1


def _columns(kind: type[pl.DataType], names: str) -> dict[str, type[pl.DataType]]:
    return dict.fromkeys(names.split(), kind)


_KEYS = _columns(pl.String, "benchmark subset trace_id") | _columns(pl.Int64, "repeat")
COLUMNS: dict[str, Columns] = {
    "verdicts": _KEYS
    | _columns(pl.String, "status verdict error")
    | _columns(pl.Float64, "cost_usd")
    | _columns(pl.String, "cause context evidence pool graph")
    | _columns(pl.Float64, "agreement")
    | _columns(pl.Boolean, "escalated right"),
    "findings": _KEYS | _columns(pl.String, "judge instructions score justification evidence error"),
    "calls": _KEYS
    | _columns(pl.String, "stage judge model served_model")
    | _columns(pl.Int64, "input_tokens cached_tokens output_tokens")
    | _columns(pl.Float64, "cost_usd saved_usd")
    | _columns(pl.Boolean, "replayed")
    | _columns(pl.Float64, "seconds")
    | _columns(pl.String, "fault id"),
    "metrics": _columns(pl.String, "benchmark subset protocol metric")
    | _columns(pl.Float64, "value ci_low ci_high")
    | _columns(pl.Int64, "n")
    | _columns(pl.Float64, "coverage baseline")
    | _columns(pl.String, "baseline_name")
    | _columns(pl.Float64, "ceiling")
    | _columns(pl.String, "unit"),
}


class Summary(BaseModel):
    """Where a run stands. A cost is None where a price is unknown."""

    ok: int = 0
    partial: int = 0
    failed: int = 0
    pending: int = 0
    lost_to_outage: int = 0
    calls: int = 0
    replayed: int = 0
    cost_usd: float | None = 0  # of every call that the run used: what it would cost alone
    paid_usd: float | None = 0  # what this run paid, across resumes
    saved_usd: float | None = 0  # by the provider's cache
    unconfirmed_usd: float | None = 0  # the most that unanswered requests can have cost
    unconfirmed_calls: int = 0
    stopped: str | None = None

    @property
    def complete(self) -> bool:
        """Whether its figures measure the judge, and not the machinery."""
        return not (self.pending or self.lost_to_outage)

    @property
    def shortfall(self) -> str:
        return self.stopped or f"{self.failed} traces failed, and {self.partial} are partial"

    @property
    def clean(self) -> bool:
        return not (self.partial or self.failed or self.pending or self.stopped)


class Data(BaseModel):
    hash: str  # of the traces that the run judges
    labels_hash: str
    revision: str | None
    origin: str
    folder: str  # where the traces are, from the run's folder
    traces: int
    defects: dict[str, int]


class Manifest(BaseModel):
    format: int = FORMAT
    kind: str = "run"
    id: str
    name: str
    created: str
    version: str
    benchmark: str
    settings: dict[str, Any]  # without secrets
    identity: dict[str, Any]  # all that affects the verdicts
    prompt_hash: str
    data: Data
    taxonomy: str
    output_schema: dict[str, Any]
    notices: list[str] = []
    summary: Summary = Summary()


@dataclass(frozen=True)
class RunFolder:
    path: Path

    @property
    def exists(self) -> bool:
        return (self.path / "manifest.json").exists()

    def manifest(self) -> Manifest:
        return read_manifest(self.path, Manifest, ["run"], "a run")

    def save(self, manifest: Manifest) -> None:
        write_manifest(self.path, manifest)

    def file(self, table: str) -> Path:
        return self.path / f"{table}.parquet"

    def read(self, table: str) -> pl.DataFrame:
        """verdicts, findings, calls, metrics or labels."""
        return read_table(self.file(table))

    def benchmark(self) -> Benchmark:
        """As the run knew it, with its taxonomy and schema."""
        manifest = self.manifest()
        objective = Objective.of(manifest.taxonomy, manifest.output_schema)
        if name := manifest.settings["benchmark"]:
            return replace(registry.load(name), own_objective=objective)
        labels = self.read("labels").drop_nulls("label").select("trace_id", "label")
        return labelled_benchmark(
            OWN, objective, {key: json.loads(label) for key, label in labels.iter_rows()}
        )

    def judged(self) -> list[Judged]:
        """Every labelled row. One that failed or is pending stays in, without a verdict."""
        verdicts = self.read("verdicts").select("subset", "trace_id", "repeat", "verdict")
        rows = verdicts.join(
            self.read("labels").drop_nulls("label"), on=["subset", "trace_id"], maintain_order="left"
        )
        return [
            as_judged(row, json.loads(row["verdict"] or "null"), row["repeat"])
            for row in rows.iter_rows(named=True)
        ]

    def trace(self, subset: str, trace_id: str) -> Trace | None:
        case = self.read("labels").filter(subset=subset, trace_id=trace_id)
        dataset = Dataset((self.path / self.manifest().data.folder).resolve())
        with reading(dataset.folder):
            return dataset.trace(case.row(0, named=True)) if len(case) else None


def as_judged(case: dict[str, Any], verdict: Any, repeat: int) -> Judged:
    """From a row of labels.parquet."""
    label, ids, speakers = (json.loads(case[key] or "{}") for key in ("label", "step_ids", "step_speakers"))
    return Judged(case["subset"], case["trace_id"], label, verdict, repeat, ids, speakers)


@contextmanager
def in_use(folder: Path) -> Iterator[None]:
    """Keeps other processes out. The system holds the lock, so it ends with the process."""
    folder.mkdir(parents=True, exist_ok=True)
    lock = FileLock(folder / ".lock", timeout=0)
    try:
        lock.acquire()
    except Timeout:
        raise InputError(
            f"{folder} is in use by another process; wait for it, or choose another --name"
        ) from None
    try:
        yield
    finally:
        lock.release()
