"""These functions judge a benchmark or your own traces. The same call again resumes."""

from collections.abc import Iterable
from os import PathLike, fspath
from typing import Any

from autojudge.errors import InputError
from autojudge.trace import Trace
from autojudge_flows.launch import launch
from autojudge_flows.results import RunResult
from autojudge_tasks.ingest.objects import save_traces
from autojudge_tasks.run.config import RunConfig

TraceSource = str | PathLike[str] | Trace


def run_benchmark(benchmark: str | PathLike[str], /, **settings: Any) -> RunResult:
    """Judge and score a benchmark, as `autojudge run` does.

    `benchmark` is a name, a folder or a config file, and `settings` are the keys of a config file.
    """
    return RunResult(launch(RunConfig.load(fspath(benchmark), **settings)))


def judge_traces(traces: TraceSource | Iterable[TraceSource] = (), **settings: Any) -> RunResult:
    """Judge your own traces, as `autojudge judge` does.

    `traces` are files, folders or `Trace` objects, and `settings` are the keys of a config file.
    A `Trace` without an id gets its position as one.
    """
    given = [traces] if isinstance(traces, str | PathLike | Trace | dict) else list(traces)
    if wrong := [item for item in given if not isinstance(item, str | PathLike | Trace)]:
        raise InputError(f"traces must be paths or Trace objects, not {type(wrong[0]).__name__}")
    if not isinstance(settings.get("schema") or "", str | PathLike):
        raise InputError("schema: give the path of a file. Save a dict, or a model's JSON Schema, as one")
    config = RunConfig.resolve(settings | {"traces": [item for item in given if not isinstance(item, Trace)]})
    if objects := [item for item in given if isinstance(item, Trace)]:
        config = config.model_copy(update={"traces": [*config.traces, save_traces(objects, config)]})
    if not config.names_a_source:
        raise InputError("give the traces to judge: files, folders, Trace objects, or langfuse=True")
    return RunResult(launch(config))
