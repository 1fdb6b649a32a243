"""Whether a candidate really differs from a baseline, on the same traces."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from autojudge.errors import InputError
from autojudge_benchmarks.base import Array, Benchmark, Judged, Metric, Protocol
from autojudge_benchmarks.stats.intervals import SEED, Traces, batches, evaluate, percentiles, resample
from autojudge_benchmarks.stats.scoring import POOLED, by_subset

ALPHA = 0.05
PERMUTATIONS = 10_000


@dataclass(frozen=True)
class Difference:
    """The candidate's figure less the baseline's. Where either is undefined, so is the rest.

    `fixed` and `broke` count the traces that are right more often and less often; only a yes-or-no
    metric has them. `regression` and `improvement` need `p_adjusted` to be under 0.05.
    """

    subset: str
    protocol: Protocol
    metric: str
    baseline: float | None
    candidate: float | None
    difference: float | None = None
    ci_low: float | None = None
    ci_high: float | None = None
    n: int = 0
    fixed: int | None = None
    broke: int | None = None
    p_value: float | None = None
    p_adjusted: float | None = None
    regression: bool = False
    improvement: bool = False


@dataclass(frozen=True)
class Flip:
    """A trace whose share of right repeats changed."""

    subset: str
    trace_id: str
    baseline: float
    candidate: float


def compare(
    benchmark: Benchmark,
    baseline: Sequence[Judged],
    candidate: Sequence[Judged],
    metrics: Sequence[str] | None = None,
) -> list[Difference]:
    """Each subset's difference in the named strict metrics, or else in the headline ones."""
    _check_paired(baseline, candidate)
    before, after = by_subset(benchmark, baseline), by_subset(benchmark, candidate)
    # One subset pooled is that subset again: a copy of its tests, and not more of them to correct for.
    copied = benchmark.pooled and len(before) == 2
    tests: list[tuple[Difference, Metric]] = []
    for subset in list(before)[: -1 if copied else None]:
        old, new = before[subset], after[subset]
        # Scored together as well, since counts can be swapped only if their columns mean the same.
        scored = [_strict(benchmark, rows) for rows in (old.rows, new.rows, old.rows + new.rows)]
        for name in dict.fromkeys(metrics or benchmark.headline):
            if all(name in side for side in scored):
                sides = [side[name] for side in scored]
                tests.append((_difference(subset, old, new, *sides), sides[0]))
    if unknown := [name for name in metrics or () if all(name != test.metric for test, _ in tests)]:
        known = ", ".join(_strict(benchmark, baseline)) if baseline else "none"
        raise InputError(f"{benchmark.name} has no strict metric {unknown[0]!r}; there are {known}")

    adjusted = holm([test.p_value for test, _ in tests])
    found = [_decided(test, metric, p) for (test, metric), p in zip(tests, adjusted, strict=True)]
    return found + [replace(test, subset=POOLED) for test in found if copied]


def flipped(benchmark: Benchmark, baseline: Sequence[Judged], candidate: Sequence[Judged]) -> list[Flip]:
    _check_paired(baseline, candidate)
    if not baseline:
        return []
    old, new = Traces(baseline), Traces(candidate)
    shares = [t.sums(np.array([benchmark.is_right(row) for row in t.rows])) / t.repeats for t in (old, new)]
    pairs = zip(old.keys, shares[0], shares[1], strict=True)
    return [Flip(*key, float(was), float(now)) for key, was, now in pairs if was != now]


def _check_paired(baseline: Sequence[Judged], candidate: Sequence[Judged]) -> None:
    old, new = ({(row.subset, row.trace_id): row.label for row in rows} for rows in (baseline, candidate))
    if alone := old.keys() ^ new.keys():
        raise InputError(
            f"the runs judged different traces: {len(alone)} in one only, such as {'/'.join(min(alone))}"
        )
    if changed := [key for key in old if old[key] != new[key]]:
        raise InputError(f"the runs have different labels, as for {'/'.join(min(changed))}")


def _strict(benchmark: Benchmark, rows: Sequence[Judged]) -> dict[str, Metric]:
    return {metric.name: metric for metric in benchmark.scorer(rows) if metric.protocol == "strict"}


def _difference(subset: str, old: Traces, new: Traces, was: Metric, now: Metric, both: Metric) -> Difference:
    kept = old.included(was) | new.included(now)
    found = Difference(subset, "strict", was.name, old.value(was), new.value(now), n=int(kept.sum()))
    if found.baseline is None or found.candidate is None or not found.n:
        return found
    change = found.candidate - found.baseline
    # Both sides get the same draws, which is what pairs them.
    draws = evaluate(now, resample(new.counts(now)[kept])) - evaluate(was, resample(old.counts(was)[kept]))
    low, high = percentiles(draws, change)
    found = replace(found, difference=change, ci_low=low, ci_high=high)

    if was.hits is None or now.hits is None or (old.included(was) != new.included(now)).any():
        cut = len(old.rows)
        counts = old.counts(_rows(both, slice(cut))), new.counts(_rows(both, slice(cut, None)))
        return replace(found, p_value=_permutation_test(both, counts[0][kept], counts[1][kept]))
    # In units that make every trace's share of right repeats a whole number.
    unit = math.lcm(*old.repeats, *new.repeats)
    gains = np.rint(unit * (_right(new, now) - _right(old, was)))[kept].astype(int).tolist()
    fixed, broke = sum(gain > 0 for gain in gains), sum(gain < 0 for gain in gains)
    return replace(found, fixed=fixed, broke=broke, p_value=_sign_flip_test(gains))


def _rows(metric: Metric, rows: slice) -> Metric:
    included = None if metric.included is None else metric.included[rows]
    return replace(metric, counts=metric.counts[rows], included=included)


def _right(traces: Traces, metric: Metric) -> Array:
    assert metric.hits is not None
    hits = metric.hits if metric.included is None else metric.hits & metric.included
    right: Array = traces.sums(hits) / traces.repeats
    return right


def _sign_flip_test(gains: Sequence[int]) -> float:
    """The exact two-sided p, if each gain could as well have been a loss. For gains of ±1, McNemar's."""
    chances = np.ones(1)  # of each sum that the positive gains could have
    for size in (abs(gain) for gain in gains if gain):
        chances = (np.pad(chances, (0, size)) + np.pad(chances, (size, 0))) / 2
    smaller = min(sum(gain for gain in gains if gain > 0), -sum(gain for gain in gains if gain < 0))
    return min(1.0, 2 * float(chances[: smaller + 1].sum()))


def _permutation_test(metric: Metric, old: Array, new: Array) -> float:
    """The two-sided p, if each trace's two sides could as well have been swapped. Exact for few changes."""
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


def holm(p_values: Sequence[float | None]) -> list[float | None]:
    ranked = sorted((p, at) for at, p in enumerate(p_values) if p is not None)
    adjusted: list[float | None] = [None] * len(p_values)
    highest = 0.0
    for rank, (p, at) in enumerate(ranked):
        adjusted[at] = highest = min(1.0, max(highest, (len(ranked) - rank) * p))
    return adjusted


def _decided(test: Difference, metric: Metric, p_adjusted: float | None) -> Difference:
    real = p_adjusted is not None and p_adjusted < ALPHA
    gain = (test.difference or 0) * {"higher": 1, "lower": -1, "neither": 0}[metric.better]
    return replace(test, p_adjusted=p_adjusted, regression=real and gain < 0, improvement=real and gain > 0)
