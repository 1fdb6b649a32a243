"""Pumpkin asks whether a team of agents answered a GAIA question rightly."""

from dataclasses import replace
from functools import partial
from pathlib import Path

from autojudge_benchmarks.base import Benchmark, DataSet, published
from autojudge_benchmarks.pumpkin import reader, scorer

_F1 = {
    "AutoJudge paper, summary": (0.6452, 0.6458),
    "AutoJudge paper, full trace": (0.6613, 0.72),
    "AutoJudge paper, the benchmark's own judge": (0.643, 0.657),
    "AutoJudge paper, best published": (0.742, 0.689),
}

BENCHMARK = Benchmark(
    title="Pumpkin",
    folder=Path(__file__).parent,
    dataset=DataSet(
        subsets=tuple(reader.GROUPS),
        read=reader.read,
        read_labels=partial(reader.read, labels_suffice=True),
        how_to_get=reader.HOW_TO_GET,
    ),
    scorer=replace(scorer.SCORER, subsets=tuple(reader.GROUPS)),
    published=published([(subset, "f1") for subset in reader.GROUPS], _F1),
)
