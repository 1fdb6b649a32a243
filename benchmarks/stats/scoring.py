"""From verdicts and labels to figures, each beside its interval, coverage, baseline and ceiling."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

from autojudge_benchmarks.base import Array, Benchmark, Judged, Metric, Protocol
from autojudge_benchmarks.stats.intervals import Traces, evaluate, percentiles, resample, wilson

POOLED = "all"
FEW = 10  # With fewer hits or misses than this, the bootstrap interval of a share is too narrow.


@dataclass(frozen=True)
class Figure:
    """`n` counts traces, not repeats. What is undefined is None."""

    benchmark: str
    subset: str
    protocol: Protocol
    metric: str
    value: float | None
    ci_low: float | None
    ci_high: float | None
    n: int
    coverage: float
    baseline: float | None
    baseline_name: str | None
    ceiling: float | None
    unit: Literal["fraction", "count"]


def score(benchmark: Benchmark, rows: Sequence[Judged]) -> list[Figure]:
    return [
        figure
        for subset, traces in by_subset(benchmark, rows).items()
        for figure in _figures(benchmark, subset, traces)
    ]


def by_subset(benchmark: Benchmark, rows: Sequence[Judged]) -> dict[str, Traces]:
    """The subsets that have rows, in the benchmark's order, and then all of them if it pools them."""
    names = dict.fromkeys([*benchmark.subsets, *sorted({row.subset for row in rows})])
    groups = {name: [row for row in rows if row.subset == name] for name in names}
    if benchmark.pooled:
        groups[POOLED] = list(rows)
    return {name: Traces(group) for name, group in groups.items() if group}


def _figures(benchmark: Benchmark, subset: str, traces: Traces) -> Iterator[Figure]:
    rows = traces.rows

    def values(verdicts: Sequence[Any]) -> dict[tuple[str, str], float]:
        answered = [replace(row, verdict=verdict) for row, verdict in zip(rows, verdicts, strict=True)]
        found = {(m.protocol, m.name): traces.value(m) for m in benchmark.scorer(answered)}
        return {key: value for key, value in found.items() if value is not None}

    trivial = {name: values(verdicts) for name, verdicts in benchmark.baselines(rows).items()}
    ceilings = values([benchmark.best_verdict(row) for row in rows]) if benchmark.best_verdict else {}
    coverage = sum(row.verdict is not None for row in rows) / len(rows)

    for metric in benchmark.scorer(rows):
        key, ranked = (metric.protocol, metric.name), metric.better != "neither"
        rivals = {name: found[key] for name, found in trivial.items() if key in found and ranked}
        best = (min if metric.better == "lower" else max)(rivals, key=rivals.__getitem__, default=None)
        counts = traces.counts(metric)[traces.included(metric)]
        value = traces.value(metric)
        low, high = (None, None) if value is None or not len(counts) else _interval(metric, counts, value)
        yield Figure(
            benchmark=benchmark.name,
            subset=subset,
            protocol=metric.protocol,
            metric=metric.name,
            value=value,
            ci_low=low,
            ci_high=high,
            n=len(counts),
            coverage=coverage,
            baseline=None if best is None else rivals[best],
            baseline_name=best,
            ceiling=ceilings.get(key) if ranked else None,
            unit=metric.unit,
        )


def _interval(metric: Metric, counts: Array, value: float) -> tuple[float, float]:
    if metric.hits is not None and round(min(value, 1 - value) * len(counts), 6) < FEW:
        return wilson(value, len(counts))
    low, high = percentiles(evaluate(metric, resample(counts)), value)
    if high - low < 1e-12 and metric.unit == "fraction" and 0 <= value <= 1:
        # Every resample agrees, as with an F1 of 0 or 1. That is not certainty.
        return wilson(value, int(counts.any(axis=1).sum())) if counts.any() else (0.0, 1.0)
    return low, high
