"""Say when a run is shown to be nearly as good as its rivals, and what a gate could miss."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import NormalDist

import numpy as np

from autojudge_benchmarks.base import Judged, Scorer
from autojudge_benchmarks.stats.intervals import ALPHA
from autojudge_benchmarks.stats.paired import SIGN, Difference, Pair, check_paired
from autojudge_benchmarks.stats.traces import Traces

MARGIN = 0.05
POWER = 0.8
_MOST_TRACES = 10**6


@dataclass(frozen=True)
class Standing:
    """Whether a run is shown to be within the margin of every rival, on every headline metric.

    The other fields describe its closest contest. `behind` and `at_most_behind` are how far it is behind
    `rival` on `metric`, as measured and at the one-sided bound. A count is given for each question,
    and a number, such as a rating's error, as a share of the most that it can be.
    """

    within: bool
    rival: str | None = None
    metric: str | None = None
    behind: float | None = None
    at_most_behind: float | None = None
    # How many traces would show it, if the results stayed as they are. None if it is shown, or none would.
    traces_needed: int | None = None


def within_margin(
    scorer: Scorer, runs: Mapping[str, Sequence[Judged]], margin: float = MARGIN
) -> dict[str, Standing]:
    """Test each of these runs, which judged the same labelled traces, against all the others.

    The chance that any run truly worse than the best by more than the margin passes is 5% or less.
    Each must pass against every rival, so it does not matter which looks best by luck. All but one of the
    runs may be too bad, so they share the 5%. A run without a verdict never passes.
    """
    for rows in runs.values():
        check_paired(next(iter(runs.values())), rows)
    traces = {name: Traces(runs[name]) for name in sorted(runs) if runs[name]}
    tail = ALPHA / max(1, len(runs) - 1)
    return {name: _standing(scorer, name, traces, margin, tail) for name in runs}


def _standing(scorer: Scorer, name: str, runs: Mapping[str, Traces], margin: float, tail: float) -> Standing:
    """Return how one run stands against all the others."""
    if name not in runs or not scorer.headline or all(row.verdict is None for row in runs[name].rows):
        return Standing(False)
    own = runs[name]
    questions = sum(scorer.answered(own.rows[start])[1] for start in own.starts)
    contests = []
    for rival in (other for other in runs if other != name):
        for pair in Pair.each(scorer, runs[rival], own, scorer.headline):
            theirs, ours = pair.old.value(pair.was), own.value(pair.now)
            if theirs is None or pair.was.better == "neither":
                continue
            if ours is None:
                return Standing(False, rival, pair.was.name)
            per = {"fraction": 1, "count": questions, "number": pair.was.limits[1]}[pair.was.unit]
            contests.append(_Contest(rival, pair, ours - theirs, tail, per))
    if not contests:
        return Standing(len(runs) == 1)
    bounds = [(contest.at_most_behind(), contest) for contest in contests]
    undecided = [(bound, contest) for bound, contest in bounds if bound > margin]
    if not undecided:
        bound, contest = max(bounds, key=lambda each: each[0])
        return Standing(True, contest.rival, contest.pair.was.name, contest.behind, bound)
    # The contest that needs the most traces has the least room for its uncertainty.
    bound, contest = min(
        undecided, key=lambda each: (margin - each[1].behind) / max(each[0] - each[1].behind, 1e-12)
    )
    return Standing(
        False, contest.rival, contest.pair.was.name, contest.behind, bound, contest.traces_needed(margin)
    )


@dataclass(frozen=True)
class _Contest:
    """A run against one rival on one metric."""

    rival: str
    pair: Pair
    change: float
    tail: float
    per: float  # A count or a number is divided by this, so that the margin is in points for it too.

    @property
    def behind(self) -> float:
        """Return how far the run is behind its rival, as measured."""
        return -self.change * SIGN[self.pair.was.better] / self.per

    def at_most_behind(self, times: float = 1) -> float:
        """Return the one-sided bound, as it would be with `times` as many traces like these."""
        low, high = self.pair.draws(times).bounds(self.change, self.tail)
        return (-low if self.pair.was.better == "higher" else high) / self.per

    def traces_needed(self, margin: float) -> int | None:
        """Return about how many traces would bring the bound within the margin."""
        traces = len(self.pair.old.keys)
        too_few, enough = 1.0, _MOST_TRACES / traces
        if self.behind >= margin or self.at_most_behind(enough) > margin:
            return None
        while enough > 1.05 * too_few:
            middle = math.sqrt(too_few * enough)
            too_few, enough = (middle, enough) if self.at_most_behind(middle) > margin else (too_few, middle)
        return math.ceil(enough * traces)


def detectable_drop(found: Difference, tests: int = 1) -> float | None:
    """Return the smallest true drop that a gate like this would catch four times in five.

    Smaller drops are missed more often. `tests` is how many tests the gate corrects for. The result is
    None if no drop would be caught that often. It is a normal approximation from the run's own noise.
    """
    if found.difference is None or found.ci_low is None or found.ci_high is None:
        return None
    normal = NormalDist()
    strict, likely = normal.inv_cdf(1 - ALPHA / 2 / tests), normal.inv_cdf(POWER)
    if found.fixed is None or found.broke is None:
        error = (found.ci_high - found.ci_low) / 2 / normal.inv_cdf(1 - ALPHA / 2)
        drop = (strict + likely) * error
        return drop if found.unit != "fraction" or drop <= 1 else None
    # A drop adds changed traces to those that change anyway, and the exact test needs one trace more.
    drops = np.linspace(0.001, 1, 1000)
    changed = np.minimum(1, (found.fixed + found.broke) / found.n + drops)
    needed = (strict * np.sqrt(changed) + likely * np.sqrt(changed - drops**2)) / math.sqrt(found.n)
    caught = drops[drops >= needed + 1 / found.n]
    return float(caught[0]) if len(caught) else None
