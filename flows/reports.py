"""Gather what the page of a sweep, a table or a history says. Each is a group of runs."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import polars as pl

from autojudge.plumbing.files import write_text
from autojudge_flows.schedule.history import HistoryFolder
from autojudge_flows.series.cells import SeriesFolder
from autojudge_flows.table.paper import VARIANTS
from autojudge_flows.table.sheets import notes, sheets
from autojudge_tasks.report.accounts import accounts
from autojudge_tasks.report.pages import render_alone, write_page
from autojudge_tasks.report.plots import frontier_plot, trend_plot
from autojudge_tasks.report.run import Row
from autojudge_tasks.report.run import write_report as write_run_report
from autojudge_tasks.run.folder import RunFolder
from autojudge_tasks.run.manifests import has_manifest, kind_of
from autojudge_tasks.run.old_formats import upgrade_sweep

GROUPS = ("table", "sweep", "history")
MOST_PLOTS = 48
_PLOT_FILES = {"sweep": "frontier.svg", "history": "trend.svg"}
MOST_FIRINGS = 100


def write_report(folder: Path) -> None:
    """Write the report.html of a run or a group of runs, and a group's plots as a file of their own."""
    if (kind := kind_of(folder)) == "run":
        write_run_report(folder)
        return
    view = group_view(folder)
    write_page(folder, f"{kind}.html", **view)
    if kind in _PLOT_FILES:
        write_text(folder / _PLOT_FILES[kind], render_alone("plots.svg", **view))


def group_view(folder: Path) -> dict[str, Any]:
    return {"table": _table, "sweep": _sweep, "history": _history}[kind_of(folder)](folder)


def _sweep(folder: Path) -> dict[str, Any]:
    manifest = SeriesFolder(folder).manifest()
    numbers = {run.name: number for number, run in enumerate(manifest.runs, start=1)}
    rows = [
        row | {"number": numbers[row["cell"]]}
        for row in upgrade_sweep(SeriesFolder(folder).read()).to_dicts()
        if row["headline"] and row["status"] == "complete" and row["value"] is not None
    ]
    axis = manifest.cost_axis
    rankings = [
        sorted(ranking, key=lambda row: (row[axis] is None, row[axis]))
        for ranking in _grouped(rows, ("benchmark", "data", "subset", "metric"))
    ]
    unpriced = any(not row["cost_usd"] and row["tokens"] for row in rows)
    axes = list(dict.fromkeys([axis, *("tokens", "seconds") * unpriced]))
    panels = [[frontier_plot(ranking, one, ranked=one == axis) for one in axes] for ranking in rankings]
    runs = [RunFolder(folder / run.name) for run in manifest.runs]
    return {
        "manifest": manifest,
        **accounts(runs),
        "traces": sorted({run.manifest().data.traces for run in runs if run.exists}),
        "rankings": rankings,
        "panels": panels,
        "plots": [plot for panel in panels for plot in panel],
        "key": [f"{numbers[run.name]}: {run.label}" for run in manifest.runs],
        "explanation": "Bars are 95% intervals, the joined dots are the frontier, and a ring marks the "
        "recommended cell.",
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
        "sources_of": lambda sheet: list(map(_source_of, sheet.columns[sheet.words :])),
        # By the first two cells of a sheet's row.
        "empty": {(r["title"], r["metric_title"]): r["reason"] for r in rows if r["status"] == "no data"},
        "unfinished": {
            (r["title"], r["metric_title"]): r["reason"] for r in rows if "incomplete" in (r["reason"] or "")
        },
        "notes": list(notes(rows, manifest)),
    }


def _source_of(column: str) -> str:
    """Return where the figures in a sheet's column come from."""
    if column.startswith("paper") or column in ("own judge", "best"):
        return "Published"
    return "From the labels" if column in ("trivial", "ceiling") else "Measured here"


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
    trends = _grouped(
        rows.sort("started", maintain_order=True).to_dicts(), ("run", "subset", "protocol", "metric")
    )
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
        "explanation": "Bars are 95% intervals. A hollow dot is an incomplete or undecided scheduled run, "
        "and a ring a regression.",
    }


def _grouped(rows: Iterable[Row], keys: Sequence[str]) -> list[list[Row]]:
    groups: defaultdict[tuple[Any, ...], list[Row]] = defaultdict(list)
    for row in rows:
        groups[tuple(row[key] for key in keys)].append(row)
    return list(groups.values())
