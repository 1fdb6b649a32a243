"""This function runs a grid of settings. The same call again resumes."""

from os import PathLike, fspath
from typing import Any

from autojudge_flows.launch import launch
from autojudge_flows.results import SeriesResult
from autojudge_flows.sweep import Sweep


def run_sweep(config: str | PathLike[str], /, **settings: Any) -> SeriesResult:
    """Run each cell of a config's [grid], as `autojudge sweep` does. `settings` beat the file's."""
    return SeriesResult(launch(Sweep.load(fspath(config), **settings)))
