"""Where a run's traces come from: a benchmark, the user's files, or Langfuse."""

import os
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import Any

from autojudge.errors import InputError
from autojudge.importers import Unreadable, read_traces
from autojudge.objective import Objective, ready_objectives
from autojudge.plumbing.environment import variable
from autojudge.plumbing.files import read_json, reading
from autojudge.plumbing.text import digest
from autojudge.trace import Trace
from autojudge.workspace.requirements import Assignment
from autojudge_benchmarks import registry
from autojudge_benchmarks.base import Benchmark, Case
from autojudge_benchmarks.reading.labels import labelled_benchmark, read_labels
from autojudge_tasks.config import RunConfig

OWN = "traces"  # stands where a benchmark's name would
STARTED = datetime.now(UTC)  # one end for an open time range, however often it is read


class NoTraces(InputError):
    """A source has nothing to judge, which for a schedule's new traces is no fault."""


@dataclass(frozen=True)
class Source:
    benchmark: Benchmark
    cases: Callable[[], Iterable[Case]]
    signature: str  # changes when the cases may have, and is cheap to work out
    origin: str
    revision: str | None = None
    labelled: Collection[str] = ()  # the ids in the user's own labels
    assignment: Callable[[str, str], Assignment] | None = None  # where the cases are workspaces


def open_source(config: RunConfig) -> Source:
    if bool(config.benchmark) + bool(config.traces) + config.langfuse != 1:
        raise InputError("give one thing to judge: a benchmark, trace files, or --langfuse")
    if not config.langfuse and (config.since or config.until or config.tags):
        raise InputError("since, until and tags choose traces in Langfuse, and need --langfuse")
    return _benchmark(config, config.benchmark) if config.benchmark else _own(config)


def locate(benchmark: Benchmark, data: Path | None, subsets: list[str]) -> Path:
    """The benchmark's data on this disk, downloaded if need be."""
    if unknown := [subset for subset in subsets if subset not in benchmark.subsets]:
        raise InputError(
            f"{benchmark.name} has no subset {unknown[0]!r}; it has {', '.join(benchmark.subsets)}"
        )
    if data:
        with reading(data):
            data.stat()
        return data
    if not benchmark.fetch:
        raise InputError(f"{benchmark.name} needs --data. {benchmark.how_to_get}".strip())
    return benchmark.fetch(subsets or None)


def _benchmark(config: RunConfig, name: str) -> Source:
    if config.labels:
        raise InputError(f"{name} has its own labels; --labels is for `autojudge judge`")
    if config.exclude:
        raise InputError(f"exclude is for your own traces; {name} takes --subset and --limit")
    benchmark = registry.load(name)
    benchmark = replace(benchmark, own_objective=_objective(config, benchmark.objective))
    data = locate(benchmark, config.data, config.subset)
    stamps: Any
    if benchmark.assignment:
        from autojudge_tasks.workspaces import survey  # It loads the gateway, which scoring does without.

        stamps, notice = survey(benchmark, data, config)
        benchmark = replace(benchmark, notice=f"{benchmark.notice} {notice}".strip())
    else:
        stamps = _stamps([data], config.results)
    return Source(
        benchmark,
        lambda: benchmark.read(data, config.subset or None),
        digest([benchmark.name, benchmark.version, config.subset, stamps]),
        origin=str(config.data or "default"),
        revision=None if config.data else benchmark.revision,
        assignment=partial(benchmark.assignment, data) if benchmark.assignment else None,
    )


def _own(config: RunConfig) -> Source:
    objective = _objective(config, None)
    labels = read_labels(config.labels, objective.schema) if config.labels else {}
    excluded = _ids(config.exclude) if config.exclude else set()
    read: Callable[[], Iterable[Trace | Unreadable]]
    if config.langfuse:
        from autojudge.langfuse_io import fetch_traces

        until = config.until if config.until and config.until <= datetime.now(UTC) else STARTED
        project = [variable(f"LANGFUSE_{name}") for name in ("PUBLIC_KEY", "HOST", "BASE_URL")]
        signature: Any = [project, str(config.since), str(until), config.tags]
        read = partial(fetch_traces, since=config.since, until=until, tags=config.tags)
    else:
        ours = (config.results, config.labels, config.output_schema, config.taxonomy, Path(config.pool))
        skip = [path for path in ours if path]
        signature = [_stamps(config.traces, config.results), [str(path) for path in skip]]
        read = partial(read_traces, config.traces, skip=skip)

    def cases() -> Iterator[Case]:
        unmatched, errors, readable = set(labels), [], False
        for item in read():
            unmatched.discard(item.id)
            if item.id in excluded:
                continue
            if isinstance(item, Unreadable):
                errors.append(item.error)
                yield Case("all", item.id, None, labels.get(item.id), error=item.error)
            else:
                readable = True
                yield Case("all", item.id, item, labels.get(item.id))
        if errors and not readable:
            raise (NoTraces if config.langfuse else InputError)(errors[0])
        if unmatched and unmatched == set(labels):
            raise InputError(f"{config.labels}: no trace_id, such as {min(unmatched)!r}, is that of a trace")

    origin = "Langfuse" if config.langfuse else ", ".join(map(str, config.traces))
    return Source(
        labelled_benchmark(OWN, objective, labels),
        cases,
        digest([signature, labels, sorted(excluded)]),
        origin,
        labelled=labels,
    )


def _ids(file: Path) -> set[str]:
    if not isinstance(ids := read_json(file), list) or not all(isinstance(one, str) for one in ids):
        raise InputError(f"{file}: must be a JSON list of trace ids")
    return set(ids)


def _objective(config: RunConfig, default: Objective | None) -> Objective:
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
    """Each file's name, size and times. The results folder may lie inside, and is not data."""
    stamps: list[Any] = []
    for path in paths:
        with reading(path):
            path.stat()
        files = [path] if path.is_file() else []
        for folder, folders, names in os.walk(path, followlinks=True):
            folders[:] = [
                n for n in folders if n[0] != "." and Path(folder, n).resolve() != results.resolve()
            ]
            files += [Path(folder, name) for name in names]
        found = ((str(file.absolute()), file.stat()) for file in sorted(files) if file.exists())
        stamps += [(name, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns) for name, stat in found]
    return stamps
