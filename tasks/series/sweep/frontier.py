"""This module writes sweep.parquet: each cell's figures and cost, and which cells no other beats on both."""

from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property
from typing import Any

import polars as pl

from autojudge.plumbing.text import digest, to_json
from autojudge_benchmarks.base import Judged
from autojudge_benchmarks.stats.scoring import POOLED, by_subset
from autojudge_tasks.parquet import Columns, writing
from autojudge_tasks.runs.comparison import difference_in
from autojudge_tasks.runs.folder import COLUMNS as RUN_COLUMNS
from autojudge_tasks.series.cells import Cell, CellStatus, Series, SeriesManifest

COLUMNS: Columns = {
    **dict.fromkeys(("cell", "label", "values", "status", "data"), pl.String),
    **RUN_COLUMNS["metrics"],
    "better": pl.String,
    "headline": pl.Boolean,
    **dict.fromkeys(("cost_usd", "paid_usd", "saved_usd", "points_per_dollar"), pl.Float64),
    "on_frontier": pl.Boolean,
    **dict.fromkeys(("from_best", "from_best_low", "from_best_high", "p_value"), pl.Float64),
    **dict.fromkeys(("clearly_worse", "chosen"), pl.Boolean),
}
_RANKED_TOGETHER = ("benchmark", "data", "subset", "protocol", "metric")

Row = dict[str, Any]


def write_sweep(series: Series, manifest: SeriesManifest) -> SeriesManifest:
    """Write sweep.parquet, and return the manifest with the grid and the choices added."""
    results = {
        cell.name: _Result(cell, status) for cell, status in zip(series.cells, manifest.runs, strict=True)
    }
    rows = [row for result in results.values() for row in result.rows()]
    rivals: defaultdict[tuple[str, ...], list[Row]] = defaultdict(list)
    for row in rows:
        if row["status"] == "complete" and row["value"] is not None and row["better"] != "neither":
            rivals[tuple(row[key] for key in _RANKED_TOGETHER)].append(row)

    choices = []
    for group in rivals.values():
        _mark_frontier(group)
        if group[0]["headline"]:
            choices.append(_choose(group, results))

    grid = {key: [cell.values[key] for cell in series.cells] for key in series.cells[0].values}
    settings = {key: _column(values) for key, values in grid.items() if key not in COLUMNS}
    columns = {**COLUMNS, **{key: column.dtype.base_type() for key, column in settings.items()}}
    with writing(series.folder.path / "sweep.parquet", columns) as table:
        for row in rows:
            at = list(results).index(row["cell"])
            table.add(row | {key: column[at] for key, column in settings.items()})

    notices = list(manifest.notices)
    if len({result.data for result in results.values()}) > 1:
        notices.append("The cells judged different data. Only those with the same data are ranked together.")
    if any(status.summary.cost_usd is None for status in manifest.runs):
        notices.append("A cell whose cost is unknown is on no frontier, and is never named the cheapest.")
    distinct = {key: list({to_json(v): v for v in values}.values()) for key, values in grid.items()}
    return manifest.model_copy(update={"grid": distinct, "choices": choices, "notices": notices})


class _Result:
    """This gives the rows of sweep.parquet for one cell."""

    def __init__(self, cell: Cell, status: CellStatus) -> None:
        self.job, self.status = cell.job, status
        hashes = self.job.data_hashes
        if self.job.folder.exists:  # It may also hold traces that have left the source.
            data = self.job.folder.manifest().data
            hashes = data.hash, data.labels_hash
        self.data = digest(hashes)[:8]

    @cached_property
    def judged(self) -> list[Judged]:
        return self.job.folder.judged()

    def rows(self) -> Iterator[Row]:
        status, scorer = self.status, self.job.source.scorer
        cost = None if status.status == "not run" else status.summary.cost_usd
        about = {"cell": status.name, "label": status.label, "values": to_json(status.values)}
        about |= {"status": status.status, "data": self.data, "benchmark": self.job.source.name}
        for figure in list(self._figures()) or [{}]:
            row: Row = dict.fromkeys(COLUMNS) | figure | about
            row |= {
                "cost_usd": cost,
                "paid_usd": status.summary.paid_usd,
                "on_frontier": False,
                "chosen": False,
            }
            row["saved_usd"] = None if cost is None else status.summary.saved_usd
            row["headline"] = row["protocol"] == "strict" and row["metric"] in scorer.headline
            gains = status.status == "complete" and row["better"] == "higher" and row["unit"] == "fraction"
            if gains and cost and row["value"] is not None:
                row["points_per_dollar"] = 100 * row["value"] / cost
            yield row

    def _figures(self) -> Iterator[Row]:
        scorer = self.job.source.scorer
        if self.status.status == "not run":
            subsets = [*self.job.cases["subset"].unique(maintain_order=True), *[POOLED] * scorer.pooled]
            for subset in subsets:
                yield from ({"subset": subset, "protocol": "strict", "metric": m} for m in scorer.headline)
            return
        better = {
            (subset, metric.protocol, metric.name): metric.better
            for subset, traces in by_subset(scorer, self.judged).items()
            for metric in scorer.metrics(traces.rows)
        }
        figures = self.job.folder.read("metrics").filter(~pl.col("metric").str.contains("/length:"))
        for figure in figures.iter_rows(named=True):
            key = figure["subset"], figure["protocol"], figure["metric"]
            yield figure | {"better": better.get(key, "neither")}


def _merit(row: Row) -> float:
    """Return the value with higher as better, rounded so that the order of a sum breaks no tie."""
    return float(round(row["value"] if row["better"] == "higher" else -row["value"], 12))


def _cost(row: Row) -> float:
    return float("inf") if row["cost_usd"] is None else float(round(row["cost_usd"], 12))


def _mark_frontier(rows: list[Row]) -> None:
    points = {(_cost(row), _merit(row)) for row in rows}
    for row in rows:
        own = _cost(row), _merit(row)
        beaten = any(cost <= own[0] and merit >= own[1] for cost, merit in points - {own})
        row["on_frontier"] = row["cost_usd"] is not None and not beaten


def _choose(rows: list[Row], results: dict[str, _Result]) -> Row:
    """Mark and return the cheapest cell that is not clearly worse than the best.

    The tests are not corrected for their number, which would make it easier for a worse cell to pass.
    """
    best = max(rows, key=lambda row: (_merit(row), -_cost(row)))
    scorer, subset = results[best["cell"]].job.source.scorer, best["subset"]

    def judged(row: Row) -> list[Judged]:
        return [one for one in results[row["cell"]].judged if subset in (one.subset, POOLED)]

    for row in rows:
        found = difference_in(scorer, judged(best), judged(row), best["metric"])
        row |= {"from_best": found.difference, "from_best_low": found.ci_low, "from_best_high": found.ci_high}
        row |= {"p_value": found.p_value, "clearly_worse": found.regression}
    fit = [row for row in rows if not row["clearly_worse"] and row["cost_usd"] is not None]
    cheapest = min(fit, key=lambda row: (_cost(row), -_merit(row)), default=None)
    if cheapest:
        cheapest["chosen"] = True
    about = {key: best[key] for key in _RANKED_TOGETHER}
    return about | {"cells": len(rows), "best": best["cell"], "cheapest": cheapest and cheapest["cell"]}


def _column(values: list[Any]) -> pl.Series:
    """Return a setting's value in each cell. Lists and tables become JSON text."""
    return pl.Series([to_json(v) if isinstance(v, list | dict) else v for v in values], strict=False)
