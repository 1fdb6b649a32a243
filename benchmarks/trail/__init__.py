"""TRAIL asks for every error in an agent's trace, by span and category."""

from pathlib import Path

from autojudge.objective import Objective
from autojudge_benchmarks.base import Benchmark, DataSet, Published
from autojudge_benchmarks.trail import reader, scorer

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

_FOLDER = Path(__file__).parent

BENCHMARK = Benchmark(
    name="trail",
    title="TRAIL",
    folder=_FOLDER,
    dataset=DataSet(
        subsets=reader.SUBSETS,
        read=reader.read,
        read_labels=reader.read_labels,
        how_to_get=reader.HOW_TO_GET,
        plan_download=reader.plan_download,
        revision=reader.REVISION,
    ),
    scorer=scorer.SCORER,
    objective=Objective.load(_FOLDER),
    published=[
        Published(subset, metric, source, value)
        for (subset, source), values in _PUBLISHED.items()
        for metric, value in zip(_METRICS, values, strict=False)
    ],
)
