"""This module joins a user's own reader with one of the stock scorers. See docs/own-benchmark.md."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from autojudge.errors import InputError
from autojudge.objective import Objective
from autojudge.plumbing.files import reading
from autojudge.trace import Trace
from autojudge_benchmarks.base import Benchmark, Case, DataSet, Scorer
from autojudge_benchmarks.scorers import attribution, fields
from autojudge_benchmarks.scorers.field_types import conclusions


def own_benchmark(file: Path, names: Mapping[str, Any]) -> Benchmark:
    """Build a benchmark from the names that the reader file defines."""
    if not callable(names.get("read")):
        raise InputError(f"{file}: define read(data), which yields a Case for each trace")
    folder = file.parent
    objective = Objective.load(folder)
    subsets = _texts(file, names, "SUBSETS") or ["test"]
    scorer = _scorer(file, names, objective)
    required = ("agent", "step") if names.get("SCORER") == "attribution" else ()

    def read(data: Path, wanted: Sequence[str] | None) -> Iterator[Case]:
        with reading(data):
            data.stat()
        seen = set()
        for case in names["read"](data):
            if problem := _problem(case, subsets, required, scorer.scored_fields):
                raise InputError(f"{file}: {problem}")
            if (case.subset, case.trace_id) in seen:
                raise InputError(f"{data}: more than one trace has the id {case.trace_id!r}")
            seen.add((case.subset, case.trace_id))
            if not wanted or case.subset in wanted:
                yield replace(case, trace=case.trace and replace(case.trace, id=case.trace_id))

    return Benchmark(
        title=folder.name,
        folder=folder,
        dataset=DataSet(subsets=subsets, read=read, how_to_get=f"Point --data at what {file} reads."),
        scorer=replace(scorer, subsets=subsets, pooled=len(subsets) > 1),
    )


def _scorer(file: Path, names: Mapping[str, Any], objective: Objective) -> Scorer:
    known = objective.schema.fields
    match names.get("SCORER", "fields"):
        case "attribution":
            scored = ["agent", "step"]
        case "fields":
            scored = _texts(file, names, "FIELDS") or conclusions(known)
        case other:
            raise InputError(f'{file}: SCORER must be "fields" or "attribution", not {other!r}')
    if missing := [name for name in scored if name not in known]:
        raise InputError(f"{file}: the field {missing[0]!r} is scored, but schema.json does not have it")
    is_attribution = names.get("SCORER") == "attribution"
    return attribution.SCORER if is_attribution else fields.scorer_of(objective.schema, scored)


def _texts(file: Path, names: Mapping[str, Any], name: str) -> list[str]:
    values = names.get(name, [])
    if not isinstance(values, list | tuple) or not all(isinstance(value, str) for value in values):
        raise InputError(f"{file}: {name} must be a list of names")
    return list(values)


def _problem(case: Any, subsets: Sequence[str], required: Sequence[str], scored: Sequence[str]) -> str | None:
    if not isinstance(case, Case) or not isinstance(case.trace, Trace | None):
        return "read must yield Case(subset, trace_id, Trace(...), label)"
    if not isinstance(case.trace_id, str):
        return f"a trace's id must be text, not {case.trace_id!r}"
    if case.subset not in subsets:
        return f"the subset {case.subset!r} is not in SUBSETS, which has {', '.join(subsets)}"
    if case.label is None:
        return None
    if not isinstance(case.label, Mapping) or not case.label.keys() & scored:
        return f"the label of {case.trace_id!r} must be None or a dict with {' or '.join(scored)}"
    if missing := [name for name in required if case.label.get(name) is None]:
        return f"the label of {case.trace_id!r} has no {missing[0]!r}"
    return None
