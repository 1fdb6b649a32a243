"""A sweep runs a grid of settings, and says which are worth their cost. docs/sweeps.md describes it."""

from autojudge_flows.sweep.grid import Sweep

__all__ = ["Sweep"]
