"""This module says what each run of a series would use alone, whichever runs came before it.

A provider's cache makes a later run cheaper than an earlier one with the same prompts. The bill does not
say which run warmed it, so every call is priced as if there were no cache.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from autojudge.records import total
from autojudge_benchmarks.base import Array
from autojudge_tasks.run.folder import RunFolder

_TOKENS = ("input_tokens", "cached_tokens", "output_tokens")


@dataclass(frozen=True)
class Usage:
    """This is what a run's requests add up to. The cost is None where a price is unknown."""

    cost_usd: float | None
    input_tokens: int
    output_tokens: int
    seconds: float


def usage_alone(runs: Mapping[str, RunFolder]) -> dict[str, Usage]:
    """Return the usage of each run that has written its calls."""
    columns = ("model", *_TOKENS, "cost_usd", "saved_usd", "seconds")
    calls = {
        name: run.read("calls").select(columns) for name, run in runs.items() if run.file("calls").exists()
    }
    billed = pl.concat(calls.values()).drop_nulls("cost_usd").partition_by("model") if calls else []
    discounts = {rows["model"][0]: _cache_discount(rows) for rows in billed}

    def uncached(call: dict[str, Any]) -> float | None:
        saved = call["saved_usd"] if call["cached_tokens"] else 0
        if not saved and (discount := discounts.get(call["model"])) is not None:
            saved = discount * call["cached_tokens"]
        return total([call["cost_usd"], saved])

    def usage(rows: pl.DataFrame) -> Usage:
        cost = total(map(uncached, rows.iter_rows(named=True)))
        read, written, seconds = rows.select("input_tokens", "output_tokens", "seconds").sum().row(0)
        return Usage(cost and round(cost, 10), read, written, seconds)

    return {name: usage(rows) for name, rows in calls.items()}


def _cache_discount(calls: pl.DataFrame) -> float | None:
    """Return what a model's bills take off for each cached token, or None if they do not show it.

    It serves where the provider states each call's cost, and no price list has the model's cache.
    """
    if not calls["cost_usd"].sum():
        return 0
    tokens: Array = calls.select(_TOKENS).to_numpy().astype(float)
    if np.linalg.matrix_rank(tokens) == np.linalg.matrix_rank(tokens[:, [0, 2]]):
        return None
    prices, *_ = np.linalg.lstsq(tokens, calls["cost_usd"].to_numpy())
    return max(0.0, -float(prices[1]))
