"""A Prefect server with its default settings, as a user would have running on the same machine."""

import socket
import subprocess
import time
from contextlib import contextmanager, suppress

import httpx
import psutil

from tests.perf.meter import PROGRAMS, environment


class RunningServer:
    def __init__(self, process, url):
        self._process, self.variables = psutil.Process(process.pid), {"PREFECT_API_URL": url}

    def wait_until_idle(self):
        """It records a run's last tasks after the run, which must not slow the next measurement."""
        while self._process.cpu_percent(1) > 15:
            pass


@contextmanager
def running_server(work):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    url = f"http://127.0.0.1:{port}/api"
    command = [PROGRAMS / "prefect", "--no-prompt", "server", "start", "--analytics-off", "--port", str(port)]
    variables = environment(work) | {"PREFECT_HOME": str(work / "users-prefect"), "PREFECT_API_URL": url}
    with subprocess.Popen(
        command, env=variables, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    ) as process:
        try:
            while process.poll() is None:
                with suppress(httpx.HTTPError):
                    httpx.get(f"{url}/health", trust_env=False).raise_for_status()
                    break
                time.sleep(0.5)
            yield RunningServer(process, url)
        finally:
            process.terminate()
