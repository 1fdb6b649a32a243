"""A grid of runs, and which of them are worth their cost. docs/sweeps.md describes the files."""

from autojudge_tasks.sweep.frontier import write_sweep
from autojudge_tasks.sweep.grid import Sweep

__all__ = ["Sweep", "write_sweep"]
