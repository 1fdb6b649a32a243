"""The task that downloads and reads a run's traces."""

from collections.abc import Mapping
from typing import Any

from prefect import task
from prefect.cache_policies import NO_CACHE

from autojudge.errors import InputError
from autojudge.plumbing.interrupts import stoppable
from autojudge_tasks.ingest.references import RunRef, RunState
from autojudge_tasks.ingest.spec import RunSpec
from autojudge_tasks.run.config import RunConfig
from autojudge_tasks.run.parameters import RunSettings, as_options
from autojudge_tasks.run.wording import counted
from autojudge_tasks.tracking.calls import Caller, current_caller
from autojudge_tasks.tracking.showing import describe_flow_run, log


@task(name="ingest", task_run_name="ingest", cache_policy=NO_CACHE, persist_result=False)
def ingest(target: str | None = None, settings: RunSettings | Mapping[str, Any] | None = None) -> RunRef:
    """Download and read the traces, and check all that can be checked before a request is paid for.

    Args:
        target: A benchmark's name or folder, or a config file. Leave it out to give `traces` in `settings`.
        settings: Keys of a config, which beat the file's.
    """
    caller = current_caller() or Caller()
    spec = caller.given or _load(target, as_options(settings))
    is_new = isinstance(spec, RunConfig)
    spec = RunSpec.prepare(spec) if isinstance(spec, RunConfig) else spec
    describe_flow_run(spec.folder.path.name, [spec.config])
    log(f"Read {counted(len(spec.cases), 'trace')} of {spec.source.name} for {spec.folder.path}.")
    with stoppable() as stop:
        state = RunState(spec, caller.watcher, stop, caller.account, caller.began, spec.remarks * is_new)
    return RunRef.of(state)


def _load(target: str | None, options: dict[str, Any]) -> RunConfig:
    config = RunConfig.load(target, **options) if target else RunConfig.resolve(options)
    if not config.names_a_source:
        raise InputError("give a benchmark or a config, or else set traces or langfuse")
    return config
