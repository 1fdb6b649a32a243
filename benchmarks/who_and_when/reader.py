"""Read Who&When from git's JSON files, or from Hugging Face's Parquet files."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from autojudge.errors import InputError
from autojudge.plumbing.csv_files import column_key
from autojudge.plumbing.files import read_json
from autojudge_benchmarks.base import Case
from autojudge_benchmarks.reading.downloads import Download, read_hub_table
from autojudge_benchmarks.reading.sources import choose_subsets, files_under, is_parquet, unpacked
from autojudge_benchmarks.scorers.attribution import NO_SUCH_STEP, read_record
from autojudge_benchmarks.scorers.verdicts import part

REPOSITORY = "Kevin355/Who_and_When"
REVISION = "59b9fcba1aaed7bbf206b5f4d3c68b8face2f49c"
FILES = {"algorithm_generated": "Algorithm-Generated.parquet", "hand_crafted": "Hand-Crafted.parquet"}
HOW_TO_GET = (
    "Clone https://github.com/mingyin1/Agents_Failure_Attribution, or download Algorithm-Generated.parquet "
    f"and Hand-Crafted.parquet from https://huggingface.co/datasets/{REPOSITORY}, "
    "and point --data at the folder."
)


def plan_download(subsets: Sequence[str] | None, trace_ids: Collection[str] | None = None) -> Download:
    """Return the download of one file for each subset."""
    return Download(REPOSITORY, REVISION, [FILES[subset] for subset in subsets or FILES], HOW_TO_GET)


def read(data: Path, subsets: Sequence[str] | None) -> Iterator[Case]:
    """Yield the cases of the subsets that `data` holds, in either form."""
    with unpacked(data) as root:
        found = _find(root)
        for subset in choose_subsets(data, found, subsets, HOW_TO_GET):
            sources: dict[str, str] = {}
            for file in found[subset]:
                for source, record in _records(file):
                    case = read_record(record, subset, source)
                    if (first := sources.setdefault(case.trace_id, source)) != source:
                        raise InputError(f"{source}: has the question_ID of {first}; keep one of the two")
                    if (level := record.get("level")) is not None:
                        case = replace(case, metadata={"level": str(level)})
                    yield _with_origin(case) if is_parquet(file) else case


def _find(data: Path) -> dict[str, list[Path]]:
    files = files_under(data, ".json", ".parquet")
    names = {file: column_key(file.stem if is_parquet(file) else file.parent.name) for file in files}
    if not FILES.keys() & names.values():
        beside = [file for file in files if data.is_file() or file.parent.samefile(data)]
        names = {file: _subset_by_content(file) for file in beside}
    found = {subset: [file for file, name in names.items() if name == subset] for subset in FILES}
    # The Hugging Face repository holds both forms, and should give the same as a download from it.
    return {subset: [*filter(is_parquet, own)] or own for subset, own in found.items() if own}


def _subset_by_content(file: Path) -> str:
    """Return the subset of a moved or renamed file. Only Algorithm-Generated messages have names."""
    for _, record in _records(file):
        if isinstance(history := part(record, "history"), list):
            return "algorithm_generated" if any(part(turn, "name") for turn in history) else "hand_crafted"
    return ""


def _records(file: Path) -> Iterable[tuple[str, Any]]:
    return read_hub_table(file) if is_parquet(file) else [(str(file), read_json(file))]


def _with_origin(case: Case) -> Case:
    """Return the case with a note that git has corrected a label that is out of range here."""
    stale = f"{NO_SUCH_STEP} (Hugging Face form; corrected in git)"
    defects = [stale if defect == NO_SUCH_STEP else defect for defect in case.defects]
    return replace(case, defects=defects)
