"""Somewhere for flows to report to: the server at PREFECT_API_URL, or one that lives as long as we do.

Prefect's own temporary server gives up on a cold machine, starts only once everything is imported,
and outlives a process that is killed. This module must not import Prefect at the top, as Prefect
reads its settings from the environment then.
"""

import os
import socket
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache, partial

from autojudge.errors import RunStopped
from autojudge.plumbing.environment import public_url, redact, variable
from autojudge.plumbing.text import one_line

DRAIN_SECONDS = 10
OWN_SERVER = "AUTOJUDGE_OWN_PREFECT"  # the variable that holds the URL of a server that we started
_QUIET = {
    "DO_NOT_TRACK": "1",
    "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
    "PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY": "false",
    # Our own messages say what happened. The logs still go to the server.
    "PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL": "CRITICAL",
    "PREFECT_LOGGING_INTERNAL_LEVEL": "CRITICAL",
}


@contextmanager
def prefect_server(*, lasting: bool = False) -> Iterator[Callable[[], str]]:
    """Yields at once, with a function that waits for the server and returns its URL.

    A `lasting` server also runs the scheduler and the UI.
    """
    for name, value in _QUIET.items():
        os.environ.setdefault(name, value)
    if given := variable("PREFECT_API_URL"):
        try:
            yield partial(_reachable, given)
        finally:
            _drain()
        return

    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    url = os.environ["PREFECT_API_URL"] = os.environ[OWN_SERVER] = f"http://127.0.0.1:{port}/api"
    command = [
        sys.executable,
        "-P",
        "-m",
        "autojudge_flows.server_process",
        str(port),
        *["--lasting"] * lasting,
    ]
    # In a session of its own, so that Ctrl-C leaves it up for the run's last words.
    with (
        tempfile.TemporaryFile("w+") as log,
        subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=log, start_new_session=True
        ) as server,
    ):

        @cache
        def wait() -> str:
            assert server.stdout is not None
            if b"ready\n" not in iter(server.stdout.readline, b""):
                log.seek(0)
                cause = one_line(log.read().strip().rpartition("\n")[2])
                raise RunStopped(f"Prefect's local server did not start: {cause}")
            return url

        try:
            yield wait
        finally:
            _drain()
            del os.environ["PREFECT_API_URL"]


def _reachable(url: str) -> str:
    from prefect import get_client

    with get_client(sync_client=True) as client:
        if error := client.api_healthcheck():
            raise RunStopped(
                f"PREFECT_API_URL: no Prefect server answers at {public_url(url)} "
                f"({one_line(redact(str(error)), 100)}); start one, or unset the variable"
            )
    return url


def _drain() -> None:
    """Deliver the last task states and logs while there is still a server to take them."""
    if "prefect.events.worker" in sys.modules:
        from prefect.events.worker import EventsWorker
        from prefect.logging.handlers import APILogWorker

        with suppress(TimeoutError):
            EventsWorker.drain_all(timeout=DRAIN_SECONDS)
            APILogWorker.drain_all(timeout=DRAIN_SECONDS)
