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
from functools import cache, partial
from importlib import metadata
from pathlib import Path
from urllib.parse import urlsplit

from autojudge.errors import RunStopped
from autojudge.plumbing.environment import public_url, redact, variable
from autojudge.plumbing.text import one_line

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
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    _use(url := f"http://127.0.0.1:{port}/api")
    return _start(url, port, lasting=lasting)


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


def _start(url: str, port: int, *, lasting: bool) -> Callable[[], str]:
    command = [sys.executable, "-P", "-m", "autojudge_flows.runtime.server_process", str(port)]
    home = own_home()
    database = {"PREFECT_SERVER_DATABASE_CONNECTION_URL": f"sqlite+aiosqlite:///{home / 'prefect.db'}"}
    log = tempfile.TemporaryFile("w+")  # noqa: SIM115 (it lasts as long as the server)
    server = subprocess.Popen(
        command + ["--lasting"] * lasting,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=log,
        env=os.environ | database | {"PREFECT_HOME": str(home)},
        start_new_session=True,  # so that Ctrl-C leaves it up for the run's last reports
    )
    # Prefect delivers its last events as threads shut down, which is before this closes the server's input.
    atexit.register(server.wait)
    assert server.stdin is not None
    atexit.register(server.stdin.close)

    @cache
    def wait() -> str:
        assert server.stdout is not None
        if b"ready\n" not in iter(server.stdout.readline, b""):
            log.seek(0)
            cause = one_line(log.read().strip().rpartition("\n")[2])
            raise RunStopped(f"Prefect's local server did not start ({cause})")
        return url

    return wait


def _reachable(url: str) -> str:
    from prefect import get_client

    with get_client(sync_client=True) as client:
        if error := client.api_healthcheck():
            raise RunStopped(
                f"PREFECT_API_URL: no Prefect server answers at {public_url(url)} "
                f"({one_line(redact(str(error)), 100)}); start one, unset it, or give --no-prefect"
            )
    return url
