"""This module holds the two-sided tests that comparisons use, and the correction for making many."""

import math
from collections.abc import Sequence
from statistics import NormalDist

import numpy as np

from autojudge_benchmarks.base import Array, Metric
from autojudge_benchmarks.stats.intervals import ALPHA, SEED, Z, batches
from autojudge_benchmarks.stats.traces import evaluate

PERMUTATIONS = 10_000


def sign_flip_test(gains: Sequence[int]) -> float:
    """Return the exact p-value if each gain could as well have been a loss. For ±1, it is McNemar's."""
    chances = np.ones(1)  # of each sum that the positive gains could have
    for size in (abs(gain) for gain in gains if gain):
        chances = (np.pad(chances, (0, size)) + np.pad(chances, (size, 0))) / 2
    smaller = min(sum(gain for gain in gains if gain > 0), -sum(gain for gain in gains if gain < 0))
    return min(1.0, 2 * float(chances[: smaller + 1].sum()))


def permutation_test(metric: Metric, old: Array, new: Array) -> float:
    """Return the p-value if each trace's two sides could have been swapped. It is exact for few changes."""
    moves = (new - old)[(new != old).any(axis=1)]

    def gaps(swaps: Array) -> Array:
        moved = swaps @ moves
        # Rounded, so that a count that is back at zero is not left a little beside it.
        sums = [np.round(side, 9) for side in (new.sum(axis=0) - moved, old.sum(axis=0) + moved)]
        return np.abs(evaluate(metric, sums[0]) - evaluate(metric, sums[1]))

    size = len(moves)
    if size <= math.log2(PERMUTATIONS):
        draws = gaps(((np.arange(2**size)[:, None] >> np.arange(size)) & 1).astype(float))
    else:
        random = np.random.default_rng(SEED)
        swaps = (random.integers(2, size=(n, size)).astype(float) for n in batches(PERMUTATIONS, size))
        draws = np.concatenate([gaps(np.zeros((1, size))), *map(gaps, swaps)])
    # The first draw swaps nothing. One that leaves the figure undefined counts against significance.
    return float(np.mean(~(draws < draws[0] - 1e-9)))


def fisher_test(old: Array, new: Array) -> float:
    """Return twice the one-sided p-value of Fisher's exact test, given each trace's share of hits."""
    from scipy.stats import hypergeom

    if old.mean() > new.mean():
        old, new = new, old
    # Repeats give parts of a hit, which are rounded towards no difference.
    fewer, more = math.ceil(round(old.sum(), 6)), math.floor(round(new.sum(), 6))
    return min(1.0, 2 * float(hypergeom.cdf(fewer, len(old) + len(new), fewer + more, len(old))))


def holm(p_values: Sequence[float | None]) -> list[float | None]:
    """Return the p-values corrected for their number by Holm's method. None stays None."""
    ranked = sorted((p, at) for at, p in enumerate(p_values) if p is not None)
    adjusted: list[float | None] = [None] * len(p_values)
    highest = 0.0
    for rank, (p, at) in enumerate(ranked):
        adjusted[at] = highest = min(1.0, max(highest, (len(ranked) - rank) * p))
    return adjusted


def agreeing_with(p_value: float, change: float, low: float, high: float) -> tuple[float, float]:
    """Return the interval with its end nearer zero moved, if need be, to agree with the test about zero."""
    if p_value >= ALPHA:
        return min(low, 0.0), max(high, 0.0)
    if not low <= 0 <= high:
        return low, high
    # This is the bound that the p-value implies for a normal estimate.
    nearer = change * (1 + Z / NormalDist().inv_cdf(max(p_value, 1e-300) / 2))
    return (nearer, high) if change > 0 else (low, nearer)
