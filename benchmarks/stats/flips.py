"""List the traces on which two runs differ, for each metric."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from autojudge_benchmarks.base import Array, Judged, Metric, Scorer
from autojudge_benchmarks.stats.paired import SIGN, Pair, check_paired
from autojudge_benchmarks.stats.traces import Traces, defined, evaluate


@dataclass(frozen=True)
class MetricFlip:
    """A trace on which a metric got better or worse, with a repeat of each run that shows it."""

    subset: str
    trace_id: str
    metric: str
    change: Literal["fixed", "wrong", "failed"]  # "failed" is worse with more repeats that have no verdict
    baseline: float | None  # the metric on this trace alone, where that is defined
    candidate: float | None
    baseline_repeat: int
    candidate_repeat: int


def metric_flips(
    scorer: Scorer,
    baseline: Sequence[Judged],
    candidate: Sequence[Judged],
    metrics: Sequence[str] | None = None,
) -> list[MetricFlip]:
    """Return the flips in the named strict metrics, or else in the headline ones."""
    check_paired(baseline, candidate)
    if not baseline:
        return []
    pairs = Pair.each(scorer, Traces(baseline), Traces(candidate), metrics or scorer.headline)
    return [flip for pair in pairs for flip in _flips(pair)]


def _flips(pair: Pair) -> Iterator[MetricFlip]:
    """Yield the traces that would move the figure if they alone had changed."""
    old, new = pair.old.counts(pair.was), pair.new.counts(pair.now)
    # Among the traces of both runs, since in one alone an F1 of 0 hides a new false alarm.
    others = old.sum(axis=0) + new.sum(axis=0) - old

    def merit(counts: Array) -> Array:
        return np.nan_to_num(evaluate(pair.was, counts)) * SIGN[pair.was.better]

    gains = merit(others + new) - merit(others + old)
    fails_more = pair.new.failing() > pair.old.failing()
    for at in np.flatnonzero(np.abs(gains) > 1e-12):
        change: Literal["fixed", "wrong", "failed"]
        change = "fixed" if gains[at] > 0 else "failed" if fails_more[at] else "wrong"

        def repeat(traces: Traces, metric: Metric, *, best: bool, failed: bool, at: int = int(at)) -> int:
            rows = range(traces.starts[at], traces.starts[at] + traces.repeats[at])
            merits = merit(others[at] + metric.counts[rows.start : rows.stop]) * (-1 if best else 1)
            ranked = zip(merits, (traces.rows[row] for row in rows), strict=True)
            return min((value, (row.verdict is None) != failed, row.repeat) for value, row in ranked)[2]

        yield MetricFlip(
            *pair.old.keys[at],
            pair.was.name,
            change,
            defined(evaluate(pair.was, old[at])),
            defined(evaluate(pair.now, new[at])),
            repeat(pair.old, pair.was, best=change != "fixed", failed=False),
            repeat(pair.new, pair.now, best=change == "fixed", failed=change == "failed"),
        )
