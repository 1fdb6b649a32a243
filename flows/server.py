"""Flows report to the user's Prefect server, or else to one of our own that lives as long as this process.

Prefect's own temporary server gives up on a cold machine, starts only once everything is imported, opens the
user's database, and outlives a process that is killed. Only commands use this module, since it sets
variables of the process.
"""

import atexit
import os
import socket
import subprocess
import sys
import tempfile
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from importlib import metadata
from pathlib import Path
from typing import IO, cast
from urllib.parse import urlsplit

from autojudge.errors import RunStopped
from autojudge.plumbing.environment import public_url, redact, variable
from autojudge.plumbing.text import one_line
from autojudge_flows.runtime.server_process import FINISH

_QUIET = {
    "DO_NOT_TRACK": "1",
    "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
    "PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY": "false",
    # Our own messages say what happened. The logs still go to the server.
    "PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL": "CRITICAL",
    "PREFECT_LOGGING_INTERNAL_LEVEL": "CRITICAL",
}
_LOOPBACK = ("127.0.0.1", "localhost")


def connect(*, lasting: bool = False) -> Callable[[], str]:
    """Choose or start a server, and return at once with a function that waits for it and returns its URL.

    A `lasting` server also runs the scheduler and the UI.
    """
    _keep_quiet()
    if url := users_server():
        _use(url)
        return partial(_reachable, url)
    return OwnServer(lasting=lasting).wait


def users_server() -> str | None:
    """Return the URL of the Prefect server that the user has chosen, if there is one."""
    return variable("PREFECT_API_URL") or _url_in_settings()


def _keep_quiet() -> None:
    for name, value in _QUIET.items():
        os.environ.setdefault(name, value)


def _home() -> Path:
    return Path(variable("PREFECT_HOME") or "~/.prefect").expanduser()


def own_home() -> Path:
    """Return our server's PREFECT_HOME. Each version has its own, since none can open a later one's."""
    return _home() / f"autojudge-{metadata.version('prefect')}"


def _url_in_settings() -> str | None:
    """Return the server in the user's Prefect profile or prefect.toml, if they name one."""
    profiles = Path(variable("PREFECT_PROFILES_PATH") or _home() / "profiles.toml").expanduser()
    signs = {profiles: b"api_url", Path("prefect.toml"): b"url", Path("pyproject.toml"): b"tool.prefect"}
    if not any(file.is_file() and sign in file.read_bytes().lower() for file, sign in signs.items()):
        return None  # Importing Prefect would take longer than judging a trace.
    _keep_quiet()
    from prefect.settings import PREFECT_API_URL, Settings, load_current_profile

    # An empty PREFECT_API_URL in .env means unset to us, but hides the profile's from Prefect.
    return Settings().api.url or load_current_profile().settings.get(PREFECT_API_URL)


def _use(url: str) -> None:
    os.environ["PREFECT_API_URL"] = url
    if (host := urlsplit(url).hostname) in _LOOPBACK:  # A proxy cannot reach this machine's own server.
        hosts = (variable("no_proxy") or variable("NO_PROXY") or "").split(",")
        if "*" not in hosts:
            os.environ["no_proxy"] = os.environ["NO_PROXY"] = ",".join(filter(None, {*hosts, host}))
    if "prefect" in sys.modules:
        from prefect.context import refresh_global_settings_context

        refresh_global_settings_context()


class OwnServer:
    """Starts a server in a process of its own, and points this process at it."""

    def __init__(self, *, lasting: bool = False) -> None:
        _keep_quiet()
        with socket.create_server(("127.0.0.1", 0)) as probe:
            port = probe.getsockname()[1]
        self._url = f"http://127.0.0.1:{port}/api"
        _use(self._url)
        command = [sys.executable, "-P", "-m", "autojudge_flows.runtime.server_process", str(port)]
        home = own_home()
        database = {"PREFECT_SERVER_DATABASE_CONNECTION_URL": f"sqlite+aiosqlite:///{home / 'prefect.db'}"}
        self._log = tempfile.TemporaryFile("w+")  # noqa: SIM115 (it lasts as long as the server)
        self._process = subprocess.Popen(
            command + ["--lasting"] * lasting,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._log,
            env=os.environ | database | {"PREFECT_HOME": str(home)},
            process_group=0,  # so that Ctrl-C leaves it up for the run's last reports
        )
        self._ready = False
        self.steps = cast(IO[bytes], self._process.stdin)
        # Prefect delivers its last events as threads shut down, which is before this closes the input.
        atexit.register(self._end)

    def wait(self) -> str:
        """Wait until the server is up, and return its URL."""
        self._ready = self._ready or b"ready\n" in cast(IO[bytes], self._process.stdout)
        if not self._ready:
            raise RunStopped(f"Prefect's local server did not start ({self._last_words()})")
        return self._url

    def finish(self) -> str | None:
        """Wait until the server has recorded all the steps and ended. Return its fault, if it had one."""
        with suppress(OSError):
            self.steps.write(FINISH)
        self._end()
        return self._last_words() if self._process.returncode else None

    def _end(self) -> None:
        with suppress(OSError):
            self.steps.close()
        self._process.wait()

    def _last_words(self) -> str:
        self._log.seek(0)
        return one_line(redact(self._log.read().strip().rpartition("\n")[2]))


def _reachable(url: str) -> str:
    from prefect import get_client

    with get_client(sync_client=True) as client:
        if error := client.api_healthcheck():
            raise RunStopped(
                f"PREFECT_API_URL: no Prefect server answers at {public_url(url)} "
                f"({one_line(redact(str(error)), 100)}); start one, unset it, or give --no-prefect"
            )
    return url
