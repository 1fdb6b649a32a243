"""A sweep's or table's results for Python, and the opening of any folder of results."""

from dataclasses import dataclass
from pathlib import Path

import polars as pl

from autojudge.errors import InputError
from autojudge_flows.series.cells import SeriesFolder
from autojudge_tasks.run.manifests import Summary, kind_of
from autojudge_tasks.run.result import RunResult


@dataclass(frozen=True)
class SeriesResult:
    """Reads a sweep's or table's results from its folder."""

    folder: Path

    @property
    def summary(self) -> Summary:
        """Return the summary of all the runs together."""
        return SeriesFolder(self.folder).manifest().summary

    @property
    def notices(self) -> list[str]:
        """Return the caveats that go with the figures."""
        return SeriesFolder(self.folder).manifest().notices

    @property
    def rows(self) -> pl.DataFrame:
        """Return sweep.parquet or table.parquet."""
        return SeriesFolder(self.folder).read()

    @property
    def runs(self) -> dict[str, RunResult]:
        """Return the runs that have begun, by the names of their folders."""
        folders = SeriesFolder(self.folder).runs()
        return {name: RunResult(run.path) for name, run in folders.items() if run.file("metrics").exists()}

    @property
    def verdicts(self) -> pl.DataFrame:
        """Return the verdicts of all the runs, with each one's folder name in the column `run`."""
        return _stacked({name: run.verdicts for name, run in self.runs.items()})

    @property
    def metrics(self) -> pl.DataFrame:
        """Return the metrics of all the runs, with each one's folder name in the column `run`."""
        return _stacked({name: run.metrics for name, run in self.runs.items()})


def open_run(folder: str | Path) -> RunResult | SeriesResult:
    """Return the results in the folder of a run, sweep or table. No model or key is needed."""
    path = Path(folder).expanduser()
    if (kind := kind_of(path)) == "history":
        raise InputError(f"{path}: is the folder of a schedule; give the folder of one of its runs")
    if kind == "optimize":
        raise InputError(f"{path}: is the folder of a search; open its report.html")
    return RunResult(path) if kind == "run" else SeriesResult(path)


def _stacked(frames: dict[str, pl.DataFrame]) -> pl.DataFrame:
    named = [frame.with_columns(run=pl.lit(name)) for name, frame in frames.items()]
    return pl.concat(named, how="diagonal_relaxed") if named else pl.DataFrame()
