"""This module adds up a metric's counts by trace, since a trace's repeats are not independent evidence."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from autojudge_benchmarks.base import Array, Judged, Metric


class Traces:
    """This holds rows in a fixed order, grouped by trace."""

    def __init__(self, rows: Sequence[Judged]) -> None:
        self.rows = sorted(rows, key=lambda row: (row.subset, row.trace_id, row.repeat))
        keys = [(row.subset, row.trace_id) for row in self.rows]
        self.keys = list(dict.fromkeys(keys))
        self.starts = [at for at, key in enumerate(keys) if at == 0 or key != keys[at - 1]]
        self.repeats = np.diff([*self.starts, len(keys)])

    def sums(self, values: NDArray[np.generic]) -> Array:
        """Return each trace's sum of the values, which are given for each row."""
        return np.add.reduceat(values.astype(float), self.starts)

    def counts(self, metric: Metric) -> Array:
        """Return each trace's counts, as the mean over its repeats."""
        counts = metric.counts
        if metric.included is not None:
            counts = np.where(metric.included[:, None], counts, 0)
        means: Array = self.sums(counts) / self.repeats[:, None]
        return means

    def included(self, metric: Metric) -> NDArray[np.bool_]:
        """Return whether the metric counts each trace."""
        if metric.included is None:
            return np.ones(len(self.keys), dtype=bool)
        return self.sums(metric.included) > 0

    def failing(self) -> Array:
        """Return each trace's share of repeats without a verdict."""
        failing: Array = self.sums(np.array([row.verdict is None for row in self.rows])) / self.repeats
        return failing

    def value(self, metric: Metric) -> float | None:
        """Return the metric's figure over all the traces, or None if it is undefined."""
        return defined(evaluate(metric, self.counts(metric).sum(axis=0)))


def evaluate(metric: Metric, sums: Array) -> Array:
    """Return the metric's figure for these summed counts, with NaN where it is undefined."""
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.asarray(metric.value(sums), dtype=float)


def defined(value: Array) -> float | None:
    """Return the value as a float, or None if it is not finite."""
    return float(value) if np.isfinite(value) else None
