"""Build metrics. Each function takes one entry for each row, in the order of the rows.

`included` marks the rows that a figure counts; the entries of the others are ignored.
"""

from collections.abc import Callable, Collection, Hashable, Iterable, Sequence
from dataclasses import replace
from typing import Any, TypedDict, Unpack

import numpy as np
from numpy.typing import NDArray

from autojudge_benchmarks.base import Array, Better, Metric, Protocol

Numbers = Sequence[float] | NDArray[Any]


class Options(TypedDict, total=False):
    """The options that every builder of a metric takes."""

    protocol: Protocol  # "strict" unless given
    included: Sequence[bool] | NDArray[np.bool_] | None
    better: Better
    limits: tuple[float, float]


def divide(top: Array, bottom: Array, undefined: float = np.nan) -> Array:
    """Return `top / bottom`, with `undefined` where `bottom` is zero."""
    quotient: Array = np.where(bottom != 0, top / np.where(bottom != 0, bottom, 1), undefined)
    return quotient


def from_counts(
    name: str, columns: Iterable[Numbers], value: Callable[[Array], Array], **options: Unpack[Options]
) -> Metric:
    """Return any metric. `value` is given the sums of the columns along its last axis."""
    counts = np.column_stack([np.asarray(column, dtype=float) for column in columns])
    included = options.get("included")
    return Metric(
        name,
        options.get("protocol", "strict"),
        counts,
        value,
        included=None if included is None else np.asarray(included, dtype=bool),
        better=options.get("better", "higher"),
        limits=options.get("limits", (0, 1)),
    )


def ratio(
    name: str, tops: Numbers, bottoms: Numbers, *, undefined: float = np.nan, **options: Unpack[Options]
) -> Metric:
    """Return the metric that is the sum of `tops` over the sum of `bottoms`."""
    metric = from_counts(
        name, [tops, bottoms], lambda sums: divide(sums[..., 0], sums[..., 1], undefined), **options
    )
    return replace(metric, is_ratio=True)


def mean(name: str, values: Numbers, **options: Unpack[Options]) -> Metric:
    """Return the metric that is the mean of the values."""
    return ratio(name, values, np.ones(len(values)), **options)


def share(name: str, hits: Numbers, **options: Unpack[Options]) -> Metric:
    """Return the metric that is the share of rows that are hits."""
    return replace(mean(name, hits, **options), hits=np.asarray(hits, dtype=bool))


def count(name: str, values: Numbers, **options: Unpack[Options]) -> Metric:
    """Return the metric that is the sum of the values. With repeats, it is their mean for one repeat."""
    metric = from_counts(name, [values], lambda sums: sums[..., 0], **options)
    return replace(metric, unit="count", limits=(0, float(metric.counts.max(initial=1))))


def overlap(
    predicted: Iterable[Collection[Hashable]], labelled: Iterable[Collection[Hashable]]
) -> tuple[Array, Array, Array]:
    """Return each row's true positives, false positives and false negatives, given two sets for each."""
    pairs = [(set(said), set(true)) for said, true in zip(predicted, labelled, strict=True)]
    counts = np.array([(len(s & t), len(s - t), len(t - s)) for s, t in pairs], dtype=float).reshape(-1, 3)
    return counts[:, 0], counts[:, 1], counts[:, 2]


def precision(
    name: str, tp: Numbers, fp: Numbers, *, undefined: float = np.nan, **options: Unpack[Options]
) -> Metric:
    """Return the metric that is the share of claims that are true."""
    return ratio(name, tp, np.add(tp, fp, dtype=float), undefined=undefined, **options)


def recall(
    name: str, tp: Numbers, fn: Numbers, *, undefined: float = np.nan, **options: Unpack[Options]
) -> Metric:
    """Return the metric that is the share of what is true that was claimed."""
    return ratio(name, tp, np.add(tp, fn, dtype=float), undefined=undefined, **options)


def f1(
    name: str, tp: Numbers, fp: Numbers, fn: Numbers, *, undefined: float = np.nan, **options: Unpack[Options]
) -> Metric:
    """Return the micro-averaged F1 metric."""
    twice = 2 * np.asarray(tp, dtype=float)
    return ratio(name, twice, twice + np.add(fp, fn, dtype=float), undefined=undefined, **options)


def kappa(
    name: str,
    agreed: Numbers,
    said: Sequence[Numbers] | NDArray[Any],
    true: Sequence[Numbers] | NDArray[Any],
    **options: Unpack[Options],
) -> Metric:
    """Return Cohen's kappa, from each row's agreements and its count of each class in verdicts and labels.

    A label without a verdict is a disagreement, and counts for chance as the commonest label would.
    That is at least as bad as any answer.
    """

    def value(sums: Array) -> Array:
        named, labelled = np.split(sums[..., 1:], 2, axis=-1)
        total = labelled.sum(axis=-1)
        matches = (named * labelled).sum(axis=-1) + (total - named.sum(axis=-1)) * labelled.max(axis=-1)
        return beyond_chance(total - sums[..., 0], np.round(total - divide(matches, total), 9))

    def evidence(sums: Array) -> float:
        named, labelled = np.split(sums[1:], 2)
        return 2 * float(labelled.sum() - np.minimum(named, labelled).max())

    return replace(
        from_counts(name, [agreed, *said, *true], value, **options), limits=(-1, 1), evidence=evidence
    )


def beyond_chance(errors: Array, expected: Array) -> Array:
    """Return a kappa, from the errors made and those that chance would make. It is never under -1."""
    return np.where((expected == 0) & (errors > 1e-9), -1, np.maximum(-1, 1 - divide(errors, expected)))
