"""The tables, and the connection to them.

Access blocks on purpose: with no `await` between a reply and its commit, no cancellation can
lose a paid answer. Text is stored as ASCII JSON, since PostgreSQL refuses NUL.
"""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path
from typing import Any, Self

import sqlalchemy as sa
from filelock import FileLock
from sqlalchemy.dialects import postgresql, sqlite

from autojudge.errors import InputError, RunStopped
from autojudge.plumbing.environment import redact
from autojudge.plumbing.text import one_line

FORMAT = 1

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
    sa.Column("time", sa.Double, nullable=False),  # the deadline, until the reply comes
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


class Database:
    """`location` is a file's path, a sqlite:// or postgresql:// URL, or None for memory."""

    def __init__(self, location: str | None = None) -> None:
        url = _url(location)
        self.name = url.database if url.drivername == "sqlite" else f"PostgreSQL database {url.database}"
        self._postgres = url.drivername != "sqlite"
        self._engine = _engine(url)
        try:
            self._create(url)
        except BaseException:
            self.close()
            raise

    def _create(self, url: sa.URL) -> None:
        # Runs that start together must not both create the tables.
        lock: AbstractContextManager[Any] = nullcontext()
        if not self._postgres and url.database:
            Path(url.database).parent.mkdir(parents=True, exist_ok=True)
            lock = FileLock(f"{url.database}.lock")
        with lock, self.transaction() as connection:
            if self._postgres:
                connection.execute(sa.select(sa.func.pg_advisory_xact_lock(sa.func.hashtext(formats.name))))
            formats.create(connection, checkfirst=True)
            if (version := connection.scalar(sa.select(formats.c.version))) not in (None, FORMAT):
                raise InputError(
                    f"{self.name}: has format {version}, and this release reads {FORMAT}; upgrade"
                )
            if version is None:
                metadata.create_all(connection)
                connection.execute(formats.insert(), {"version": FORMAT})

    @contextmanager
    def transaction(self) -> Iterator[sa.Connection]:
        try:
            with self._engine.begin() as connection:
                yield connection
        except sa.exc.DBAPIError as error:
            raise RunStopped(f"{self.name}: the store failed: {one_line(redact(str(error.orig)))}") from None

    def insert(self, table: sa.Table) -> postgresql.Insert | sqlite.Insert:
        """An insert that can say what to do on a conflict."""
        return postgresql.insert(table) if self._postgres else sqlite.insert(table)

    def close(self) -> None:
        self._engine.dispose()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


def _url(location: str | None) -> sa.URL:
    if location is None or "://" not in location:
        return sa.URL.create("sqlite", database=location)
    drivers = {"sqlite": "sqlite", "postgres": "postgresql+psycopg", "postgresql": "postgresql+psycopg"}
    try:
        url = sa.make_url(location)
        if "@" in (url.host or ""):
            raise ValueError("the rest of the password would be shown as the host")
        return url.set(drivername=drivers[url.get_backend_name()])
    except (sa.exc.ArgumentError, ValueError, KeyError):
        raise InputError(
            "the store must be a file, sqlite:///FILE or postgresql://USER:PASSWORD@HOST/NAME "
            "(write @ in a password as %40)"
        ) from None


def _engine(url: sa.URL) -> sa.Engine:
    if url.drivername != "sqlite":
        return sa.create_engine(url, pool_pre_ping=True, connect_args={"connect_timeout": 10})
    pool = sa.QueuePool if url.database else sa.StaticPool
    engine = sa.create_engine(url, poolclass=pool, connect_args={"timeout": 60, "check_same_thread": False})

    @sa.event.listens_for(engine, "connect")
    def let_runs_share_the_file(connection: Any, record: Any) -> None:
        connection.execute("PRAGMA journal_mode=WAL")
        # Every commit survives a killed process. Only a power cut can lose the last few.
        connection.execute("PRAGMA synchronous=NORMAL")

    return engine
