"""The connection to the store.

Access blocks on purpose: with no `await` between a reply and its commit, no cancellation can
lose a paid answer.
"""

import os
import re
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from pathlib import Path
from typing import Any, Self

import sqlalchemy as sa
from filelock import FileLock
from sqlalchemy.dialects import postgresql, sqlite
from sqlalchemy.engine.interfaces import DBAPICursor

from autojudge.errors import InputError, RunStopped
from autojudge.plumbing.environment import redact
from autojudge.plumbing.text import one_line
from autojudge.store.migrations import FORMAT, migrate
from autojudge.store.tables import formats, metadata

STATEMENT_SECONDS = 60
SILENT_CLIENT_SECONDS: float = 20
SILENT_SERVER_SECONDS: float = STATEMENT_SECONDS + 5
_MEANT_FOR_A_SERVER = re.compile(
    r"^\s*(postgres\w*(\+\w+)?|sqlite|jdbc):|(^|[\s;])(host|dbname|user|password|pwd)\s*=|^[^/\\]*\w\w:[^/\\].*@",
    re.IGNORECASE,
)


class Database:
    """Holds our tables at a file's path, at a sqlite:// or postgresql:// URL, or in memory."""

    def __init__(self, location: str | None = None) -> None:
        url = _url(location)
        self.name = url.database if url.drivername == "sqlite" else f"PostgreSQL database {url.database}"
        self._postgres = url.drivername != "sqlite"
        self.in_memory = not self._postgres and not url.database
        self._engine = _engine(url)
        self._idle: list[sa.Connection] = []
        self._compiled: dict[sa.ClauseElement, Any] = {}
        # Set in each transaction, since PgBouncer takes no start-up options and shares its sessions.
        self._deadlines = sa.select(
            sa.func.set_config("statement_timeout", f"{STATEMENT_SECONDS}s", True),
            sa.func.set_config(
                "idle_in_transaction_session_timeout", f"{1000 * SILENT_CLIENT_SECONDS:.0f}", True
            ),
        )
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
            self.lock(connection, formats.name)
            formats.create(connection, checkfirst=True)
            version = connection.scalar(sa.select(formats.c.version))
            if version is None:
                metadata.create_all(connection)
                connection.execute(formats.insert(), {"version": FORMAT})
            elif version > FORMAT:
                raise InputError(
                    f"{self.name}: has format {version}, and this release reads {FORMAT}; upgrade"
                )
            elif version < FORMAT:
                # First, as SQLite begins its transaction only with a change of rows.
                connection.execute(formats.update().values(version=FORMAT))
                migrate(connection, version)

    @contextmanager
    def transaction(self) -> Iterator[sa.Connection]:
        """Yield a connection, and commit when the block ends. A fault of the database raises RunStopped."""
        try:
            with self._connection() as connection, connection.begin():
                if self._postgres:
                    connection.execute(self._deadlines)
                yield connection
        except (sa.exc.DBAPIError, self._engine.dialect.loaded_dbapi.Error) as error:
            cause = one_line(redact(str(getattr(error, "orig", error))))
            raise RunStopped(f"{self.name}: the store failed: {cause}") from None

    @contextmanager
    def _connection(self) -> Iterator[sa.Connection]:
        """Yield a connection. SQLite's stay open, since the pool takes longer than their statements do."""
        try:
            connection = self._idle.pop()
        except IndexError:
            connection = self._engine.connect()
        with ExitStack() as closing:
            yield closing.enter_context(connection)
            if not self._postgres:
                closing.pop_all()
                self._idle.append(connection)

    def run(
        self, connection: sa.Connection, statement: sa.ClauseElement, values: dict[str, Any]
    ) -> DBAPICursor:
        """Run a lasting statement on the driver's own cursor, in a third of the time that SQLAlchemy takes.

        The values must be text, numbers or None, and have the same names each time.
        """
        if not (compiled := self._compiled.get(statement)):
            compiled = self._compiled[statement] = statement.compile(connection, column_keys=list(values))
        cursor = connection.connection.cursor()
        cursor.execute(compiled.string, compiled.construct_params(values))
        return cursor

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
        while self._idle:
            self._idle.pop().close()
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


def _engine(url: sa.URL) -> sa.Engine:
    return _sqlite_engine(url) if url.drivername == "sqlite" else _postgres_engine(url)


def _postgres_engine(url: sa.URL) -> sa.Engine:
    from autojudge.store.postgres import ImpatientConnection

    options = {
        "client_encoding": "utf8",  # Or text from a SQL_ASCII database would come as bytes.
        "connect_timeout": 10,
        "keepalives_idle": 15,
        "keepalives_interval": 5,
        "prepare_threshold": None,  # PgBouncer's transaction mode loses prepared statements.
    }
    engine = sa.create_engine(url, pool_pre_ping=True, connect_args=options)

    @sa.event.listens_for(engine, "do_connect")
    def connect(dialect: Any, record: Any, arguments: Any, parameters: Any) -> ImpatientConnection:
        connection = ImpatientConnection.connect(*arguments, **parameters)
        connection.seconds = SILENT_SERVER_SECONDS
        return connection

    return engine


def _sqlite_engine(url: sa.URL) -> sa.Engine:
    pool = sa.QueuePool if url.database else sa.StaticPool
    options = {"timeout": 60, "check_same_thread": False}
    engine = sa.create_engine(url, poolclass=pool, paramstyle="named", connect_args=options)

    @sa.event.listens_for(engine, "connect")
    def let_runs_share_the_file(connection: Any, record: Any) -> None:
        connection.execute("PRAGMA journal_mode=WAL")
        # Every commit survives a killed process. Only a power cut can lose the last few.
        connection.execute("PRAGMA synchronous=NORMAL")

    return engine
