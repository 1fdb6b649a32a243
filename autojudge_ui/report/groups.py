"""What the pages of a sweep, a table and a history say. Each holds runs, in folders of their own."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import polars as pl

from autojudge.errors import InputError
from autojudge.plumbing.files import read_json
from autojudge_tasks.folder import RunFolder
from autojudge_tasks.history import HistoryFolder
from autojudge_tasks.parquet import read_table
from autojudge_tasks.series import SeriesFolder
from autojudge_ui.report.accounts import accounts
from autojudge_ui.report.plots import frontier_plot, trend_plot
from autojudge_ui.report.run import Row

KINDS = ("run", "table", "sweep", "history")
MOST_PLOTS = 24
MOST_FIRINGS = 100


def kind_of(folder: Path) -> str:
    manifest = read_json(folder / "manifest.json")
    if not isinstance(manifest, dict) or manifest.get("kind") not in KINDS:
        raise InputError(f"{folder}: not the folder of a run, table, sweep or schedule")
    return str(manifest["kind"])


def group_view(folder: Path) -> dict[str, Any]:
    return {"table": _table, "sweep": _sweep, "history": _history}[kind_of(folder)](folder)


def _sweep(folder: Path) -> dict[str, Any]:
    manifest = SeriesFolder(folder).manifest()
    numbers = {run.name: number for number, run in enumerate(manifest.runs, start=1)}
    rows = [
        row | {"number": numbers[row["cell"]]}
        for row in _rows(folder / "sweep.parquet")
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
    from autojudge_tasks.table.paper import VARIANTS
    from autojudge_tasks.table.sheets import notes, sheets

    manifest, rows = SeriesFolder(folder).manifest(), _rows(folder / "table.parquet")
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
    """In the shape of a row of metrics.parquet."""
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
        "has_folder": lambda name: (folder / name / "manifest.json").exists(),
        "trends": trends,
        "plots": [trend_plot(trend) for trend in trends[:MOST_PLOTS]],
        "key": [],
        "explanation": "Bars: 95% intervals. Hollow dot: an incomplete firing. Red ring: a regression.",
    }


def _rows(file: Path) -> list[Row]:
    """There are none until the first pass over the runs has ended."""
    return read_table(file).to_dicts() if file.exists() else []


def _grouped(rows: Iterable[Row], keys: Sequence[str]) -> list[list[Row]]:
    groups: defaultdict[tuple[Any, ...], list[Row]] = defaultdict(list)
    for row in rows:
        groups[tuple(row[key] for key in keys)].append(row)
    return list(groups.values())
