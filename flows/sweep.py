"""The sweep flow: a run for each cell of a grid, then the frontier. The same sweep again resumes."""

from functools import partial
from pathlib import Path

from prefect import flow

from autojudge_flows.series import named, run_series
from autojudge_tasks.series import SeriesFolder
from autojudge_tasks.sweep import Sweep, write_sweep


@flow(name="autojudge-sweep", validate_parameters=False, persist_result=False)
async def sweep_flow(sweep: Sweep) -> Path:
    """Returns the sweep's folder, or raises Unfinished with it."""
    return await run_series(sweep.series, partial(write_sweep, sweep.series))


async def run_sweep(sweep: Sweep) -> SeriesFolder:
    """`sweep_flow` under its folder's name. How it ended is in the folder's manifest."""
    return await named(sweep_flow, sweep.series.folder.path.name, sweep)
