"""This module plots figures with their intervals: against cost for a sweep, and over time for a history."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Literal

from autojudge_tasks.report.charts import Scale
from autojudge_tasks.report.run import Row
from autojudge_tasks.wording import amount, dollars, interval

Place = tuple[float, float]


@dataclass(frozen=True)
class Point:
    x: float
    figure: Row
    tooltip: str
    label: str = ""
    hollow: bool = False
    ring: Literal["good", "bad"] | None = None


@dataclass(frozen=True)
class Plot:
    title: str
    x_title: str
    x_ticks: dict[float, str]
    x: Scale
    points: Sequence[Point]
    line: Sequence[Place]
    levels: dict[str, float] = field(default_factory=dict)  # horizontal lines, by name

    @property
    def y_ticks(self) -> dict[float, str]:
        drawn = (point.figure[key] for point in self.points for key in ("value", "ci_low", "ci_high"))
        values = [value for value in (*drawn, *self.levels.values()) if value is not None] or [0, 1]
        count = any(point.figure["unit"] != "fraction" for point in self.points)
        return {y: f"{y:g}" if count else f"{100 * y:g}%" for y in _ticks(min(values), max(values))}

    @property
    def y(self) -> Scale:
        return Scale(max(self.y_ticks), min(self.y_ticks))

    @property
    def labels(self) -> dict[Place, list[str]]:
        """Return the labels by their place. Points that nearly coincide share one."""
        width, height = self.x.high - self.x.low, self.y.low - self.y.high
        labels: dict[Place, list[str]] = {}
        for point in (point for point in self.points if point.label):
            x, y = point.x, point.figure["value"]
            near = (at for at in labels if abs(at[0] - x) < width / 40 and abs(at[1] - y) < height / 20)
            labels.setdefault(next(near, (x, y)), []).append(point.label)
        return labels


def frontier_plot(rows: Sequence[Row]) -> Plot:
    """Plot the rows of sweep.parquet that are ranked together, but for those of unknown cost."""
    priced = sorted((row for row in rows if row["cost_usd"] is not None), key=lambda row: row["cost_usd"])
    frontier = [(row["cost_usd"], row["value"]) for row in priced if row["on_frontier"]]
    ticks = _ticks(0, 1.05 * max((row["cost_usd"] for row in priced), default=0), most=4)
    left_out = len(rows) - len(priced)
    return Plot(
        title=_title(rows[0]),
        x_title="Cost if run alone" + f" (left out for want of a price: {left_out})" * bool(left_out),
        x_ticks={x: f"${x:f}".rstrip("0").rstrip(".") for x in ticks},
        x=Scale(0, ticks[-1]),
        points=[
            Point(
                row["cost_usd"],
                row,
                f"{row['label']}: {_described(row)}, {dollars(row['cost_usd'])}",
                label=str(row["number"]),
                hollow=not row["on_frontier"],
                ring="good" if row["chosen"] else None,
            )
            for row in priced
        ],
        # In steps: money between two cells buys no more than the cheaper one does.
        line=[*frontier[:1], *(at for a, b in pairwise(frontier) for at in ((b[0], a[1]), b))],
        levels=_levels(trivial=rows[0]["baseline"]),
    )


def trend_plot(rows: Sequence[Row]) -> Plot:
    """Plot the rows of history.parquet for one figure, oldest first."""
    known = [(x, row) for x, row in enumerate(rows) if row["value"] is not None]
    last = len(rows) - 1
    references = [row["reference"] for row in rows if row["reference"] is not None]
    return Plot(
        title=_title(rows[0]),
        x_title="Firings in order, by start (UTC)",
        x_ticks={x: f"{rows[x]['started']:%b %d %H:%M}" for x in (0, last // 2 * (last > 3), last)},
        x=Scale(-0.5, last + 0.5),
        points=[
            Point(
                x,
                row,
                f"{row['firing']}: {_described(row)}",
                hollow=not row["complete"],
                ring="bad" if row["regression"] else None,
            )
            for x, row in known
        ],
        line=[(x, row["value"]) for x, row in known if row["complete"]],
        levels=_levels(trivial=rows[-1]["baseline"], baseline=references[-1] if references else None),
    )


def _title(row: Row) -> str:
    return " · ".join(filter(None, [row.get("run"), row["benchmark"], row["subset"], row["metric"]]))


def _described(row: Row) -> str:
    return f"{amount(row)} ({interval(row)})"


def _levels(**levels: float | None) -> dict[str, float]:
    return {name: level for name, level in levels.items() if level is not None}


def _ticks(low: float, high: float, most: int = 6) -> list[float]:
    """Return round numbers that span the range."""
    if high - low < 1e-9:
        low, high = min(low, 0), max(high, 1)
    power = 10.0 ** math.floor(math.log10((high - low) / most))
    step = next(power * factor for factor in (1, 2, 5, 10) if (high - low) / (power * factor) <= most)
    first, last = math.floor(round(low / step, 9)), math.ceil(round(high / step, 9))
    return [round(number * step, 12) for number in range(first, last + 1)]
