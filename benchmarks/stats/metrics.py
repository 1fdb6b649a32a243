"""Builders of metrics. Each takes one entry for each row, in the order of the rows.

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
    protocol: Protocol  # "strict" unless given
    included: Sequence[bool] | NDArray[np.bool_] | None
    better: Better
    limits: tuple[float, float]


def divide(top: Array, bottom: Array, undefined: float = np.nan) -> Array:
    """`top / bottom`, and `undefined` where `bottom` is zero."""
    quotient: Array = np.where(bottom != 0, top / np.where(bottom != 0, bottom, 1), undefined)
    return quotient


def from_counts(
    name: str, columns: Iterable[Numbers], value: Callable[[Array], Array], **options: Unpack[Options]
) -> Metric:
    """Any figure: `value` gets the sums of the columns along its last axis."""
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
    """The sum of `tops` over the sum of `bottoms`."""
    metric = from_counts(
        name, [tops, bottoms], lambda sums: divide(sums[..., 0], sums[..., 1], undefined), **options
    )
    return replace(metric, is_ratio=True)


def mean(name: str, values: Numbers, **options: Unpack[Options]) -> Metric:
    return ratio(name, values, np.ones(len(values)), **options)


def share(name: str, hits: Numbers, **options: Unpack[Options]) -> Metric:
    """The share of rows that are hits."""
    return replace(mean(name, hits, **options), hits=np.asarray(hits, dtype=bool))


def count(name: str, values: Numbers, **options: Unpack[Options]) -> Metric:
    """The sum of the values. With repeats, it is reported for one repeat, as their mean."""
    return replace(from_counts(name, [values], lambda sums: sums[..., 0], **options), unit="count")


def overlap(
    predicted: Iterable[Collection[Hashable]], labelled: Iterable[Collection[Hashable]]
) -> tuple[Array, Array, Array]:
    """Each row's true positives, false positives and false negatives, from two sets."""
    pairs = [(set(said), set(true)) for said, true in zip(predicted, labelled, strict=True)]
    counts = np.array([(len(s & t), len(s - t), len(t - s)) for s, t in pairs], dtype=float).reshape(-1, 3)
    return counts[:, 0], counts[:, 1], counts[:, 2]


def precision(
    name: str, tp: Numbers, fp: Numbers, *, undefined: float = np.nan, **options: Unpack[Options]
) -> Metric:
    return ratio(name, tp, np.add(tp, fp, dtype=float), undefined=undefined, **options)


def recall(
    name: str, tp: Numbers, fn: Numbers, *, undefined: float = np.nan, **options: Unpack[Options]
) -> Metric:
    return ratio(name, tp, np.add(tp, fn, dtype=float), undefined=undefined, **options)


def f1(
    name: str, tp: Numbers, fp: Numbers, fn: Numbers, *, undefined: float = np.nan, **options: Unpack[Options]
) -> Metric:
    """Micro-averaged."""
    twice = 2 * np.asarray(tp, dtype=float)
    return ratio(name, twice, twice + np.add(fp, fn, dtype=float), undefined=undefined, **options)
