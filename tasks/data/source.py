"""A source is where a run's traces come from: a benchmark, the user's files, or Langfuse."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from autojudge.errors import InputError
from autojudge.importers import ImportedTrace, Unreadable, read_traces
from autojudge.objective import Objective, ready_objectives
from autojudge.plumbing.environment import variable
from autojudge.plumbing.files import read_json, reading, walk_files
from autojudge.plumbing.text import digest
from autojudge.workspace.requirements import Assignment
from autojudge_benchmarks import registry
from autojudge_benchmarks.base import Benchmark, Case, Scorer
from autojudge_benchmarks.reading.labels import read_labels
from autojudge_benchmarks.scorers.fields import field_scorer
from autojudge_tasks.config import RunConfig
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
    filters: Sequence[str] = ()  # what chooses a user's own traces, besides their paths
    assignment: Callable[[str, str], Assignment] | None = None  # where the cases are workspaces


def open_source(config: RunConfig, now: datetime | None = None) -> Source:
    """Return the config's source. `now` ends an open range of time in Langfuse."""
    if bool(config.benchmark) + bool(config.traces) + config.langfuse != 1:
        raise InputError("give one thing to judge: a benchmark, trace files, or --langfuse")
    if not config.langfuse and (config.since or config.until or config.tags):
        raise InputError("since, until and tags choose traces in Langfuse, and need --langfuse")
    return (
        _benchmark(config, config.benchmark) if config.benchmark else _own(config, now or datetime.now(UTC))
    )


def locate(benchmark: Benchmark, data: Path | None, subsets: list[str]) -> Path:
    """Return the path of the benchmark's data on this disk, downloaded if need be."""
    dataset = benchmark.dataset
    if unknown := [subset for subset in subsets if subset not in dataset.subsets]:
        raise InputError(
            f"{benchmark.name} has no subset {unknown[0]!r}; it has {', '.join(dataset.subsets)}"
        )
    if data:
        with reading(data):
            data.stat()
        return data
    if not dataset.fetch:
        raise InputError(f"{benchmark.name} needs --data. {dataset.how_to_get}".strip())
    return dataset.fetch(subsets or None)


def _benchmark(config: RunConfig, name: str) -> Source:
    if config.labels:
        raise InputError(f"{name} has its own labels; --labels is for `autojudge judge`")
    if config.exclude or config.group_by:
        key = "exclude" if config.exclude else "group_by"
        raise InputError(f"{key} is for your own traces; {name} takes --subset and --limit")
    benchmark = registry.load(name)
    dataset, objective = benchmark.dataset, objective_of(config, benchmark.objective)
    data = locate(benchmark, config.data, config.subset)
    stamps: Any
    if dataset.assignment:
        stamps, notice = survey_workspaces(benchmark, data, config)
    else:
        stamps, notice = _stamps([data], config.results), ""
    return Source(
        name=benchmark.name,
        objective=objective,
        scorer=benchmark.scorer,
        folder=benchmark.folder,
        records=lambda: map(Record, dataset.read(data, config.subset or None)),
        signature=digest([benchmark.name, dataset.version, config.subset, stamps]),
        notice=f"{benchmark.notice} {notice}".strip(),
        origin=str(config.data or "default"),
        revision=None if config.data else dataset.revision,
        assignment=partial(dataset.assignment, data) if dataset.assignment else None,
    )


def _own(config: RunConfig, now: datetime) -> Source:
    objective = objective_of(config, None)
    notes: list[str] = []
    labels = read_labels(config.labels, objective.schema, notes.append) if config.labels else {}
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
        skip = [path for path in (*ours, Path(config.pool)) if path]
        signature = [_stamps(config.traces, config.results), [str(path) for path in skip]]
        read = partial(read_traces, config.traces, skip=skip)

    def records() -> Iterator[Record]:
        unmatched, errors, readable = set(labels), [], False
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
                case = Case("all", item.id, item.trace, labels.get(item.id), metadata=item.metadata)
            yield Record(case, item.notices)
        if errors and not readable:
            raise (NoTraces if config.langfuse else InputError)(errors[0])
        if unmatched and unmatched == set(labels):
            raise InputError(f"{config.labels}: no trace_id, such as {min(unmatched)!r}, is that of a trace")

    return Source(
        name=OWN,
        objective=objective,
        scorer=field_scorer(objective.schema, labels.values()),
        records=records,
        signature=digest([signature, labels, sorted(excluded), config.group_by]),
        origin="Langfuse" if config.langfuse else ", ".join(map(str, config.traces)),
        notice=" ".join(notes),
        labels=labels,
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
