"""Pumpkin asks whether a team of agents answered a GAIA question rightly."""

from dataclasses import replace
from pathlib import Path

from autojudge.objective import Objective
from autojudge_benchmarks.base import Benchmark, DataSet, Published
from autojudge_benchmarks.pumpkin import reader, scorer

_F1 = {
    "AutoJudge paper, summary": (0.6452, 0.6458),
    "AutoJudge paper, full trace": (0.6613, 0.72),
    "AutoJudge paper, the benchmark's own judge": (0.643, 0.657),
    "AutoJudge paper, best published": (0.742, 0.689),
}

_FOLDER = Path(__file__).parent

BENCHMARK = Benchmark(
    name="pumpkin",
    title="Pumpkin",
    folder=_FOLDER,
    dataset=DataSet(
        subsets=tuple(reader.GROUPS),
        read=reader.read,
        read_labels=reader.read_labels,
        how_to_get=reader.HOW_TO_GET,
    ),
    scorer=replace(scorer.SCORER, subsets=tuple(reader.GROUPS)),
    objective=Objective.load(_FOLDER),
    published=[
        Published(subset, "f1", source, value)
        for source, values in _F1.items()
        for subset, value in zip(reader.GROUPS, values, strict=True)
    ],
)
