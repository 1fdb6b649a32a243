"""The steps that bring an older store up to date. Each spells out its own tables, and never changes."""

from collections.abc import Callable
from typing import TYPE_CHECKING

import sqlalchemy as sa

if TYPE_CHECKING:
    from alembic.operations import Operations


def _to_format_2(op: "Operations") -> None:
    op.create_table(
        "autojudge_models",
        sa.Column("key", sa.Text, primary_key=True),
        sa.Column("facts", sa.Text, nullable=False),
        sa.Column("time", sa.Double, nullable=False),
    )
    op.create_table(
        "autojudge_batches",
        sa.Column("id", sa.Text, primary_key=True),
        sa.Column("run", sa.Text, nullable=False),
        sa.Column("account", sa.Text, nullable=False),
        sa.Column("state", sa.Text, nullable=False),
        sa.Column("time", sa.Double, nullable=False),
        sa.Column("batch", sa.Text, nullable=False),
    )
    op.create_table(
        "autojudge_waits",
        sa.Column("run", sa.Text, primary_key=True),
        sa.Column("batch", sa.Text, primary_key=True),
    )
    op.create_table(
        "autojudge_failures",
        sa.Column("run", sa.Text, primary_key=True),
        sa.Column("key", sa.Text, primary_key=True),
        sa.Column("call", sa.Text, primary_key=True),
        sa.Column("time", sa.Double, nullable=False),
        sa.Column("failure", sa.Text, nullable=False),
    )


_STEPS: list[Callable[["Operations"], None]] = [_to_format_2]
FORMAT = 1 + len(_STEPS)


def migrate(connection: sa.Connection, version: int) -> None:
    """Apply the steps after `version`, inside the connection's transaction."""
    from alembic.migration import MigrationContext
    from alembic.operations import Operations

    operations = Operations(MigrationContext.configure(connection))
    for step in _STEPS[version - 1 :]:
        step(operations)
