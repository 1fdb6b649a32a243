"""This module writes sweep.parquet: each cell's figures and cost, and which cells no other beats on both."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import polars as pl

from autojudge.plumbing.text import digest, to_json
from autojudge_benchmarks.base import Judged
from autojudge_benchmarks.stats.scoring import POOLED, by_subset
from autojudge_flows.series.cells import Cell, CellStatus, Series, SeriesManifest
from autojudge_flows.sweep.recommendation import Candidate, Recommendation, recommend
from autojudge_tasks.run.folder import COLUMNS as RUN_COLUMNS
from autojudge_tasks.run.parquet import Columns, writing
from autojudge_tasks.run.wording import counted
from autojudge_tasks.score.comparison import difference_in

COLUMNS: Columns = {
    **dict.fromkeys(("run", "cell", "label", "values", "status", "data"), pl.String),
    **RUN_COLUMNS["metrics"],
    "better": pl.String,
    "headline": pl.Boolean,
    **dict.fromkeys(("cost_usd", "paid_usd", "saved_usd", "points_per_dollar"), pl.Float64),
    "on_frontier": pl.Boolean,
    **dict.fromkeys(("from_best", "from_best_low", "from_best_high", "p_value"), pl.Float64),
    **dict.fromkeys(("clearly_worse", "chosen", "within_margin"), pl.Boolean),
    **dict.fromkeys(("input_tokens", "output_tokens", "tokens"), pl.Int64),
    **dict.fromkeys(("seconds", "subset_cost_usd"), pl.Float64),
}
_RANKED_TOGETHER = ("benchmark", "data", "subset", "protocol", "metric")

Row = dict[str, Any]


def write_sweep(series: Series, manifest: SeriesManifest) -> SeriesManifest:
    """Write sweep.parquet, and return the manifest with the grid and the answer added."""
    results = {
        cell.name: _Result(cell, status, f"{series.run_name}/{cell.name}")
        for cell, status in zip(series.cells, manifest.runs, strict=True)
    }
    ranked = [result for result in results.values() if result.is_ranked]
    # Models that a user hosts have no price, and then tokens are what they cost.
    axis = "tokens" if ranked and not any(r.status.summary.cost_usd for r in ranked) else "cost_usd"
    recommendations = _recommendations(list(results.values()), axis, series.config.margin)

    rows = [row for result in results.values() for row in result.rows()]
    rivals: defaultdict[tuple[str, ...], list[Row]] = defaultdict(list)
    for row in rows:
        if results[row["cell"]].is_ranked and row["value"] is not None and row["better"] != "neither":
            rivals[tuple(row[key] for key in _RANKED_TOGETHER)].append(row)
        if row["headline"] and (found := recommendations.get(row["data"])):
            row |= {"chosen": row["cell"] == found.recommended, "within_margin": row["cell"] in found.within}

    choices = []
    for group in rivals.values():
        _mark_frontier(group, axis)
        if group[0]["headline"]:
            choices.append(_test_against_best(group, results, axis))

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
    if axis == "tokens":
        notices.append("No cell has a price, so the cheapest is the one with the fewest tokens.")
    elif any(status.summary.cost_usd is None for status in manifest.runs):
        notices.append("A cell whose cost is unknown is on no frontier, and is never recommended.")
    if empty := [
        r.status.label for r in results.values() if r.status.status == "complete" and not r.is_ranked
    ]:
        notices.append(f"These cells have no verdict, and are not ranked: {'; '.join(empty)}.")

    overall = _overall(list(recommendations.values()))
    return manifest.model_copy(
        update={
            "grid": {key: list({to_json(v): v for v in values}.values()) for key, values in grid.items()},
            "choices": choices,
            "notices": notices,
            "margin": series.config.margin,
            "cost_axis": axis,
            **{key: getattr(overall, key) for key in ("answer", "recommended", "best", "traces_needed")},
        }
    )


def _recommendations(results: Sequence["_Result"], axis: str, margin: float) -> dict[str, Recommendation]:
    """Return the answer for each set of traces, by its hash."""
    groups: defaultdict[str, list[_Result]] = defaultdict(list)
    for result in results:
        groups[result.data].append(result)

    def answer(group: list[_Result]) -> Recommendation:
        if unfinished := sum(result.status.status != "complete" for result in group):
            # The cells that are left may be the best.
            cells = f"{unfinished} of {counted(len(group), 'cell')}"
            return Recommendation(f"No cell is recommended yet, with {cells} unfinished.")
        if not (ranked := [result for result in group if result.is_ranked]):
            return Recommendation("No cell is recommended, since none has a verdict.")
        fitted = {key for result in ranked for key in result.spec.folder.fitted()}
        candidates = [result.candidate(axis, fitted) for result in ranked]
        if not candidates[0].rows:
            return Recommendation("No cell is recommended, since there are no labels to test them on.")
        found = recommend(ranked[0].spec.source.scorer, candidates, margin)
        left_out = f" Guidelines were fitted on {counted(len(fitted), 'trace')}, which are left out."
        return replace(found, answer=found.answer + left_out * bool(fitted))

    return {data: answer(groups[data]) for data in sorted(groups)}


def _overall(recommendations: Sequence[Recommendation]) -> Recommendation:
    """Return the sweep's answer. Cells on different traces have no common one."""
    if len(recommendations) == 1:
        return recommendations[0]
    each = " ".join(f"Set {n}: {found.answer}" for n, found in enumerate(recommendations, start=1))
    return Recommendation(f"The cells judged {len(recommendations)} different sets of traces. {each}")


class _Result:
    """This gives the rows of sweep.parquet for one cell."""

    def __init__(self, cell: Cell, status: CellStatus, run: str) -> None:
        self.spec, self.status, self.run = cell.spec, status, run
        hashes = self.spec.data_hashes
        if self.spec.folder.exists:  # It may also hold traces that have left the source.
            data = self.spec.folder.manifest().data
            hashes = data.hash, data.labels_hash
        self.data = digest(hashes)[:8]

    @cached_property
    def judged(self) -> list[Judged]:
        """Return the cell's labelled rows."""
        return self.spec.folder.judged()

    @property
    def is_ranked(self) -> bool:
        """Return whether the cell is complete and has a verdict."""
        return self.status.status == "complete" and bool(self.status.summary.ok + self.status.summary.partial)

    def candidate(self, axis: str, without: set[tuple[str, str]]) -> Candidate:
        """Return the cell as a candidate for the recommendation, without these traces."""
        cost = self.status.tokens if axis == "tokens" else self.status.summary.cost_usd
        rows = [row for row in self.judged if (row.subset, row.trace_id) not in without]
        return Candidate(self.status.name, self.status.label, cost, rows)

    def rows(self) -> Iterator[Row]:
        """Yield a row for each of the cell's figures, or one without a figure."""
        status, scorer = self.status, self.spec.source.scorer
        cost = None if status.status == "not run" else status.summary.cost_usd
        about: Row = {"cell": status.name, "label": status.label, "values": to_json(status.values)}
        about |= {"status": status.status, "data": self.data, "benchmark": self.spec.source.name}
        about |= status.model_dump(include={"input_tokens", "output_tokens", "seconds"})
        about |= {"run": self.run, "tokens": status.tokens}
        for figure in list(self._figures()) or [{}]:
            row: Row = dict.fromkeys(COLUMNS) | figure | about
            row |= {
                "cost_usd": cost,
                "paid_usd": status.summary.paid_usd,
                "on_frontier": False,
                "chosen": False,
            }
            row["saved_usd"] = None if cost is None else status.summary.saved_usd
            whole = row["subset"] == POOLED
            row["subset_cost_usd"] = cost if whole else status.summary.subset_cost_usd.get(row["subset"])
            row["headline"] = row["protocol"] == "strict" and row["metric"] in scorer.headline
            gains = status.status == "complete" and row["better"] == "higher" and row["unit"] == "fraction"
            if gains and cost and row["value"] is not None:
                row["points_per_dollar"] = 100 * row["value"] / cost
            yield row

    def _figures(self) -> Iterator[Row]:
        """Yield the run's figures, or the headline ones without values if it has not begun."""
        scorer = self.spec.source.scorer
        if self.status.status == "not run":
            subsets = [*self.spec.cases["subset"].unique(maintain_order=True), *[POOLED] * scorer.pooled]
            for subset in subsets:
                yield from ({"subset": subset, "protocol": "strict", "metric": m} for m in scorer.headline)
            return
        better = {
            (subset, metric.protocol, metric.name): metric.better
            for subset, traces in by_subset(scorer, self.judged).items()
            for metric in scorer.metrics(traces.rows)
        }
        figures = self.spec.folder.read("metrics").filter(~pl.col("metric").str.contains("/length:"))
        for figure in figures.iter_rows(named=True):
            key = figure["subset"], figure["protocol"], figure["metric"]
            yield figure | {"better": better.get(key, "neither")}


def _merit(row: Row) -> float:
    """Return the value with higher as better, rounded so that the order of a sum breaks no tie."""
    return float(round(row["value"] if row["better"] == "higher" else -row["value"], 12))


def _cost(row: Row, axis: str) -> float:
    """Return the cell's cost, with an unknown one as the dearest."""
    return float("inf") if row[axis] is None else float(row[axis])


def _mark_frontier(rows: list[Row], axis: str) -> None:
    """Mark the rows that no other equals or beats in both cost and value."""
    points = {(_cost(row, axis), _merit(row)) for row in rows}
    for row in rows:
        own = _cost(row, axis), _merit(row)
        beaten = any(cost <= own[0] and merit >= own[1] for cost, merit in points - {own})
        row["on_frontier"] = row[axis] is not None and not beaten


def _test_against_best(rows: list[Row], results: dict[str, _Result], axis: str) -> Row:
    """Add to each row its paired difference from the best of them, and return which that is."""
    best = max(rows, key=lambda row: (_merit(row), -_cost(row, axis), row["cell"]))
    scorer, subset = results[best["cell"]].spec.source.scorer, best["subset"]
    keys = ({(one.subset, one.trace_id) for one in results[row["cell"]].judged} for row in rows)
    common = set.intersection(*keys)  # A cell leaves out the traces that its guidelines were fitted on.

    def judged(row: Row) -> list[Judged]:
        every = results[row["cell"]].judged
        return [
            one for one in every if subset in (one.subset, POOLED) and (one.subset, one.trace_id) in common
        ]

    for row in rows if judged(best) else ():
        found = difference_in(scorer, judged(best), judged(row), best["metric"])
        row |= {"from_best": found.difference, "from_best_low": found.ci_low, "from_best_high": found.ci_high}
        row |= {"p_value": found.p_value, "clearly_worse": found.regression}
    chosen = next((row["cell"] for row in rows if row["chosen"]), None)
    about = {key: best[key] for key in _RANKED_TOGETHER}
    return about | {"cells": len(rows), "best": best["cell"], "cheapest": chosen}


def _column(values: list[Any]) -> pl.Series:
    """Return a setting's value in each cell. Lists and tables become JSON text."""
    return pl.Series([to_json(v) if isinstance(v, list | dict) else v for v in values], strict=False)
