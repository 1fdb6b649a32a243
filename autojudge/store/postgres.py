"""Connecting to PostgreSQL so that neither a silent client nor a silent server freezes a run."""

import math
import socket
import threading
import time
from contextlib import suppress
from typing import Any

import sqlalchemy as sa

STATEMENT_SECONDS = 60
SILENT_CLIENT_SECONDS: float = 20
SILENT_SERVER_SECONDS: float = STATEMENT_SECONDS + 5
_OPTIONS = {
    "client_encoding": "utf8",  # Or text from a SQL_ASCII database would come as bytes.
    "connect_timeout": 10,
    "keepalives_idle": 15,
    "keepalives_interval": 5,
    "prepare_threshold": None,  # PgBouncer's transaction mode loses prepared statements.
}


class _Watchdog(threading.Thread):
    """Cuts a connection whose server is overdue, which makes the wait for it fail.

    TCP's own timeouts do not notice a frozen server or proxy, since its machine still takes our packets.
    """

    def __init__(self, descriptor: int) -> None:
        super().__init__(daemon=True)
        self._socket = socket.fromfd(descriptor, socket.AF_INET, socket.SOCK_STREAM)
        self.closed = threading.Event()
        self.expect_reply()
        self.start()

    def expect_reply(self) -> None:
        self.deadline = time.monotonic() + SILENT_SERVER_SECONDS

    def run(self) -> None:
        with self._socket, suppress(OSError):
            while not self.closed.wait(SILENT_SERVER_SECONDS / 60):
                if time.monotonic() > self.deadline:
                    self._socket.shutdown(socket.SHUT_RDWR)
                    return


def postgres_engine(url: sa.URL) -> sa.Engine:
    """Return an engine whose connections are each watched while they are out of the pool."""
    engine = sa.create_engine(url, connect_args=_OPTIONS)
    # Set in each transaction, since PgBouncer takes no start-up options and shares its sessions.
    timeouts = (
        f"SET LOCAL statement_timeout = {1000 * STATEMENT_SECONDS};"
        f"SET LOCAL idle_in_transaction_session_timeout = {1000 * SILENT_CLIENT_SECONDS:.0f}"
    )

    @sa.event.listens_for(engine, "connect", insert=True)
    def watch(connection: Any, record: Any) -> None:
        record.info["watchdog"] = _Watchdog(connection.fileno())

    @sa.event.listens_for(engine, "checkout")
    def begin(connection: Any, record: Any, proxy: Any) -> None:
        record.info["watchdog"].expect_reply()
        try:
            connection.execute(timeouts)
        except connection.Error as error:  # It broke while it was idle, so the pool opens another.
            raise sa.exc.DisconnectionError from error

    @sa.event.listens_for(engine, "before_cursor_execute")
    def expect_reply(connection: sa.Connection, *statement: Any) -> None:
        connection.info["watchdog"].expect_reply()

    @sa.event.listens_for(engine, "checkin")
    def rest(connection: Any, record: Any) -> None:
        if connection:
            record.info["watchdog"].deadline = math.inf

    @sa.event.listens_for(engine, "close")
    def stop_watching(connection: Any, record: Any) -> None:
        record.info["watchdog"].closed.set()

    return engine
