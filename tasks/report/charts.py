"""Place the bars inside a table's cells, in percentages, so that they fit any width."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Self

from autojudge_benchmarks.stats.paired import Difference

_DRAWN = ("value", "ci_low", "ci_high", "baseline", "ceiling")


@dataclass(frozen=True)
class Scale:
    """Turns a value into a percentage of the way from `low` to `high`."""

    low: float
    high: float

    def __call__(self, value: float) -> str:
        return f"{100 * ((value - self.low) / ((self.high - self.low) or 1)):.2f}%"

    @classmethod
    def of_figures(cls, figures: Iterable[Mapping[str, Any]]) -> Self:
        """Return a scale from 0 to 1, or from -1 where a figure such as kappa goes below zero."""
        drawn = (f.get(column) or 0 for f in figures if f["unit"] == "fraction" for column in _DRAWN)
        return cls(-1 if min(drawn, default=0) < 0 else 0, 1)

    @classmethod
    def of_differences(cls, differences: Iterable[Difference]) -> Self:
        """Return a scale that spans the intervals, with zero in the middle."""
        reach = max((abs(end or 0) for d in differences for end in (d.ci_low, d.ci_high)), default=0) or 1
        return cls(-reach, reach)
