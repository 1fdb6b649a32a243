"""These functions start runs from Python, and open their results.

They work in a script, in a notebook, and inside your own Prefect flow, where each run is a subflow.
Anywhere else they do without Prefect.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from autojudge_flows.optimize.flow import optimize_guidelines
    from autojudge_flows.results import RunResult, SeriesResult, open_run
    from autojudge_flows.run import judge_traces, run_benchmark
    from autojudge_flows.sweep.flow import run_sweep
    from autojudge_flows.table.flow import run_table

__all__ = [
    "RunResult",
    "SeriesResult",
    "judge_traces",
    "open_run",
    "optimize_guidelines",
    "run_benchmark",
    "run_sweep",
    "run_table",
]

# Imported on first use, since `autojudge --help` must not wait for polars and pydantic-ai.
_MODULES = {
    **dict.fromkeys(("judge_traces", "run_benchmark"), "autojudge_flows.run"),
    "optimize_guidelines": "autojudge_flows.optimize.flow",
    "run_sweep": "autojudge_flows.sweep.flow",
    "run_table": "autojudge_flows.table.flow",
    **dict.fromkeys(("RunResult", "SeriesResult", "open_run"), "autojudge_flows.results"),
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(_MODULES[name]), name)
