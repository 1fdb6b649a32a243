"""Score Pumpkin by binary F1, with success as the positive class."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from autojudge_benchmarks.base import Judged, Metric, Predictor, Scorer
from autojudge_benchmarks.scorers.verdicts import always
from autojudge_benchmarks.stats import metrics
from autojudge_benchmarks.stats.metrics import Options

_SUCCESS = {"ideal": True, "fair": False, "poor": False}


def all_metrics(rows: Sequence[Judged]) -> Iterator[Metric]:
    """Yield the strict metrics, and then the official ones."""
    true = np.array([row.label["score"] == "ideal" for row in rows], dtype=bool)
    # No verdict counts as the wrong one.
    right = np.array([is_right(row) for row in rows], dtype=bool)
    exact = [_score(row.verdict) in _SUCCESS for row in rows]
    tp, fp, fn = right & true, ~right & ~true, ~right & true
    protocols: list[Options] = [{}, {"protocol": "official", "included": exact}]
    for options in protocols:
        yield metrics.f1("f1", tp, fp, fn, undefined=0, **options)
        yield metrics.precision("precision", tp, fp, undefined=0, **options)
        yield metrics.recall("recall", tp, fn, undefined=0, **options)
        yield metrics.share("accuracy", right, **options)


def is_right(row: Judged) -> bool:
    """Return whether the verdict and the label agree on success."""
    return bool(scored_part(row.verdict) == scored_part(row.label))


def scored_part(verdict: Any) -> bool | None:
    """Return whether the verdict says success, or None if it is not a known score."""
    return _SUCCESS.get(_score(verdict).strip().lower())


def baselines(rows: Sequence[Judged]) -> dict[str, Predictor]:
    """Return the predictors that always say success and always say failure."""
    return {f"always {score}": always({"score": score}) for score in ("ideal", "poor")}


def _score(verdict: Any) -> str:
    score = verdict.get("score") if isinstance(verdict, Mapping) else verdict
    return score if isinstance(score, str) else ""


SCORER = Scorer(
    metrics=all_metrics,
    headline=("f1", "accuracy"),
    scored_fields=("score",),
    is_right=is_right,
    scored_part=scored_part,
    baselines=baselines,
)
