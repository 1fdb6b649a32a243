"""A table runs the paper's experiments, beside the published figures. docs/paper-table.md describes it."""

from autojudge_flows.table.plan import Table

__all__ = ["Table"]
