"""Pumpkin: whether a team of agents answered a GAIA question rightly."""

from pathlib import Path

from autojudge_benchmarks.base import Benchmark, Published
from autojudge_benchmarks.pumpkin import reader, scorer

__all__ = ["BENCHMARK"]

_F1 = {
    "AutoJudge paper, summary": (0.6452, 0.6458),
    "AutoJudge paper, full trace": (0.6613, 0.72),
    "AutoJudge paper, the benchmark's own judge": (0.643, 0.657),
    "AutoJudge paper, best published": (0.742, 0.689),
}

BENCHMARK = Benchmark(
    name="pumpkin",
    title="Pumpkin",
    folder=Path(__file__).parent,
    subsets=tuple(reader.GROUPS),
    read=reader.read,
    read_labels=reader.read_labels,
    scorer=scorer.scorer,
    headline=("f1", "accuracy"),
    scored_fields=("score",),
    is_right=scorer.is_right,
    gist=scorer.gist,
    baselines=scorer.baselines,
    published=[
        Published(subset, "f1", source, value)
        for source, values in _F1.items()
        for subset, value in zip(reader.GROUPS, values, strict=True)
    ],
    how_to_get=reader.HOW_TO_GET,
)
