"""TRAIL: every error in an agent's trace, by span and category."""

from pathlib import Path

from autojudge_benchmarks.base import Benchmark, Published
from autojudge_benchmarks.trail import reader, scorer

__all__ = ["BENCHMARK"]

_METRICS = ("weighted_f1", "location_accuracy", "joint_accuracy")
_PUBLISHED = {
    ("gaia", "AutoJudge paper, summary"): (0.2135, 0.2655),
    ("gaia", "AutoJudge paper, full trace"): (0.2126, 0.2768),
    ("gaia", "AutoJudge paper, the benchmark's own judge"): (0.2416, 0.1705),
    ("gaia", "AutoJudge paper, best published"): (0.389, 0.546),
    ("gaia", "TRAIL paper, Gemini 2.5 Pro"): (0.389, 0.546, 0.183),
    ("gaia", "TRAIL paper, o3"): (0.296, 0.535, 0.092),
    ("gaia", "TRAIL paper, GPT-4.1"): (0.218, 0.107, 0.028),
    ("swe_bench", "TRAIL paper, Gemini 2.5 Pro"): (0.148, 0.238, 0.050),
    ("swe_bench", "TRAIL paper, GPT-4.1"): (0.166, 0.0, 0.0),
}

BENCHMARK = Benchmark(
    name="trail",
    title="TRAIL",
    folder=Path(__file__).parent,
    subsets=reader.SUBSETS,
    read=reader.read,
    read_labels=reader.read_labels,
    scorer=scorer.scorer,
    # The F1s lead, because listing every span wins both accuracies.
    headline=("joint_f1", "location_f1", *_METRICS),
    scored_fields=("errors",),
    is_right=scorer.is_right,
    gist=scorer.gist,
    baselines=scorer.baselines,
    labelled_steps=scorer.labelled_steps,
    best_verdict=scorer.best_verdict,
    published=[
        Published(subset, metric, source, value)
        for (subset, source), values in _PUBLISHED.items()
        for metric, value in zip(_METRICS, values, strict=False)
    ],
    how_to_get=reader.HOW_TO_GET,
    fetch=reader.fetch,
    revision=reader.REVISION,
)
