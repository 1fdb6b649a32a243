"""This module starts work from Python: as a subflow inside the caller's Prefect flow, and else directly."""

import sys
from pathlib import Path

from autojudge.plumbing.interrupts import blocking
from autojudge_flows.configs import Config, check_ready, prepare
from autojudge_flows.execute import execute
from autojudge_tasks.run.watcher import Watcher


def launch(config: Config) -> Path:
    """Carry out a run, sweep or table, and return its folder. An early stop is a warning, not an error."""
    work, watcher = prepare(config), Watcher()
    check_ready(work)
    for remark in work.remarks:
        watcher.warn(remark)
    # Whoever is inside a flow has imported Prefect, and nobody else should have to.
    if "prefect" in sys.modules and not work.config.no_prefect:
        from autojudge_flows.runtime.tracking import PrefectWatcher, inside_flow

        watcher = PrefectWatcher(watcher) if inside_flow() else watcher
    summary = blocking(execute(work, watcher))
    if not summary.all_ok:
        stop = f" It stopped early: {summary.stopped}." if summary.stopped else ""
        watcher.warn(f"{work.folder.path} has {summary.statuses}.{stop} Running it again asks for the rest.")
    return work.folder.path
