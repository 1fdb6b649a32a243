"""A schedule's folder holds a folder for each firing, and their history. docs/schedules.md describes it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any, Literal

import polars as pl
from pydantic import BaseModel

from autojudge.plumbing.files import replacing
from autojudge_tasks.run.manifests import FORMAT, has_manifest, read_manifest, validating, write_manifest
from autojudge_tasks.run.old_formats import upgrade_history
from autojudge_tasks.run.parquet import read_table

# A row is one figure of one run of one firing. A firing that judged nothing is only in the manifest.
COLUMNS: dict[str, Any] = {
    "firing": pl.String,
    "started": pl.Datetime("us", "UTC"),
    "complete": pl.Boolean,  # of the whole firing; if not, its figures entered no gate
    "run": pl.String,  # which run of a table or sweep, the same in every firing; else empty
    "folder": pl.String,  # the run's, from the schedule's
    "served_models": pl.String,  # as the provider named them, joined by ", "
    "traces": pl.Int64,
    "cost_usd": pl.Float64,  # of the run, and so the same in all its rows
    # As in metrics.parquet: the strict headline metrics, and for own traces the rates, such as
    # "success=true". A run with neither has the one metric "coverage".
    "benchmark": pl.String,
    "subset": pl.String,
    "metric": pl.String,
    "value": pl.Float64,
    "ci_low": pl.Float64,
    "ci_high": pl.Float64,
    "n": pl.Int64,
    "coverage": pl.Float64,
    "baseline": pl.Float64,  # the best trivial predictor
    "unit": pl.String,
    # Against the schedule's baseline; null where the figure entered no gate.
    "reference": pl.Float64,  # the baseline's value
    "difference": pl.Float64,
    "difference_low": pl.Float64,
    "difference_high": pl.Float64,
    "p_adjusted": pl.Float64,
    "regression": pl.Boolean,
    "reference_coverage": pl.Float64,
    "protocol": pl.String,  # strict, or for a rate judged or corrected
}
_TAKEN: dict[str, Any] = {"firing": pl.String, "content_hashes": pl.List(pl.String)}


class Firing(BaseModel):
    """One measurement of a schedule's config. Messages call it a scheduled run, and the files a firing."""

    name: str  # its folder
    measurement: str
    # One that is open is going on, or is to be resumed. One that is undecided has too few new traces.
    status: Literal["open", "complete", "undecided", "incomplete", "empty"] = "open"
    started: datetime
    ended: datetime | None = None
    attempts: int = 0
    since: datetime | None = None  # the range of its traces in Langfuse
    until: datetime | None = None
    paid_usd: float | None = 0
    baseline: str | None = None  # what it was compared with: a firing's name, or a path
    regressions: list[str] = []  # a sentence each
    note: str | None = None  # why it is not complete, or could not be compared
    new_baseline: str | None = None  # why it took the place of the baseline
    could_have_missed: str | None = None  # what its gate, which it passed, leaves open
    remarks: list[str] = []  # what its sample and its comparison say beside the result
    waiting: bool = False  # It is open, with a batch submitted.
    notify_error: str | None = None

    @property
    def failed(self) -> bool:
        """Return whether it found a regression, or could not test for one."""
        return bool(self.regressions or (self.note and self.status not in ("empty", "undecided")))


class History(BaseModel):
    """A schedule's manifest.json."""

    format: int = FORMAT
    kind: str = "history"
    name: str
    version: str = ""
    config: str = ""  # the file's path
    gated: bool = True  # not without labels, unless it is known which verdicts are good
    baseline: str | None = None  # as in a firing; None until one is complete
    since: datetime | None = None  # where its traces in Langfuse begin, if the config does not say
    firings: list[Firing] = []  # oldest first

    @property
    def unfinished(self) -> Firing | None:
        """Return the firing that is still open, if any."""
        return next((firing for firing in self.firings if firing.status == "open"), None)


@dataclass(frozen=True)
class HistoryFolder:
    """Reads and writes a schedule's history."""

    path: Path

    def empty(self) -> History:
        """Return the history before the first firing."""
        return History(name=self.path.name)

    def manifest(self) -> History:
        """Return the history, which is empty before the first firing."""
        if not has_manifest(self.path):
            return self.empty()
        with validating(self.path):
            return History(**read_manifest(self.path, ["history"], "a schedule; choose another --name"))

    def save(self, history: History) -> None:
        """Write the manifest."""
        write_manifest(self.path, history)

    def read(self) -> pl.DataFrame:
        """Return history.parquet, with today's columns whichever release wrote it."""
        if not (file := self.path / "history.parquet").exists():
            return pl.DataFrame(schema=COLUMNS)
        return upgrade_history(read_table(file, "restore it, or move it away"))

    def put(self, firing: Firing, rows: Sequence[Mapping[str, Any]]) -> None:
        """Write a firing's rows, in place of any that it has from before a crash."""
        self._replace("history.parquet", self.read(), firing, pl.DataFrame(rows, schema=COLUMNS))

    def taken(self) -> dict[str, set[str]]:
        """Return the content hashes of the new traces that each firing took, by its name."""
        return {name: set(hashes) for name, hashes in self._read_taken().iter_rows()}

    def take(self, firing: Firing, contents: set[str]) -> None:
        """Record the new traces that a firing takes. Kept here, they outlast the firing's own folder."""
        row = pl.DataFrame([(firing.name, sorted(contents))], schema=_TAKEN, orient="row")
        self._replace("taken.parquet", self._read_taken(), firing, row)

    def _read_taken(self) -> pl.DataFrame:
        file = self.path / "taken.parquet"
        return read_table(file, "restore it") if file.exists() else pl.DataFrame(schema=_TAKEN)

    def _replace(self, file: str, before: pl.DataFrame, firing: Firing, rows: pl.DataFrame) -> None:
        others = before.filter(pl.col("firing") != firing.name)
        with replacing(self.path / file) as scratch:
            pl.concat([others, rows]).write_parquet(scratch, use_pyarrow=True)
