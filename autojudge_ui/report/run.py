"""What a run's page says about its figures, its cost and its failures."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import polars as pl

from autojudge_benchmarks.base import Benchmark
from autojudge_tasks.folder import RunFolder
from autojudge_tasks.scores import QUALITY

Row = dict[str, Any]


def run_view(folder: RunFolder, benchmark: Benchmark) -> dict[str, Any]:
    manifest, figures = folder.manifest(), folder.read("metrics").to_dicts()
    main = headline(figures, benchmark.headline)
    groups: defaultdict[str, defaultdict[str, list[Row]]] = defaultdict(lambda: defaultdict(list))
    for figure in figures:
        groups["headline" if figure in main else _group(figure)][figure["subset"]].append(figure)
    calls = folder.read("calls")
    return {
        "manifest": manifest,
        "summary": manifest.summary,
        "benchmark": benchmark,
        "figures": groups,
        "stages": _stages(calls),
        "tokens": calls.select("input_tokens", "cached_tokens", "output_tokens").sum().row(0, named=True),
        "served_models": calls["served_model"].drop_nulls().unique().sort().to_list(),
        "failures": _failures(folder.read("verdicts")),
    }


def headline(figures: Sequence[Row], names: Sequence[str]) -> list[Row]:
    """The strict figures of these names; if there are none, those of the scorer's first metric."""
    strict = [figure for figure in figures if _group(figure) == "strict"]
    named = [figure for figure in strict if figure["metric"] in names]
    return named or [figure for figure in strict if figure["metric"] == strict[0]["metric"]]


def _group(figure: Row) -> str:
    if figure["metric"] in QUALITY:
        return "quality"
    return "length" if "/length:" in figure["metric"] else str(figure["protocol"])


def _stages(calls: pl.DataFrame) -> list[Row]:
    cost = pl.col("cost_usd")
    return (
        calls.group_by("stage", maintain_order=True)
        .agg(
            pl.col("input_tokens", "cached_tokens", "output_tokens").sum(),
            calls=pl.len(),
            # A sum that left out an unknown price would pass for the whole.
            cost_usd=pl.when(cost.null_count() == 0).then(cost.sum()),
        )
        .to_dicts()
    )


def _failures(verdicts: pl.DataFrame) -> list[Row]:
    return (
        verdicts.filter(pl.col("status").is_in(["failed", "partial"]))
        .group_by("cause", maintain_order=True)
        .agg(
            failed=(pl.col("status") == "failed").sum(),
            partial=(pl.col("status") == "partial").sum(),
            example=pl.col("error").first(),
        )
        .sort("failed", "partial", descending=True, maintain_order=True)
        .to_dicts()
    )
