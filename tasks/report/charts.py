"""Charts place things in percentages, so that they fit any width and their text keeps its size."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Self

from autojudge_benchmarks.stats.paired import Difference

_DRAWN = ("value", "ci_low", "ci_high", "baseline", "ceiling")


@dataclass(frozen=True)
class Scale:
    """A scale turns a value into a percentage of the way from `low` to `high`."""

    low: float
    high: float
    log: bool = False

    def __call__(self, value: float) -> str:
        return f"{100 * self.share(value):.2f}%"

    def share(self, value: float) -> float:
        """Return how far along the scale a value is, from 0 to 1."""
        low, high, at = (math.log(x) if self.log else x for x in (self.low, self.high, value))
        return (at - low) / ((high - low) or 1)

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
