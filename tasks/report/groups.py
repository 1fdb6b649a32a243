"""This module gathers what the page of a sweep, a table or a history says. Each is a group of runs."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import polars as pl

from autojudge_tasks.manifests import has_manifest, kind_of
from autojudge_tasks.report.accounts import accounts
from autojudge_tasks.report.plots import frontier_plot, trend_plot
from autojudge_tasks.report.run import Row
from autojudge_tasks.runs.folder import RunFolder
from autojudge_tasks.schedule.history import HistoryFolder
from autojudge_tasks.series.cells import SeriesFolder
from autojudge_tasks.series.table.paper import VARIANTS
from autojudge_tasks.series.table.sheets import notes, sheets

MOST_PLOTS = 24
MOST_FIRINGS = 100


def group_view(folder: Path) -> dict[str, Any]:
    return {"table": _table, "sweep": _sweep, "history": _history}[kind_of(folder)](folder)


def _sweep(folder: Path) -> dict[str, Any]:
    manifest = SeriesFolder(folder).manifest()
    numbers = {run.name: number for number, run in enumerate(manifest.runs, start=1)}
    rows = [
        row | {"number": numbers[row["cell"]]}
        for row in SeriesFolder(folder).read().to_dicts()
        if row["headline"] and row["status"] == "complete" and row["value"] is not None
    ]
    rankings = _grouped(rows, ("benchmark", "data", "subset", "metric"))
    return {
        "manifest": manifest,
        **accounts(RunFolder(folder / run.name) for run in manifest.runs),
        "rankings": rankings,
        "plots": [frontier_plot(ranking) for ranking in rankings],
        "key": [f"{numbers[run.name]}: {run.label}" for run in manifest.runs],
        "explanation": "Bars: 95% intervals. Joined dots: the frontier. Ring: the cheapest cell not clearly "
        "worse than the best.",
    }


def _table(folder: Path) -> dict[str, Any]:
    manifest, rows = SeriesFolder(folder).manifest(), SeriesFolder(folder).read().to_dicts()
    measured = {
        f"{row['title']}: {row['metric_title']}": figures
        for row in rows
        if (
            figures := [_figure(row, variant) for variant in VARIANTS if row[f"{variant}_strict"] is not None]
        )
    }
    return {
        "manifest": manifest,
        **accounts(RunFolder(folder / run.name) for run in manifest.runs),
        "measured": measured,
        "sheets": sheets(rows, manifest),
        "notes": list(notes(rows, manifest)),
    }


def _figure(row: Row, variant: str) -> Row:
    """Return one variant's figure in the shape of a row of metrics.parquet."""
    ours = {"value": "strict", "ci_low": "strict_low", "ci_high": "strict_high", "coverage": "coverage"}
    return {column: row[f"{variant}_{source}"] for column, source in ours.items()} | {
        "metric": variant,
        "unit": "fraction",
        "n": row["n"],
        "baseline": row["trivial"],
        "baseline_name": row["trivial_name"],
        "ceiling": row["ceiling"],
        "published": row.get(f"paper_{variant}"),
    }


def _history(folder: Path) -> dict[str, Any]:
    manifest = HistoryFolder(folder).manifest()
    firings = manifest.firings[-MOST_FIRINGS:]
    rows = HistoryFolder(folder).read().filter(pl.col("firing").is_in([firing.name for firing in firings]))
    trends = _grouped(rows.sort("started", maintain_order=True).to_dicts(), ("run", "subset", "metric"))
    served = rows.select("firing", "served_models").drop_nulls().unique(maintain_order=True).to_dicts()
    return {
        "manifest": manifest,
        **accounts(
            RunFolder(folder / run) for run in rows["folder"].drop_nulls().unique(maintain_order=True)
        ),
        "firings": firings,
        "served": {g[0]["firing"]: [row["served_models"] for row in g] for g in _grouped(served, ["firing"])},
        "has_folder": lambda name: has_manifest(folder / name),
        "trends": trends,
        "plots": [trend_plot(trend) for trend in trends[:MOST_PLOTS]],
        "key": [],
        "explanation": "Bars: 95% intervals. Hollow dot: an incomplete firing. Red ring: a regression.",
    }


def _grouped(rows: Iterable[Row], keys: Sequence[str]) -> list[list[Row]]:
    groups: defaultdict[tuple[Any, ...], list[Row]] = defaultdict(list)
    for row in rows:
        groups[tuple(row[key] for key in keys)].append(row)
    return list(groups.values())
