"""The store's tables. Text is stored as ASCII JSON, since PostgreSQL refuses NUL."""

import sqlalchemy as sa

FORMAT = 2  # Format 1 lacked the last four tables, and opening a store adds them.

metadata = sa.MetaData()
formats = sa.Table("autojudge_format", metadata, sa.Column("version", sa.Integer, primary_key=True))
calls = sa.Table(
    "autojudge_calls",
    metadata,
    sa.Column("id", sa.Text, primary_key=True),
    sa.Column("key", sa.Text, nullable=False, index=True),
    sa.Column("run", sa.Text, nullable=False, index=True),
    sa.Column("account", sa.Text, nullable=False),
    sa.Column("state", sa.Text, nullable=False),
    sa.Column("usd", sa.Double),  # the reservation, until the cost is known
    sa.Column("time", sa.Double, nullable=False),  # the end of the sender's lease, until the reply comes
    sa.Column("call", sa.Text),
    sa.Column("response", sa.Text),
    sa.Index("ix_autojudge_calls_account_state", "account", "state"),
)
accounts = sa.Table(
    "autojudge_accounts",
    metadata,
    sa.Column("name", sa.Text, primary_key=True),
    sa.Column("usd", sa.Double, nullable=False),  # the sum of its calls' `usd`
)
traces = sa.Table(
    "autojudge_traces",
    metadata,
    sa.Column("hash", sa.Text, primary_key=True),
    sa.Column("header", sa.Text, nullable=False),
)
steps = sa.Table(
    "autojudge_steps",
    metadata,
    sa.Column("trace", sa.Text, primary_key=True),
    sa.Column("position", sa.Integer, primary_key=True),
    sa.Column("step", sa.Text, nullable=False),
)
outcomes = sa.Table(
    "autojudge_outcomes",
    metadata,
    sa.Column("run", sa.Text, primary_key=True),
    sa.Column("key", sa.Text, primary_key=True),
    sa.Column("status", sa.Text, nullable=False),
    sa.Column("outcome", sa.Text, nullable=False),
)
models = sa.Table(
    "autojudge_models",
    metadata,
    sa.Column("key", sa.Text, primary_key=True),  # a model at a server, and the kind of fact
    sa.Column("facts", sa.Text, nullable=False),
    sa.Column("time", sa.Double, nullable=False),
)
batches = sa.Table(
    "autojudge_batches",
    metadata,
    sa.Column("id", sa.Text, primary_key=True),
    sa.Column("run", sa.Text, nullable=False),
    sa.Column("account", sa.Text, nullable=False),
    sa.Column("state", sa.Text, nullable=False),
    sa.Column("time", sa.Double, nullable=False),  # when its sender was last known to be submitting it
    sa.Column("batch", sa.Text, nullable=False),
)
# The batches that each run waits for, which may be another run's.
waits = sa.Table(
    "autojudge_waits",
    metadata,
    sa.Column("run", sa.Text, primary_key=True),
    sa.Column("batch", sa.Text, primary_key=True),
)
# What batches have refused or left unanswered, kept until the run's last round is over.
failures = sa.Table(
    "autojudge_failures",
    metadata,
    sa.Column("run", sa.Text, primary_key=True),
    sa.Column("key", sa.Text, primary_key=True),
    sa.Column("call", sa.Text, primary_key=True),
    sa.Column("time", sa.Double, nullable=False),
    sa.Column("failure", sa.Text, nullable=False),
)
