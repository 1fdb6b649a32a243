"""This function runs the paper's table. The same call again resumes."""

from os import PathLike, fspath
from typing import Any

from autojudge_flows.launch import launch
from autojudge_flows.results import SeriesResult
from autojudge_flows.table import Table


def run_table(config: str | PathLike[str] = "paper", /, **settings: Any) -> SeriesResult:
    """Run each variant on each benchmark at hand, as `autojudge table` does. `settings` beat the file's."""
    return SeriesResult(launch(Table.load(fspath(config), **settings)))
