"""Test whether rates differ between two runs, such as two releases, however many of their traces pair up."""

from collections import Counter
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from autojudge.errors import InputError
from autojudge.schemas.output import OutputSchema
from autojudge_benchmarks.base import Array, Better, Judged
from autojudge_benchmarks.scorers.verdicts import text_key
from autojudge_benchmarks.stats.intervals import SEED
from autojudge_benchmarks.stats.paired import COVERAGE, Difference, decide
from autojudge_benchmarks.stats.rates import JUDGED, Rate, rates_of
from autojudge_benchmarks.stats.scoring import POOLED
from autojudge_benchmarks.stats.significance import share_test
from autojudge_benchmarks.stats.traces import Traces

Hashes = Mapping[tuple[str, str], Hashable]  # of each trace's task or content, by subset and trace id

OF_PAIRS = "/paired"  # ends the name of a rate that counts only the traces with a partner


@dataclass(frozen=True)
class RateComparison:
    """The difference in each rate and in coverage, and how the traces with a verdict paired up."""

    differences: list[Difference]  # the gated rates, coverage, the gated rates of the pairs, the other rates
    pairs: int
    baseline_unpaired: int
    candidate_unpaired: int


def compare_rates(
    schema: OutputSchema,
    baseline: Sequence[Judged],
    candidate: Sequence[Judged],
    *,
    good: Sequence[str] = (),
    bad: Sequence[str] = (),
    tasks: tuple[Hashes, Hashes] = ({}, {}),
    contents: tuple[Hashes, Hashes] = ({}, {}),
) -> RateComparison:
    """Compare every rate over all subsets together, and over every trace with a verdict.

    `good` and `bad` name rates, such as `success=true`. A clear fall in a good one, rise in a bad one or
    loss of coverage is a regression. Good values of one field count together, as one rate.
    """
    if not baseline or not candidate:
        raise InputError("a run without traces cannot be compared")
    gated: dict[Rate, Better] = dict.fromkeys(_joined(named_rates(schema, good)), "higher")
    gated |= dict.fromkeys(named_rates(schema, bad), "lower")
    runs = Traces(baseline), Traces(candidate)
    places = _places(runs, tasks, contents)

    def side_by_side(shares: Sequence[Array]) -> Array:
        table = np.full((max(at.max() for at in places) + 1, 2), np.nan)
        for side, at in enumerate(places):
            table[at, side] = shares[side]
        return table

    covered = side_by_side([1 - run.failing() for run in runs])
    coverage = _difference(COVERAGE, "higher", covered)
    judged = covered > 0
    paired = judged.all(axis=1)
    unpaired = judged[~paired].sum(axis=0).tolist()
    shares = {rate: side_by_side([rate.shares(run) for run in runs]) for rate in [*gated, *rates_of(schema)]}

    found = decide([*(_difference(rate.name, gated[rate], shares[rate]) for rate in gated), coverage])
    # Easy tasks that were added, or hard ones that were dropped, can hide a loss on the tasks that stayed.
    if paired.any() and any(unpaired):
        found += decide([_difference(r.name + OF_PAIRS, gated[r], shares[r][paired]) for r in gated])
    # The rates that nobody gates on are a family of their own, or they would blunt the gate.
    found += decide([_difference(rate.name, "neither", shares[rate]) for rate in shares if rate not in gated])
    coverages = coverage.baseline, coverage.candidate
    found = [replace(each, baseline_coverage=coverages[0], candidate_coverage=coverages[1]) for each in found]
    return RateComparison(found, int(paired.sum()), *unpaired)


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


def _places(
    runs: Sequence[Traces], tasks: Sequence[Hashes], contents: Sequence[Hashes]
) -> list[NDArray[np.int64]]:
    """Number each run's traces so that partners, and only they, have the same number.

    A trace's partner is the very same trace, or else another attempt at its task.
    """
    # Content that recurs, such as a stock reply, is no one trace. To pair it would be to pair by outcome.
    old, new = ({each for each, n in Counter(side.values()).items() if each and n == 1} for side in contents)
    in_both, random = old & new, np.random.default_rng(SEED)
    numbers: dict[Hashable, int] = {}
    places = []
    for run, task_of, content_of in zip(runs, tasks, contents, strict=True):
        attempts: Counter[Hashable] = Counter()
        place = np.zeros(len(run.keys), dtype=np.int64)
        # Shuffled, since ids that sort by outcome would make unrelated attempts look like steady pairs.
        for at in random.permutation(len(place)):
            key = run.keys[at]
            kind = content_of[key] if content_of.get(key) in in_both else task_of.get(key) or object()
            attempts[kind] += 1
            place[at] = numbers.setdefault((kind, attempts[kind]), len(numbers))
        places.append(place)
    return places


def _difference(name: str, better: Better, shares: Array) -> Difference:
    """Test a rate, given a column of shares for each run, with partners in one row and NaN for no trace."""
    old, new = shares[~np.isnan(shares).all(axis=1)].T
    was, now = (None if np.isnan(side).all() else float(np.nanmean(side)) for side in (old, new))
    found = Difference(POOLED, JUDGED, name, was, now, n=int((~np.isnan(new)).sum()), better=better)
    if was is None or now is None:
        return found
    if name != COVERAGE and not np.isnan(new - old).any():
        found = replace(found, fixed=int((new > old).sum()), broke=int((new < old).sum()), failed=0)
    p_value, low, high = share_test(old, new)
    return replace(found, difference=now - was, ci_low=low, ci_high=high, p_value=p_value)
