"""This module tests whether rates differ between two runs on different traces, such as two releases."""

from collections import defaultdict
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from autojudge.errors import InputError
from autojudge.schemas.output import OutputSchema
from autojudge_benchmarks.base import Array, Better, Judged, Metric, Scorer
from autojudge_benchmarks.scorers.verdicts import text_key
from autojudge_benchmarks.stats import metrics
from autojudge_benchmarks.stats.intervals import SEED, draw_metric
from autojudge_benchmarks.stats.paired import COVERAGE, Difference, Pair, decide
from autojudge_benchmarks.stats.rates import JUDGED, Rate, rates_of
from autojudge_benchmarks.stats.scoring import POOLED
from autojudge_benchmarks.stats.significance import agreeing_with, fisher_test
from autojudge_benchmarks.stats.traces import Traces

Tasks = Mapping[tuple[str, str], Hashable]  # each trace's task, or a hash of it, by subset and trace id

_MATCHED = 0.8  # Pairing leaves out the traces without a partner, so it needs this share of each run.
_PLAIN = Scorer(metrics=lambda rows: ())


@dataclass(frozen=True)
class RateComparison:
    """This holds the difference in each rate and in coverage."""

    differences: list[Difference]  # the gated rates, then coverage, then the other rates
    paired: bool  # whether the rates are of traces matched by task; then `n` counts the pairs


def compare_rates(
    schema: OutputSchema,
    baseline: Sequence[Judged],
    candidate: Sequence[Judged],
    *,
    good: Sequence[str] = (),
    bad: Sequence[str] = (),
    tasks: tuple[Tasks, Tasks] | None = None,
) -> RateComparison:
    """Compare every rate over all subsets together.

    `good` and `bad` name rates, such as `success=true`. A clear fall in a good one, rise in a bad one or
    loss of coverage is a regression. Good values of one field count together, as one rate.
    """
    if not baseline or not candidate:
        raise InputError("a run without traces cannot be compared")
    gated: dict[Rate, Better] = dict.fromkeys(_joined(named_rates(schema, good)), "higher")
    gated |= dict.fromkeys(named_rates(schema, bad), "lower")
    others: dict[Rate, Better] = {rate: "neither" for rate in rates_of(schema) if rate not in gated}
    whole = Traces(baseline), Traces(candidate)
    judged = [[row for row in rows if row.verdict is not None] for rows in (baseline, candidate)]
    matched = _matched(judged[0], judged[1], *tasks) if tasks else None
    old, new = (Traces(rows or every.rows) for rows, every in zip(matched or judged, whole, strict=True))
    covered = _unpaired(Pair(*whole, *(_coverage(traces.rows) for traces in whole)))

    def test(rate: Rate, better: Better) -> Difference:
        pair = Pair(old, new, rate.metric(old.rows, better), rate.metric(new.rows, better))
        return pair.difference(_PLAIN, POOLED) if matched else _unpaired(pair)

    # The rates that nobody gates on are a family of their own, or they would blunt the gate.
    found = decide([*(test(*each) for each in gated.items()), covered])
    found += decide([test(*each) for each in others.items()])
    return RateComparison(
        [
            replace(
                each,
                protocol=JUDGED,
                baseline_coverage=covered.baseline,
                candidate_coverage=covered.candidate,
            )
            for each in found
        ],
        bool(matched),
    )


def named_rates(schema: OutputSchema, names: Sequence[str]) -> list[Rate]:
    """Return the rates that these `FIELD=VALUE` texts name, or raise an InputError."""
    known = {text_key(rate.name): rate for rate in rates_of(schema)}
    if unknown := [name for name in names if text_key(name) not in known]:
        there = (
            ", ".join(rate.name for rate in known.values())
            or "none: the schema has no yes-or-no or enum field"
        )
        raise InputError(f"there is no rate {unknown[0]!r}; there are {there}")
    return list(dict.fromkeys(known[text_key(name)] for name in names))


def _joined(rates: Sequence[Rate]) -> list[Rate]:
    """Join the values of each field, so that a move from one good value to another is no regression."""
    paths = dict.fromkeys(rate.path for rate in rates)
    return [Rate(path, tuple(rate.values[0] for rate in rates if rate.path == path)) for path in paths]


def _coverage(rows: Sequence[Judged]) -> Metric:
    return metrics.share(COVERAGE, [row.verdict is not None for row in rows])


def _matched(
    baseline: Sequence[Judged], candidate: Sequence[Judged], old_tasks: Tasks, new_tasks: Tasks
) -> list[list[Judged]] | None:
    """Return both runs' rows with the same id for traces of the same task, or None if too few match."""
    sides = [_by_attempt(baseline, old_tasks, SEED), _by_attempt(candidate, new_tasks, SEED + 1)]
    shared = [attempt for attempt in sides[0] if attempt in sides[1]]
    if not shared or len(shared) < _MATCHED * max(map(len, sides)):
        return None
    return [
        [
            replace(row, subset=POOLED, trace_id=str(n))
            for n, attempt in enumerate(shared)
            for row in side[attempt]
        ]
        for side in sides
    ]


def _by_attempt(rows: Sequence[Judged], tasks: Tasks, seed: int) -> dict[Hashable, list[Judged]]:
    """Group the rows by their task, and by which of that task's traces they belong to."""
    of_task: defaultdict[Hashable, dict[tuple[str, str], list[Judged]]] = defaultdict(dict)
    for row in sorted(rows, key=lambda row: (row.subset, row.trace_id)):
        key = row.subset, row.trace_id
        of_task[tasks.get(key) or object()].setdefault(key, []).append(row)
    # Shuffled, since ids that sort by outcome would make unrelated attempts look like steady pairs.
    random = np.random.default_rng(seed)
    return {
        (task, int(attempt)): traces[key]
        for task, traces in of_task.items()
        for attempt, key in zip(random.permutation(len(traces)), traces, strict=True)
    }


def _unpaired(pair: Pair) -> Difference:
    """Return the difference of two shares on independent traces, by Fisher's exact test."""
    old, new = _shares(pair.old, pair.was), _shares(pair.new, pair.now)
    was, now = (float(side.mean()) if len(side) else None for side in (old, new))
    found = Difference(POOLED, JUDGED, pair.was.name, was, now, n=len(new), better=pair.was.better)
    if was is None or now is None:
        return found
    before, after = (
        draw_metric(pair.was, np.column_stack([side, np.ones(len(side))]), SEED + at)
        for at, side in enumerate((old, new))
    )
    p_value = fisher_test(old, new)
    low, high = agreeing_with(p_value, now - was, *(after - before).bounds(now - was))
    return replace(found, difference=now - was, ci_low=low, ci_high=high, p_value=p_value)


def _shares(traces: Traces, metric: Metric) -> Array:
    """Return the share of hits among the repeats of each trace that the metric counts."""
    hits, given = traces.counts(metric)[traces.included(metric)].T
    shares: Array = hits / given
    return shares
