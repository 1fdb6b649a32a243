"""The connection to the store.

Access blocks on purpose: with no `await` between a reply and its commit, no cancellation can
lose a paid answer.
"""

import os
import re
import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any, Self

import sqlalchemy as sa
from filelock import FileLock
from sqlalchemy.dialects import postgresql, sqlite

from autojudge.errors import InputError, RunStopped
from autojudge.plumbing.environment import redact
from autojudge.plumbing.text import one_line
from autojudge.store import postgres
from autojudge.store.tables import FORMAT, formats, metadata

_MEANT_FOR_A_SERVER = re.compile(
    r"^\s*(postgres\w*(\+\w+)?|sqlite|jdbc):|(^|[\s;])(host|dbname|user|password|pwd)\s*=|^[^/\\]*\w\w:[^/\\].*@",
    re.IGNORECASE,
)


class Database:
    """Our tables at a file's path, at a sqlite:// or postgresql:// URL, or in memory."""

    def __init__(self, location: str | None = None) -> None:
        self.url = url = _url(location)
        self._postgres = url.drivername != "sqlite"
        self.name = f"PostgreSQL database {url.database}" if self._postgres else url.database
        self.file = Path(url.database).absolute() if url.database and not self._postgres else None
        self.in_memory = not (self._postgres or self.file)
        self._engine = postgres.postgres_engine(url) if self._postgres else _sqlite_engine(url)
        try:
            self._create()
        except BaseException:
            self.close()
            raise

    def _create(self) -> None:
        """Create the tables, or bring those of an older format up to date."""
        if self.file:
            self.file.parent.mkdir(parents=True, exist_ok=True)
        # Runs that start together must not both create the tables.
        with FileLock(f"{self.file}.lock") if self.file else nullcontext(), self.transaction() as connection:
            self.lock(connection, formats.name)
            formats.create(connection, checkfirst=True)
            version = connection.scalar(sa.select(formats.c.version)) or 0
            if version > FORMAT:
                raise InputError(
                    f"{self.name}: has format {version}, and this release reads {FORMAT}; upgrade"
                )
            if version < FORMAT:
                # First, as SQLite begins its transaction only with a change of rows.
                connection.execute(formats.delete())
                connection.execute(formats.insert(), {"version": FORMAT})
                metadata.create_all(connection)

    @contextmanager
    def transaction(self) -> Iterator[sa.Connection]:
        """Yield a connection, and commit when the block ends. A fault of the database raises RunStopped."""
        began = time.monotonic()
        try:
            with self._engine.connect() as connection, connection.begin():
                yield connection
        except (sa.exc.DBAPIError, sa.exc.InvalidRequestError) as error:
            cause = one_line(redact(str(getattr(error, "orig", error))))
            if self._postgres and time.monotonic() - began > postgres.SILENT_SERVER_SECONDS:
                cause = f"no answer came in {postgres.SILENT_SERVER_SECONDS:g} seconds ({cause})"
            raise RunStopped(f"{self.name}: the store failed: {cause}") from None

    def lock(self, connection: sa.Connection, name: str) -> None:
        """Hold a named lock until the transaction ends. SQLite needs none, as it has one writer at a time."""
        if self._postgres:
            connection.execute(sa.select(sa.func.pg_advisory_xact_lock(sa.func.hashtext(name))))

    def lock_table(self, connection: sa.Connection, table: sa.Table) -> None:
        """Keep other writers out of a table until the transaction ends. In SQLite, any write does that."""
        if self._postgres:
            connection.exec_driver_sql(f"LOCK TABLE {table.name} IN SHARE ROW EXCLUSIVE MODE")

    def insert(self, table: sa.Table) -> postgresql.Insert | sqlite.Insert:
        """Return an insert that can say what to do on a conflict."""
        return postgresql.insert(table) if self._postgres else sqlite.insert(table)

    def close(self) -> None:
        self._engine.dispose()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


def _url(location: str | None) -> sa.URL:
    if location is None:
        return sa.URL.create("sqlite")
    drivers = {"sqlite": "sqlite", "postgres": "postgresql+psycopg", "postgresql": "postgresql+psycopg"}
    try:
        if "://" in location:
            url = sa.make_url(location)
        elif _MEANT_FOR_A_SERVER.search(location):
            raise ValueError("as a file's name, it would give away its password")
        else:
            url = sa.URL.create("sqlite", database=location)
        if "@" in (url.host or ""):
            raise ValueError("the rest of the password would be shown as the host")
        url = url.set(drivername=drivers[url.get_backend_name()])
    except (sa.exc.ArgumentError, ValueError, KeyError):
        raise InputError(
            "the store must be a file, sqlite:///FILE or postgresql://USER@HOST/NAME "
            "(a password follows USER after a colon, with any @ in it written as %40)"
        ) from None
    is_file = url.drivername == "sqlite" and url.database
    return url.set(database=os.path.expanduser(url.database or "")) if is_file else url  # noqa: PTH111


def _sqlite_engine(url: sa.URL) -> sa.Engine:
    pool = sa.QueuePool if url.database else sa.StaticPool
    options = {"timeout": 60, "check_same_thread": False}
    engine = sa.create_engine(url, poolclass=pool, connect_args=options)

    @sa.event.listens_for(engine, "connect")
    def let_runs_share_the_file(connection: Any, record: Any) -> None:
        connection.execute("PRAGMA journal_mode=WAL")
        # Every commit survives a killed process. Only a power cut can lose the last few.
        connection.execute("PRAGMA synchronous=NORMAL")

    return engine
