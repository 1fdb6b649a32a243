"""Measure how well verdicts agree with labels on classes and on ratings.

In every figure, a missing verdict does at least as badly as the worst answer could have.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from autojudge_benchmarks.base import Array, Metric
from autojudge_benchmarks.scorers.field_types import is_number
from autojudge_benchmarks.stats import metrics
from autojudge_benchmarks.stats.metrics import Options, divide

# How many rows have each label (the outer key) and each verdict (the inner key; None for no verdict).
Confusion = dict[str, dict[str | None, int]]


def confusion(said: Sequence[str | None], true: Sequence[str | None], classes: Sequence[str]) -> Confusion:
    """Count the rows for each pair of a label and a verdict."""
    counts = Counter(zip(true, said, strict=True))
    return {label: {verdict: counts[label, verdict] for verdict in (*classes, None)} for label in classes}


def class_metrics(
    field: str, said: Sequence[str | None], true: Sequence[str | None], classes: Sequence[str]
) -> Iterator[Metric]:
    """Yield Cohen's kappa and each class's precision, recall and F1, over the rows with a label."""
    named, labelled = (np.array([[name == c for name in side] for c in classes]) for side in (said, true))
    options: Options = {"included": [name is not None for name in true]}
    kappa = metrics.kappa(f"{field}_kappa", (named & labelled).sum(axis=0), named, labelled, **options)
    yield replace(kappa, unit="number")
    missing = ~named.any(axis=0)
    for name, claimed, present in zip(classes, named, labelled, strict=True):
        tp, fp, fn = claimed & present, (claimed | missing) & ~present, ~claimed & present
        yield metrics.precision(f"{field}_precision/class:{name}", tp, fp, **options)
        yield metrics.recall(f"{field}_recall/class:{name}", tp, fn, **options)
        yield metrics.f1(f"{field}_f1/class:{name}", tp, fp, fn, **options)


def rating_metrics(
    field: str, said: Sequence[Any], true: Sequence[Any], ends: tuple[float, float]
) -> Iterator[Metric]:
    """Yield the mean absolute error and the quadratically weighted kappa of ratings between `ends`."""
    least, most = ends
    given = np.array([is_number(rating) and least <= rating <= most for rating in said])
    included = np.array([is_number(rating) for rating in true])
    x, y = (
        np.array(
            [rating - least if kept else 0 for rating, kept in zip(side, keep, strict=True)], dtype=float
        )
        for side, keep in ((said, given), (true, included))
    )
    span = most - least
    errors = np.where(given, np.abs(x - y), np.maximum(y, span - y))
    error = metrics.mean(
        f"{field}_mean_absolute_error", errors, included=included, better="lower", limits=(0, span)
    )
    yield replace(error, unit="number")

    def expected(sums: Array) -> Array:
        """Return the squared error that chance would give. A missing verdict adds the least it can."""
        n, _, answered, sum_x, sum_xx, sum_y, sum_yy = np.moveaxis(sums, -1, 0)
        mean, square = divide(sum_y, n), divide(sum_yy, n)
        total: Array = sum_xx - 2 * sum_x * mean + answered * square + (n - answered) * (square - mean**2)
        return np.round(total, 9)

    columns = [np.ones(len(x)), errors**2, given, x, x * x, y, y * y]
    kappa = metrics.from_counts(
        f"{field}_quadratic_kappa",
        columns,
        lambda sums: metrics.beyond_chance(sums[..., 1], expected(sums)),
        included=included,
        limits=(-1, 1),
    )
    # One trace that is wrong by the whole scale moves kappa by span² / expected, of a range of 2.
    yield replace(kappa, unit="number", evidence=lambda sums: 2 * float(expected(sums)) / span**2)
