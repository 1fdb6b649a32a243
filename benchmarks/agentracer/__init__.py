"""AgenTracer asks for the agent and the step that made a run fail."""

from dataclasses import replace
from pathlib import Path

from autojudge_benchmarks.agentracer import reader
from autojudge_benchmarks.base import Benchmark, DataSet, published
from autojudge_benchmarks.scorers import attribution

# Percent: agent and step on code, then on math, then on agentic.
_PUBLISHED: dict[str, tuple[float, ...]] = {
    "AutoJudge paper, full trace": (74.0, 10.2),
    "AutoJudge paper, summary": (75.9, 9.6),
    "AgenTracer paper, AgenTracer-8B, with the answer": (72.95, 18.85, 59.32, 57.63, 53.28, 36.17),
    "AgenTracer paper, AgenTracer-8B": (72.21, 18.85, 66.10, 57.63, 50.61, 35.55),
    "AgenTracer paper, GPT-4.1, with the answer": (59.84, 12.59, 39.55, 35.81, 43.61, 24.99),
    "AgenTracer paper, GPT-4.1": (53.54, 11.02, 35.18, 26.63, 40.67, 25.69),
    "AgenTracer paper, Gemini 2.5 Pro, with the answer": (70.07, 11.02, 58.79, 32.22, 37.16, 18.60),
    "AgenTracer paper, Gemini 2.5 Pro": (66.92, 6.29, 58.79, 27.40, 32.18, 17.04),
    "AgenTracer paper, Claude Sonnet 4, with the answer": (65.98, 15.51, 46.03, 38.10, 55.20, 30.33),
    "AgenTracer paper, Claude Sonnet 4": (63.78, 11.02, 50.79, 46.03, 49.13, 29.80),
}
_PUBLISHED |= {
    "AutoJudge paper, the benchmark's own judge": _PUBLISHED["AgenTracer paper, AgenTracer-8B"][:2],
    "AutoJudge paper, best published": _PUBLISHED["AgenTracer paper, AgenTracer-8B, with the answer"][:2],
}
_COLUMNS = [(subset, metric) for subset in reader.SUBSETS for metric in ("agent_accuracy", "step_accuracy")]

BENCHMARK = Benchmark(
    title="AgenTracer",
    folder=Path(__file__).parent,
    dataset=DataSet(subsets=reader.SUBSETS, read=reader.read, how_to_get=reader.HOW_TO_GET),
    scorer=replace(attribution.SCORER, subsets=reader.SUBSETS),
    published=published(_COLUMNS, _PUBLISHED, percent=True),
)
