"""This module names the files of a run's folder, and reads them back. results/README.md describes them."""

import json
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import polars as pl
from pydantic import BaseModel

from autojudge.schemas.output import OutputSchema
from autojudge.trace import Trace
from autojudge_benchmarks import registry
from autojudge_benchmarks.base import Benchmark, Judged, Scorer
from autojudge_benchmarks.scorers.fields import field_scorer
from autojudge_tasks.data.dataset import Dataset, task_columns
from autojudge_tasks.manifests import FORMAT, Summary, has_manifest, read_manifest, validating, write_manifest
from autojudge_tasks.parquet import Columns, columns, read_table
from autojudge_tasks.runs import format_1
from autojudge_tasks.runs.identity import Identity, Selection

Table = Literal["verdicts", "findings", "calls", "metrics", "scores", "labels", "unsampled", "themes"]
Key = tuple[str, str]  # a trace's subset and id

_KEYS = columns(pl.String, "run benchmark subset trace_id") | columns(pl.Int64, "repeat")
COLUMNS: dict[Table, Columns] = {
    "verdicts": _KEYS
    | columns(pl.String, "status verdict error")
    | columns(pl.Float64, "cost_usd")
    | columns(pl.String, "cause context evidence pool graph")
    | columns(pl.Float64, "agreement")
    | columns(pl.Boolean, "escalated right")
    | columns(pl.String, "trace_hash metadata runners_up")
    | columns(pl.Boolean, "fitted"),
    "findings": _KEYS | columns(pl.String, "judge instructions score justification evidence error"),
    "calls": _KEYS
    | columns(pl.String, "stage judge model served_model")
    | columns(pl.Int64, "input_tokens cached_tokens output_tokens")
    | columns(pl.Float64, "cost_usd saved_usd")
    | columns(pl.Boolean, "replayed")
    | columns(pl.Float64, "seconds")
    | columns(pl.String, "fault id")
    | columns(pl.List(pl.String), "concessions")
    | columns(pl.Boolean, "paid")
    | columns(pl.String, "batch"),
    "metrics": columns(pl.String, "run benchmark subset protocol metric")
    | columns(pl.Float64, "value ci_low ci_high")
    | columns(pl.Int64, "n")
    | columns(pl.Float64, "coverage baseline")
    | columns(pl.String, "baseline_name")
    | columns(pl.Float64, "ceiling")
    | columns(pl.String, "unit"),
    "scores": _KEYS
    | columns(pl.String, "protocol metric")
    | columns(pl.Float64, "value weight")
    | columns(pl.Boolean, "failed"),
    "themes": _KEYS | columns(pl.String, "theme description step quote verdicts_hash"),
}
_JSON_COLUMNS = ("verdict", "label", "evidence", "runners_up", "pool", "graph", "metadata")


class Data(BaseModel):
    """This describes the traces that a run holds."""

    hash: str
    labels_hash: str
    revision: str | None
    origin: str
    folder: str  # where the traces were last ingested, from the run's folder
    traces: int
    defects: dict[str, int]


class Manifest(BaseModel):
    """This is a run's manifest.json."""

    format: int = FORMAT
    kind: str = "run"
    id: str
    name: str
    created: str
    version: str
    benchmark: str
    settings: dict[str, Any]  # without secrets
    identity: Identity
    selection: Selection
    prompt_hash: str
    prompt_copy_hash: str | None = None  # of the files in the run's prompts/, to notice an edit
    data: Data
    taxonomy: str
    output_schema: dict[str, Any]
    notices: list[str] = []
    announced: list[str] = []  # the notices that arose while judging, and were shown then
    summary: Summary = Summary()

    @property
    def run(self) -> str:
        """Return the path from the results folder to the run's, which is the column `run` of its files."""
        return "/".join([*self.settings.get("within", ()), self.name])

    @property
    def verdict_schema(self) -> OutputSchema:
        """Return the schema as it was stored, without the checks that a user's new one goes through."""
        return OutputSchema(self.output_schema)

    @property
    def bundled_benchmark(self) -> Benchmark | None:
        """Return the run's benchmark, if it is one that ships with AutoJudge."""
        return registry.load(name) if (name := self.settings["benchmark"]) in registry.NAMES else None


@dataclass(frozen=True)
class RunFolder:
    """This reads a run from its folder, in today's format whichever release wrote it."""

    path: Path

    @property
    def exists(self) -> bool:
        """Return whether the folder has a manifest."""
        return has_manifest(self.path)

    @property
    def prompts(self) -> Path:
        """Return the folder that holds the run's copy of its prompts."""
        return self.path / "prompts"

    @property
    def reader_labels(self) -> Path:
        """Return the file for a reader's labels. It lies beside the run, whose folder is safe to delete."""
        path = self.path.resolve()
        return path.parent / "labels" / f"{path.name}.jsonl"

    def manifest(self) -> Manifest:
        """Return the run's manifest, or raise InputError if this is not a run's folder."""
        plain = read_manifest(self.path, ["run"], "a run")
        with validating(self.path):
            return Manifest(**format_1.upgrade_manifest(plain) if plain["format"] == 1 else plain)

    def save(self, manifest: Manifest) -> None:
        """Write the run's manifest."""
        write_manifest(self.path, manifest)

    def file(self, table: Table) -> Path:
        """Return the path of one of the run's Parquet files."""
        return self.path / f"{table}.parquet"

    def read(self, table: Table) -> pl.DataFrame:
        """Return one of the run's Parquet files, with today's columns."""
        if table == "unsampled" and not self.file(table).exists():
            return self.read("labels").clear()
        rows = read_table(self.file(table))
        if "run" not in rows:
            rows = rows.select(pl.lit(self.manifest().run).alias("run"), pl.all())
        if table == "labels" and "data" not in rows:
            return format_1.upgrade_labels(rows, self.manifest().data.folder)
        if table == "verdicts" and "trace_hash" not in rows:
            return format_1.upgrade_verdicts(rows, self.read("labels"))
        if table == "calls" and "paid" not in rows:
            return format_1.upgrade_calls(rows, self.manifest().summary.paid_usd)
        return rows

    @property
    def has_own_reader(self) -> bool:
        """Return whether loading the run's benchmark would execute a user's reader.py."""
        return self.manifest().settings["benchmark"] not in (None, *registry.NAMES)

    def scorer(self, *, run_reader: bool = True) -> Scorer:
        """Return the benchmark's scorer, or for a user's own traces one of the labelled fields.

        Without `run_reader`, a user's own benchmark is scored as own traces are, and its code is not run.
        """
        manifest = self.manifest()
        if (name := manifest.settings["benchmark"]) and (run_reader or not self.has_own_reader):
            return registry.load(name).scorer
        labels = self.read("labels")["label"].drop_nulls()
        return field_scorer(manifest.verdict_schema, map(json.loads, labels))

    def rows(self, without: Collection[Key] = ()) -> list[Judged]:
        """Return every row, with `{}` as the label of an unlabelled one and None for a missing verdict.

        The traces that the run's guidelines were fitted on are left out, and so are those in `without`.
        """
        return self._rows(self.read("labels"), without)

    def judged(self, without: Collection[Key] = ()) -> list[Judged]:
        """Return those of `rows` that have a label."""
        return self._rows(self.read("labels").drop_nulls("label"), without)

    def _rows(self, cases: pl.DataFrame, without: Collection[Key]) -> list[Judged]:
        verdicts = self.read("verdicts").select("subset", "trace_id", "repeat", "verdict")
        rows = verdicts.join(
            cases.filter(~pl.col("fitted")), on=["subset", "trace_id"], maintain_order="left"
        )
        return [
            as_judged(row, json.loads(row["verdict"] or "null"), row["repeat"])
            for row in rows.iter_rows(named=True)
            if (row["subset"], row["trace_id"]) not in without
        ]

    def all_labels(self) -> list[Judged]:
        """Return a row without a verdict for every labelled trace, those outside a sample included."""
        cases = pl.concat([self.read("labels"), self.read("unsampled")], how="diagonal")
        counted = cases.drop_nulls("label").filter(~pl.col("fitted"))
        return [as_judged(case, None, 0) for case in counted.iter_rows(named=True)]

    def fitted(self) -> set[Key]:
        """Return the traces that the run's guidelines were fitted on."""
        return set(self.read("labels").filter("fitted").select("subset", "trace_id").rows())

    def tasks(self) -> dict[Key, str]:
        """Return the start of each trace's task, on one line."""
        return self._task_column("task")

    def task_hashes(self) -> dict[Key, str]:
        """Return a hash of each trace's task, which is empty where the task is unknown."""
        return self._task_column("task_hash")

    def _task_column(self, column: str) -> dict[Key, str]:
        data = self.data_folder()

        def value(case: dict[str, Any]) -> str:
            if case[column] is not None:
                return str(case[column])
            dataset = Dataset(data / case["data"])  # Format 1 kept the task only with the trace.
            return task_columns(dataset.trace(case) if dataset.folder.exists() else None)[column]

        return {(c["subset"], c["trace_id"]): value(c) for c in self.read("labels").iter_rows(named=True)}

    def data_folder(self) -> Path:
        """Return the folder that holds the ingested data sets."""
        return (self.path / self.manifest().data.folder).resolve().parent

    def trace(self, subset: str, trace_id: str) -> Trace | None:
        """Return one of the run's traces, or None if it was unreadable or is not in the run."""
        cases = self.read("labels").filter(subset=subset, trace_id=trace_id).to_dicts()
        return Dataset(self.data_folder() / cases[0]["data"]).trace(cases[0]) if cases else None


def decoded(row: dict[str, Any]) -> dict[str, Any]:
    """Return a row of a run's files with its JSON columns parsed."""
    return row | {column: json.loads(row[column] or "null") for column in _JSON_COLUMNS if column in row}


def as_judged(case: dict[str, Any], verdict: Any, repeat: int) -> Judged:
    """Return a row of labels.parquet and its verdict as a scorer takes them."""
    label, ids, speakers = (json.loads(case[key] or "{}") for key in ("label", "step_ids", "step_speakers"))
    return Judged(case["subset"], case["trace_id"], label, verdict, repeat, ids, speakers)
