"""The paper's table, run and set beside the published one. docs/paper-table.md describes the files."""

from autojudge_tasks.table.files import write_table
from autojudge_tasks.table.plan import Table

__all__ = ["Table", "write_table"]
