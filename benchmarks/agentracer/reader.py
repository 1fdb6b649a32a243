"""Read AgenTracer's test sets, from the repository's Parquet or the release's JSON Lines."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from autojudge.errors import InputError
from autojudge.trace import Step, StepId, Trace
from autojudge_benchmarks.base import Case
from autojudge_benchmarks.reading.sources import (
    UniqueIds,
    choose_subsets,
    files_under,
    is_parquet,
    read_records,
    unpacked,
)
from autojudge_benchmarks.scorers.attribution import read_record

SUBSETS = ("code", "math", "agentic")
HOW_TO_GET = (
    "Download agentracer-data-v1.0.0.zip from the release data-v1.0.0 of "
    "https://github.com/bingreeky/AgenTracer (or, for `code` alone, its data/tracertraj-code-test.parquet), "
    "and point --data at the file or its folder."
)
_FOLDERS = {"coding": "code", "code": "code", "math": "math", "agentic": "agentic"}
# Only runs with an injected fault are told to write <id>_attacked_solution.py.
_INJECTED = re.compile(r"_attacked(?=_solution)", re.IGNORECASE)
_LONG = 200  # A shorter repeat costs little more than a reference to it.


def read(data: Path, subsets: Sequence[str] | None) -> Iterator[Case]:
    """Yield the test cases, without the file name that gives away an injected fault."""
    with unpacked(data) as root:
        found = _find(root, subsets)
        for subset in choose_subsets(data, found, subsets, HOW_TO_GET):
            unique = UniqueIds()
            for source, record in read_records(found[subset]):
                case = read_record(record, subset, source)
                yield _prepared(case, unique(case.trace_id))


def _find(data: Path, subsets: Sequence[str] | None) -> dict[str, Path]:
    files = files_under(data, ".parquet", ".jsonl")
    if files and data.is_file():
        named = "code" if is_parquet(data) else _FOLDERS.get(files[0].parent.name.lower())
        if not named and len(subsets or ()) != 1:
            raise InputError(f"{data}: is not in a coding, math or agentic folder; say which with --subset")
        return {named or next(iter(subsets or ())): data}
    found = {}
    for subset in SUBSETS:
        tables = [file for file in files if file.name.lower() == f"tracertraj-{subset}-test.parquet"]
        lines = [f for f in files if f.name == "test.jsonl" and _FOLDERS.get(f.parent.name.lower()) == subset]
        if len(copies := tables or lines) > 1:
            raise InputError(f"{data}: holds both {copies[0]} and {copies[1]}; point --data at one copy")
        if copies:
            found[subset] = copies[0]
    return found


def _prepared(case: Case, trace_id: str) -> Case:
    defects = [*case.defects, *(["repeated id"] if trace_id != case.trace_id else [])]
    if case.trace is None:
        return replace(case, trace_id=trace_id, defects=defects)
    if any(map(_INJECTED.search, [case.trace.task, *(step.text for step in case.trace.steps)])):
        defects.append("a file name gave away the injected fault")
    trace = Trace(_INJECTED.sub("", case.trace.task), list(_steps(case.trace)), trace_id)
    return replace(case, trace_id=trace_id, trace=trace, defects=defects)


def _steps(trace: Trace) -> Iterator[Step]:
    """Yield every step under its own id, with a pointer in place of a long text that was shown before."""
    first: dict[str, StepId] = {}
    for step in trace.steps:
        text = _INJECTED.sub("", step.text)
        if len(text) >= _LONG and first.setdefault(text, step.id) != step.id:
            text = f"(The same text as step {first[text]}.)"
        yield replace(step, text=text)
