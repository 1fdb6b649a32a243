"""This function searches for guidelines that agree better with labels. The same call again resumes."""

import sys
from collections.abc import Iterable
from os import PathLike, fspath
from pathlib import Path
from typing import Any

from autojudge.plumbing.interrupts import blocking
from autojudge_flows.optimize.config import SearchConfig
from autojudge_flows.optimize.folder import SearchManifest
from autojudge_flows.optimize.plan import Search
from autojudge_flows.optimize.search import run_search
from autojudge_tasks.run.watcher import Watcher

Target = str | PathLike[str]


def optimize_guidelines(
    target: Target | Iterable[Target], /, *, out: Target | None = None, **settings: Any
) -> SearchManifest:
    """Search for guidelines, as `autojudge optimize` does, and return the search's manifest.

    `target` is a config, a benchmark or paths of traces, and `settings` are the keys of a config file.
    """
    targets = [target] if isinstance(target, str | PathLike) else target
    search = Search.prepare(SearchConfig.of_targets([fspath(one) for one in targets], settings))
    if file := Path(out).expanduser() if out else None:
        search.check_out(file)
    watcher = Watcher()
    for remark in search.remarks:
        watcher.warn(remark)
    # Whoever is inside a flow has imported Prefect, and nobody else should have to.
    if "prefect" in sys.modules and not search.config.no_prefect:
        from autojudge_flows.runtime.tracking import PrefectWatcher, inside_flow

        watcher = PrefectWatcher(watcher) if inside_flow() else watcher
    manifest = blocking(run_search(search, watcher, file))
    watcher.warn(manifest.conclusion)
    return manifest
