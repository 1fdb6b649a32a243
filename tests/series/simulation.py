"""Seeded sweeps through the real recommendation. For docs/sweeps.md: python -m tests.series.simulation"""

import numpy as np

from autojudge_benchmarks.base import Judged, Scorer
from autojudge_benchmarks.stats.metrics import share
from autojudge_flows.sweep.recommendation import Candidate, recommend

SCORER = Scorer(
    metrics=lambda rows: [share("accuracy", [row.verdict for row in rows])], headline=["accuracy"]
)


def bad_recommendations(traces, trials, cells=3, noise=0.3):
    """Return how often a cheaper cell is recommended that is truly 5.1 points behind the dearest.

    A share `noise` of the verdicts ignores how hard its trace is.
    """
    draw, bad = np.random.default_rng(3), 0
    for _ in range(trials):
        hardness, candidates = draw.random(traces), []
        for cell, accuracy in enumerate([0.7] + [0.649] * (cells - 1)):
            luck = np.where(draw.random(traces) < noise, draw.random(traces), hardness)
            rows = [Judged("s", str(n), {}, bool(luck[n] < accuracy)) for n in range(traces)]
            candidates.append(Candidate(str(cell), str(cell), cells - cell, rows))
        bad += recommend(SCORER, candidates, 5).recommended not in (None, "0")
    return bad / trials


if __name__ == "__main__":
    for traces in (20, 60, 200):
        print(
            traces,
            "traces:",
            {cells: bad_recommendations(traces, 200, cells) for cells in (2, 4)},
            flush=True,
        )
