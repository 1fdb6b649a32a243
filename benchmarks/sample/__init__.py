"""The sample is six invented traces, for trying AutoJudge without a download."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from autojudge.plumbing.files import read_json
from autojudge_benchmarks.base import Benchmark, Case, DataSet
from autojudge_benchmarks.reading.sources import choose_subsets, files_under
from autojudge_benchmarks.scorers import attribution

_FOLDER = Path(__file__).parent
_HOW_TO_GET = "It comes with AutoJudge: leave out --data."


def _read(data: Path, subsets: Sequence[str] | None) -> Iterator[Case]:
    files = [file for file in files_under(data, ".json") if file.name != "schema.json"]
    for subset in choose_subsets(data, ["test"] if files else [], subsets, _HOW_TO_GET):
        for file in files:
            yield attribution.read_record(read_json(file), subset, str(file))


BENCHMARK = Benchmark(
    title="Sample",
    folder=_FOLDER,
    dataset=DataSet(
        subsets=("test",),
        read=_read,
        how_to_get=_HOW_TO_GET,
        folder=_FOLDER / "traces",
    ),
    scorer=attribution.SCORER,
    notice="The sample's traces are invented and model-labelled. They measure no judge's accuracy.",
)
