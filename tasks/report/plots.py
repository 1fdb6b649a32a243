"""This module plots figures with their intervals: against cost for a sweep, and over time for a history."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Literal

from autojudge.plumbing.text import one_line
from autojudge_tasks.report.charts import Scale
from autojudge_tasks.report.run import Row
from autojudge_tasks.wording import amount, dollars, interval

Place = tuple[float, float]

WIDE_RANGE = 15  # If the dearest costs this many times the cheapest, the axis is logarithmic.
# A plot is as wide as its page lets it be, so labels are kept clear at each of these widths, in pixels.
HEIGHT, WIDTHS = 220, (270, 460, 1020)
_AXES = {
    "cost_usd": ("Cost if run alone", "$"),
    "tokens": ("Tokens read and written", ""),
    "seconds": ("Seconds of all requests", ""),
}


@dataclass(frozen=True)
class Label:
    """A label belongs to a place in the plot, and has its middle some pixels away from that."""

    x: float
    y: float
    text: str
    dx: float = 0
    dy: float = 0


@dataclass(frozen=True)
class Point:
    """A point is one figure, with its interval, at a place on the horizontal axis."""

    x: float
    figure: Row
    tooltip: str
    label: str = ""
    hollow: bool = False
    ring: Literal["good", "bad"] | None = None


@dataclass(frozen=True)
class Plot:
    """A plot holds all that plot.html draws."""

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
    def labels(self) -> list[Label]:
        """Return the points' labels, each on the side where it covers least. Points that touch share one."""
        x, y = self.x.share, self.y.share
        texts: dict[Place, list[str]] = {}
        for point in (point for point in self.points if point.label):
            here = point.x, point.figure["value"]
            near = (
                at for at in texts if abs(x(at[0]) - x(here[0])) < 0.02 and abs(y(at[1]) - y(here[1])) < 0.04
            )
            texts.setdefault(next(near, here), []).append(point.label)

        def box(label: Label, width: int) -> tuple[float, float, float, float]:
            """Return the label's middle, half its width and half its height, in pixels."""
            return (
                x(label.x) * width + label.dx,
                y(label.y) * HEIGHT + label.dy,
                max(10, 3.5 * len(label.text)),
                9,
            )

        taken = [Label(point.x, point.figure["value"], "") for point in self.points]

        def overlaps(label: Label) -> int:
            pairs = ((box(label, width), box(other, width)) for other in taken for width in WIDTHS)
            return sum(abs(a[0] - b[0]) < a[2] + b[2] and abs(a[1] - b[1]) < a[3] + b[3] for a, b in pairs)

        for at, names in texts.items():
            text = one_line(", ".join(names), 20)
            sides = [side * (11 + max(10, 3.5 * len(text))) for side in (1, -1)]
            beside = [(dx, dy) for dy in (-9, 9) for dx in sides]
            tries = (Label(*at, text, *away) for away in (*beside, *((0, dy) for dy in (-19, 19, -38, 38))))
            taken.append(min(tries, key=overlaps))
        return taken[len(self.points) :]


def frontier_plot(rows: Sequence[Row], axis: str = "cost_usd", *, ranked: bool = True) -> Plot:
    """Plot the rows of sweep.parquet that are ranked together against a column, where that is known.

    `ranked` says that this is the column that their frontier is on.
    """
    known = sorted((row for row in rows if row[axis] is not None), key=lambda row: row[axis])
    frontier = [(row[axis], row["value"]) for row in known if ranked and row["on_frontier"]]
    least, most = (known[0][axis], known[-1][axis]) if known else (0, 0)
    log = 0 < least < most / WIDE_RANGE
    ticks = _powers(least, most) if log else _ticks(0, 1.05 * most, most=4)
    title, unit = _AXES[axis]
    left_out = len(rows) - len(known)

    def exactly(x: float) -> str:
        return dollars(x) if unit else f"{x:,.0f} {axis}"

    def number(x: float) -> str:
        return unit + (
            f"{x / 1e6:g}M" if x >= 1e6 else f"{x / 1e3:g}k" if x >= 1e3 else f"{x:f}".rstrip("0").rstrip(".")
        )

    return Plot(
        title=_title(rows[0]),
        x_title=title + ", log scale" * log + f" ({left_out} unknown)" * bool(left_out),
        x_ticks={x: number(x) for x in ticks},
        x=Scale(ticks[0], ticks[-1], log),
        points=[
            Point(
                row[axis],
                row,
                f"{row['label']}: {_described(row)}, {exactly(row[axis])}",
                label=str(row["number"]),
                hollow=ranked and not row["on_frontier"],
                ring="good" if row["chosen"] else None,
            )
            for row in known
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
    run = row["run"] if "firing" in row else None  # In a sweep, each row has a run of its own.
    corrected = "corrected" if row.get("protocol") == "corrected" else None
    return " · ".join(filter(None, [run, row["benchmark"], row["subset"], row["metric"], corrected]))


def _described(row: Row) -> str:
    return f"{amount(row)} ({interval(row)})"


def _levels(**levels: float | None) -> dict[str, float]:
    return {name: level for name, level in levels.items() if level is not None}


def _powers(low: float, high: float) -> list[float]:
    """Return five powers of ten at most that span the range."""
    first, last = math.floor(math.log10(low)), math.ceil(math.log10(high))
    step = math.ceil((last - first) / 4)
    return [10.0**power for power in range(first, last + step, step)]


def _ticks(low: float, high: float, most: int = 6) -> list[float]:
    """Return round numbers that span the range."""
    if high - low < 1e-9:
        low, high = min(low, 0), max(high, 1)
    power = 10.0 ** math.floor(math.log10((high - low) / most))
    step = next(power * factor for factor in (1, 2, 5, 10) if (high - low) / (power * factor) <= most)
    first, last = math.floor(round(low / step, 9)), math.ceil(round(high / step, 9))
    return [round(number * step, 12) for number in range(first, last + 1)]
