"""The flow of a search for guidelines."""

from pathlib import Path
from typing import Any

from prefect import flow

from autojudge.plumbing.interrupts import run_to_its_end
from autojudge_flows.launch import start
from autojudge_flows.optimize.config import SearchConfig
from autojudge_flows.optimize.folder import SearchManifest
from autojudge_flows.optimize.plan import Search
from autojudge_flows.optimize.search import run_search
from autojudge_tasks.run.parameters import RunSettings, as_options, as_parameter
from autojudge_tasks.run.watcher import Watcher
from autojudge_tasks.tracking.calls import Caller
from autojudge_tasks.tracking.flow_runs import Tracking
from autojudge_tasks.tracking.showing import describe_flow_run


@flow(name="autojudge-optimize", persist_result=False)
def optimize_flow(targets: list[str], out: Path | None = None, settings: RunSettings | None = None) -> Any:
    """Search for guidelines that agree better with labels. The same parameters again resume.

    Args:
        targets: A config, a benchmark, or paths of traces.
        out: Where to write the guidelines, if they are a gain.
        settings: Keys of a config, which beat the file's.
    """
    with Tracking() as tracking:
        caller = tracking.caller
        search = caller.given or SearchConfig.of_targets(targets, as_options(settings))
        search = search if isinstance(search, Search) else Search.prepare(search)
        if out:
            search.check_out(out)
        for remark in search.remarks:
            caller.watcher.warn(remark)
        describe_flow_run(search.folder.name, [search.config])
        manifest = run_to_its_end(run_search(search, caller.watcher, out))
        tracking.finished(manifest, manifest.summary)
    return tracking.ending()


def launch_search(
    given: SearchConfig | Search, out: Path | None, watcher: Watcher, server: str | None
) -> SearchManifest:
    """Carry out a search for a command or a Python function, and return its manifest."""
    config = given.config if isinstance(given, Search) else given
    targets = [config.benchmark] if config.benchmark else list(map(str, config.traces))
    manifest: SearchManifest = start(
        optimize_flow, [targets, out, as_parameter(config)], Caller(watcher, given), server
    )
    return manifest
