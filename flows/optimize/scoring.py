"""Score verdicts for a search, and test the winner against the starting point."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from statistics import fmean

from autojudge.records import Outcome
from autojudge_benchmarks.base import Judged, Metric, Scorer
from autojudge_benchmarks.stats import metrics
from autojudge_benchmarks.stats.paired import Difference, compare
from autojudge_benchmarks.stats.scoring import POOLED, Figure, score
from autojudge_benchmarks.stats.traces import defined, evaluate
from autojudge_flows.optimize.splits import Example
from autojudge_tasks.run.folder import as_judged

SCORE = "score"
# A true gain of this many standard errors passes a two-sided test at 5% four times in five.
STANDARD_ERRORS = 2.8


@dataclass(frozen=True)
class Attempt:
    """An attempt is what the judge made of one example with some guidelines, in each repeat."""

    example: Example
    outcomes: list[Outcome]
    rows: list[Judged]
    scores: list[float]

    @classmethod
    def of(cls, scorer: Scorer, example: Example, outcomes: list[Outcome]) -> "Attempt":
        """Return the attempt with these outcomes, scored."""
        rows = [as_judged(example.case, outcome.verdict, repeat) for repeat, outcome in enumerate(outcomes)]
        return cls(example, outcomes, rows, [row_score(scorer, row) for row in rows])

    @property
    def score(self) -> float:
        return fmean(self.scores)

    @property
    def worst(self) -> Outcome:
        """Return the outcome of the repeat that scored lowest."""
        return self.outcomes[self.scores.index(min(self.scores))]


def row_score(scorer: Scorer, row: Judged) -> float:
    """Return 1 for a right verdict, 0 for none, and else the mean of the headline metrics on this trace."""
    if row.verdict is None:
        return 0.0
    if scorer.is_right(row):
        return 1.0
    values = [
        defined(evaluate(metric, metric.counts[0]))
        for metric in scorer.metrics([row])
        if (metric.protocol, metric.better, metric.unit) == ("strict", "higher", "fraction")
        and metric.name in scorer.headline
        and (metric.included is None or metric.included[0])
    ]
    return fmean([max(0.0, value) for value in values if value is not None] or [0.0])


def mean_score(scorer: Scorer, attempts: Sequence[Attempt]) -> Figure:
    """Return the mean score over all subsets, with its interval, coverage and trivial predictor."""

    def mean(rows: Sequence[Judged]) -> list[Metric]:
        scores = [row_score(scorer, row) for row in rows]
        return [(metrics.share if set(scores) <= {0, 1} else metrics.mean)(SCORE, scores)]

    pooled = replace(scorer, metrics=mean, pooled=True)
    return next(figure for figure in score(pooled, _rows(attempts)) if figure.subset == POOLED)


def headline(scorer: Scorer, attempts: Sequence[Attempt]) -> list[Figure]:
    """Return the figures that a run on these traces would print."""
    return [
        f for f in score(scorer, _rows(attempts)) if f.protocol == "strict" and f.metric in scorer.headline
    ]


def paired_test(start: Sequence[Attempt], winner: Sequence[Attempt]) -> Difference:
    """Test the difference in mean score. It pairs whole tasks, whose traces are not independent evidence."""

    def by_task(attempts: Sequence[Attempt]) -> list[Judged]:
        return [Judged(POOLED, task, {}, scores) for task, scores in _task_scores(attempts).items()]

    scorer = Scorer(
        metrics=lambda rows: [
            metrics.ratio(SCORE, [sum(row.verdict) for row in rows], [len(row.verdict) for row in rows])
        ],
        headline=[SCORE],
    )
    return compare(scorer, by_task(start), by_task(winner))[0]


def more_labels_needed(start: Sequence[Attempt], winner: Sequence[Attempt], labels: int) -> int | None:
    """Return how many labels beyond `labels` would show a gain of the size seen, or None if that is zero."""
    before, after = _task_scores(start), _task_scores(winner)
    gains = [sum(after[task]) - sum(before[task]) for task in before]
    if abs(sum(gains)) < 1e-9:
        return None
    standard_errors = abs(sum(gains)) / math.hypot(*gains)
    return max(0, math.ceil(labels * (STANDARD_ERRORS / standard_errors) ** 2) - labels)


def _task_scores(attempts: Sequence[Attempt]) -> dict[str, list[float]]:
    scores = defaultdict(list)
    for attempt in attempts:
        scores[attempt.example.task].append(attempt.score)
    return scores


def _rows(attempts: Sequence[Attempt]) -> list[Judged]:
    return [row for attempt in attempts for row in attempt.rows]
