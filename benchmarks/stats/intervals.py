"""Resampling by trace, and the 95% intervals that come of it."""

from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from autojudge_benchmarks.base import Array, Judged, Metric

RESAMPLES = 2000
SEED = 0
_Z = 1.959963984540054
_CELLS = 2**20  # how many random draws are held at once


class Traces:
    """Rows in a fixed order, grouped by trace: the repeats of a trace are not independent evidence."""

    def __init__(self, rows: Sequence[Judged]) -> None:
        self.rows = sorted(rows, key=lambda row: (row.subset, row.trace_id, row.repeat))
        keys = [(row.subset, row.trace_id) for row in self.rows]
        self.keys = list(dict.fromkeys(keys))
        self._starts = [at for at, key in enumerate(keys) if at == 0 or key != keys[at - 1]]
        self.repeats = np.diff([*self._starts, len(keys)])

    def sums(self, values: NDArray[np.generic]) -> Array:
        return np.add.reduceat(values.astype(float), self._starts)

    def counts(self, metric: Metric) -> Array:
        """Each trace's counts, as the mean over its repeats."""
        counts = metric.counts
        if metric.included is not None:
            counts = np.where(metric.included[:, None], counts, 0)
        means: Array = self.sums(counts) / self.repeats[:, None]
        return means

    def included(self, metric: Metric) -> NDArray[np.bool_]:
        if metric.included is None:
            return np.ones(len(self.keys), dtype=bool)
        return self.sums(metric.included) > 0

    def value(self, metric: Metric) -> float | None:
        return defined(evaluate(metric, self.counts(metric).sum(axis=0)))


def evaluate(metric: Metric, sums: Array) -> Array:
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.asarray(metric.value(sums), dtype=float)


def defined(value: Array) -> float | None:
    return float(value) if np.isfinite(value) else None


def batches(draws: int, size: int) -> Iterator[int]:
    """Split `draws` draws of `size` numbers each into batches that take little memory."""
    step = max(1, _CELLS // size)
    return (min(step, draws - start) for start in range(0, draws, step))


def resample(counts: Array) -> Array:
    """The summed counts of each resample of the traces. Equally many traces get the same draws."""
    random = np.random.default_rng(SEED)
    size = len(counts)
    sums = []
    for draws in batches(RESAMPLES, size):
        picks = random.integers(size, size=(draws, size)) + size * np.arange(draws)[:, None]
        sums.append(np.bincount(picks.ravel(), minlength=draws * size).reshape(draws, size) @ counts)
    return np.concatenate(sums)


def percentiles(values: Array, estimate: float) -> tuple[float, float]:
    """The middle 95% of the defined values, stretched to the estimate: rare classes bias a macro-F1."""
    values = values[np.isfinite(values)]
    low, high = np.quantile(values, [0.025, 0.975]) if len(values) else (estimate, estimate)
    return min(float(low), estimate), max(float(high), estimate)


def wilson(share: float, n: int) -> tuple[float, float]:
    centre = (share + _Z**2 / (2 * n)) / (1 + _Z**2 / n)
    half = _Z * (share * (1 - share) / n + _Z**2 / (4 * n**2)) ** 0.5 / (1 + _Z**2 / n)
    return max(0.0, min(centre - half, share)), min(1.0, max(centre + half, share))
