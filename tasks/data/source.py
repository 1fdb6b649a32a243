"""A source is where a run's traces come from: a benchmark, the user's files, or Langfuse."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import polars as pl

from autojudge.errors import InputError
from autojudge.importers import ImportedTrace, Unreadable, read_traces
from autojudge.objective import Objective, ready_objectives
from autojudge.plumbing.environment import variable
from autojudge.plumbing.files import read_json, walk_files
from autojudge.plumbing.text import digest, to_json
from autojudge.workspace.requirements import Assignment
from autojudge_benchmarks import registry
from autojudge_benchmarks.base import Case, Scorer
from autojudge_benchmarks.reading.labels import label_problems, read_labels, read_marks
from autojudge_benchmarks.scorers.fields import field_scorer
from autojudge_tasks.config import RunConfig
from autojudge_tasks.data.downloads import check_subsets, locate
from autojudge_tasks.data.hub import hub_address, local_paths
from autojudge_tasks.data.metadata import conditions, matching
from autojudge_tasks.data.sampling import pool_sample, sample
from autojudge_tasks.data.workspaces import survey_workspaces

OWN = "traces"  # stands where a benchmark's name would


class NoTraces(InputError):
    """A source has nothing to judge, which for a schedule's new traces is no fault."""


class Record(NamedTuple):
    """This is one case of a source, with what its reader has to tell the user about it."""

    case: Case
    notices: Sequence[str] = ()


@dataclass(frozen=True, kw_only=True)
class Source:
    """A source gives the cases, says what to ask about them, and knows how to score the verdicts."""

    name: str
    objective: Objective
    scorer: Scorer
    records: Callable[[], Iterable[Record]]
    signature: str  # changes when the cases may have, and is cheap to work out
    origin: str
    revision: str | None = None
    notice: str = ""
    folder: Path | None = None  # a benchmark's
    labels: Mapping[str, Any] = field(default_factory=dict)  # the user's own, by trace id
    random_queue: Collection[str] = ()  # the ids of the labels that are marked as drawn at random
    filters: Sequence[str] = ()  # what chooses a user's own traces, besides their paths
    assignment: Callable[[str, str], Assignment] | None = None  # where the cases are workspaces


def open_source(config: RunConfig, now: datetime | None = None, *, large_downloads: bool = True) -> Source:
    """Return the config's source. `now` ends an open range of time in Langfuse."""
    if bool(config.benchmark) + bool(config.traces) + config.langfuse != 1:
        raise InputError("give one thing to judge: a benchmark, trace files, or --langfuse")
    if not config.langfuse and (config.since or config.until or config.tags):
        raise InputError("since, until and tags choose traces in Langfuse, and need --langfuse")
    conditions(config.where)
    if config.benchmark:
        return _benchmark(config, config.benchmark, large_downloads)
    return _own(config, now or datetime.now(UTC), large_downloads)


def _benchmark(config: RunConfig, name: str, large_downloads: bool) -> Source:
    if config.labels:
        raise InputError(f"{name} has its own labels; --labels is for `autojudge judge`")
    if config.exclude or config.group_by:
        key = "exclude" if config.exclude else "group_by"
        raise InputError(f"{key} is for your own traces; {name} takes --subset and --limit")
    benchmark = registry.load(name)
    dataset, objective = benchmark.dataset, objective_of(config, benchmark.objective)
    check_subsets(benchmark, config.subset)
    listed = dataset.list_cases(config.subset or None) if dataset.list_cases and not config.data else []
    wanted = _wanted(listed, config) if listed else None
    data = locate(benchmark, config.data, config.subset, wanted, large_downloads=large_downloads)

    def cases() -> Iterable[Case]:
        if wanted is None:
            return dataset.read(data, config.subset or None)
        # The cache may hold other traces too, and a run must not depend on that.
        subsets = sorted({case.subset for case in listed if case.trace_id in wanted})
        read = dataset.read(data, subsets) if subsets else ()
        fetched = {case.trace_id: case for case in read if case.trace_id in wanted}
        return (fetched.get(case.trace_id) or replace(case, error="not downloaded") for case in listed)

    stamps: Any
    if wanted is not None:
        stamps, notice = [dataset.revision, sorted(wanted)], ""
    elif dataset.assignment:
        stamps, notice = survey_workspaces(benchmark, data, config)
    else:
        stamps, notice = _stamps([data], config.results), ""
    return Source(
        name=benchmark.name,
        objective=objective,
        scorer=benchmark.scorer,
        folder=benchmark.folder,
        records=lambda: map(Record, cases()),
        signature=digest([benchmark.name, dataset.version, config.subset, stamps]),
        notice=f"{benchmark.notice} {notice}".strip(),
        origin=str(config.data or "default"),
        revision=None if config.data else dataset.revision,
        assignment=partial(dataset.assignment, data) if dataset.assignment else None,
    )


def _wanted(listed: Sequence[Case], config: RunConfig) -> set[str]:
    """Return the ids of the listed cases whose traces the run will read."""
    rows = [(case.subset, case.trace_id, to_json(dict(case.metadata))) for case in listed]
    cases = matching(pl.DataFrame(rows, ["subset", "trace_id", "metadata"], orient="row"), config.where)
    repeats = range(config.repeats if config.pool == "per-batch" else 0)
    drawn = [sample(cases, config.limit, config.seed), *(pool_sample(cases, config.seed, n) for n in repeats)]
    return set(pl.concat(drawn)["trace_id"])


def _own(config: RunConfig, now: datetime, large_downloads: bool) -> Source:
    objective = objective_of(config, None)
    notes: list[str] = []
    labels = read_labels(config.labels, objective.schema, notes.append) if config.labels else {}
    marks = read_marks(config.labels, objective.schema) if config.labels else {}
    excluded = _ids(config.exclude) if config.exclude else set()
    filters = [f"without {digest(sorted(excluded))[:12]}"] if excluded else []
    read: Callable[..., Iterable[ImportedTrace | Unreadable]]
    if config.langfuse:
        from autojudge.langfuse_io import fetch_traces

        until = min(config.until or now, now)
        project = [variable(f"LANGFUSE_{name}") for name in ("PUBLIC_KEY", "HOST", "BASE_URL")]
        signature: Any = [project, str(config.since), str(until), config.tags]
        wanted = [project, str(config.since), str(config.until), sorted(config.tags)]
        filters.append(f"Langfuse {digest(wanted)[:12]}")
        read = partial(fetch_traces, since=config.since, until=until, tags=config.tags)
    else:
        ours = (
            config.results,
            config.labels,
            config.output_schema,
            config.taxonomy,
            config.prompts,
            config.guidelines,
        )
        skip = [path for path in (*ours, Path(config.pool).expanduser()) if path]
        paths = local_paths(config.traces, large_downloads=large_downloads)
        signature = [_stamps(paths, config.results), [str(path) for path in skip]]
        read = partial(read_traces, paths, skip=skip)

    def records() -> Iterator[Record]:
        unmatched, errors, readable = set(labels), [], False
        problems: list[str] = []
        for item in read(group_by=config.group_by):
            unmatched.discard(item.id)
            if item.id in excluded:
                continue
            if isinstance(item, Unreadable):
                errors.append(item.error)
                case = Case(
                    "all", item.id, None, labels.get(item.id), error=item.error, metadata=item.metadata
                )
            else:
                readable = True
                if label := labels.get(item.id):
                    problems += label_problems(label, replace(item.trace, id=item.id), objective.schema)
                case = Case("all", item.id, item.trace, labels.get(item.id), metadata=item.metadata)
            yield Record(case, item.notices)
        if errors and not readable:
            raise (NoTraces if config.langfuse else InputError)(errors[0])
        if unmatched and unmatched == set(labels):
            raise InputError(f"{config.labels}: no trace_id, such as {min(unmatched)!r}, is that of a trace")
        if problems:
            more = f" ({len(problems) - 1:,} more like it)" * (len(problems) > 1)
            raise InputError(f"{config.labels}: {problems[0]}{more}")

    checked_by = objective.schema.json_schema if labels else None
    return Source(
        name=OWN,
        objective=objective,
        scorer=field_scorer(objective.schema, labels.values()),
        records=records,
        signature=digest([signature, labels, checked_by, sorted(excluded), config.group_by]),
        origin="Langfuse" if config.langfuse else ", ".join(hub_address(p) or str(p) for p in config.traces),
        notice=" ".join(notes),
        labels=labels,
        random_queue={trace_id for trace_id in labels if marks[trace_id].random_queue},
        filters=filters,
    )


def _ids(file: Path) -> set[str]:
    if not isinstance(ids := read_json(file), list) or not all(isinstance(one, str) for one in ids):
        raise InputError(f"{file}: must be a JSON list of trace ids")
    return set(ids)


def objective_of(config: RunConfig, default: Objective | None) -> Objective:
    """Return the objective that the config names, with `default` for the parts that it leaves out."""
    base = Objective.named(config.objective) if config.objective else default
    taxonomy = config.taxonomy or (base.taxonomy if base else None)
    schema = config.output_schema or (base.schema if base else None)
    if not taxonomy or not schema:
        raise InputError(
            "say what to judge: --taxonomy FILE and --schema FILE, "
            f"or --objective {'|'.join(ready_objectives())}"
        )
    return Objective.of(taxonomy, schema)


def _stamps(paths: Iterable[Path], results: Path) -> list[Any]:
    """Return each file's name, size and times. The results folder may lie inside, and is not data."""
    files = (file for path in paths for file in walk_files(path, skip=[results]) if file.exists())
    found = ((str(file.absolute()), file.stat()) for file in files)
    return [(name, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns) for name, stat in found]
