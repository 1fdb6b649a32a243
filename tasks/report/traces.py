"""This module lists a run's traces, each with its verdict, label and evidence."""

import json
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import polars as pl

from autojudge.plumbing.text import one_line
from autojudge_tasks.runs.folder import RunFolder, decoded

OUTCOMES = ("right", "wrong", "failed", "unlabelled", "pending")
OUTCOME = (
    pl.when(pl.col("status").is_in(["failed", "pending"]))
    .then("status")
    .otherwise(pl.col("right").replace_strict({True: "right", False: "wrong"}, default="unlabelled"))
    .alias("outcome")
)
MOST_OF_EACH = 200  # in a report, which should stay small enough to send
_LONGEST_TEXT = 600
_LONGEST_VALUE = 5000


class Listing:
    def __init__(self, folder: RunFolder) -> None:
        labels = folder.read("labels").select("subset", "trace_id", "label")
        verdicts = folder.read("verdicts").drop("pool", "graph").with_columns(OUTCOME)
        self._rows = verdicts.join(labels, on=["subset", "trace_id"], how="left", maintain_order="left")

    @cached_property
    def counts(self) -> dict[str, int]:
        """Return the number of rows with each outcome that occurs."""
        return {name: count for name in OUTCOMES if (count := int((self._rows["outcome"] == name).sum()))}

    def first_of_each(self) -> list[dict[str, Any]]:
        return _decoded(self._rows.filter(pl.int_range(pl.len()).over("outcome") < MOST_OF_EACH))

    def page(self, outcome: str, start: int, size: int) -> list[dict[str, Any]]:
        return _decoded((self._rows.filter(outcome=outcome) if outcome else self._rows).slice(start, size))


def brief(value: Any, fields: Sequence[str]) -> str:
    """Return the scored fields of a verdict or label, on one line."""
    if not isinstance(value, dict):
        return ""
    parts = []
    for name in [name for name in fields if name in value] or value:
        item = value[name]
        text = item if isinstance(item, str) else json.dumps(item, ensure_ascii=False)
        parts.append(f"{name} ({len(item)})" if isinstance(item, list | dict) else f"{name} {text}")
    return one_line(" · ".join(parts), 90)


def _decoded(rows: pl.DataFrame) -> list[dict[str, Any]]:
    return [decoded(row) for row in rows.iter_rows(named=True)]


def shortened(value: Any) -> Any:
    """Return a JSON value cut to a bounded size. Whatever is left out, an ellipsis says so."""
    left = _LONGEST_VALUE

    def shorten(value: Any) -> Any:
        nonlocal left
        left -= 20  # for the markup around it
        if isinstance(value, str):
            left -= min(len(value), _LONGEST_TEXT)
            return value if len(value) <= _LONGEST_TEXT else value[:_LONGEST_TEXT] + "…"
        if isinstance(value, list):
            items = [shorten(item) for item in value if left > 0]
            return items + [f"… and {len(value) - len(items):,} more"] * (len(items) < len(value))
        if isinstance(value, dict):
            fields = {shorten(name): shorten(item) for name, item in value.items() if left > 0}
            missing = len(value) - len(fields)
            return fields | {"…": f"and {missing:,} more"} if missing else fields
        return value

    return shorten(value)
