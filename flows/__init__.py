"""The flows, and the functions that start them from a script or a notebook and open their results."""

from typing import TYPE_CHECKING

from autojudge.plumbing.exports import export_lazily

if TYPE_CHECKING:
    from autojudge_flows.api import judge_traces, optimize_guidelines, run_benchmark, run_sweep, run_table
    from autojudge_flows.results import SeriesResult, open_run
    from autojudge_flows.run import run_flow
    from autojudge_flows.sweep.flow import sweep_flow
    from autojudge_flows.table.flow import table_flow
    from autojudge_tasks.run.parameters import RunSettings
    from autojudge_tasks.run.result import RunResult

__all__ = [
    "RunResult",
    "RunSettings",
    "SeriesResult",
    "judge_traces",
    "open_run",
    "optimize_guidelines",
    "run_benchmark",
    "run_flow",
    "run_sweep",
    "run_table",
    "sweep_flow",
    "table_flow",
]

export_lazily(
    __name__,
    {
        ".run": ["run_flow"],
        ".sweep.flow": ["sweep_flow"],
        ".table.flow": ["table_flow"],
        ".api": ["judge_traces", "optimize_guidelines", "run_benchmark", "run_sweep", "run_table"],
        ".results": ["SeriesResult", "open_run"],
        "autojudge_tasks.run.parameters": ["RunSettings"],
        "autojudge_tasks.run.result": ["RunResult"],
    },
)
