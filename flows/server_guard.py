"""Run a Prefect server until standard input closes, as it does even when the command is killed.

server_guard.py API_URL COMMAND...
"""

import json
import os
import subprocess
import sys
import threading
import time
import urllib.request
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

QUIET_SECONDS = 1.5  # The server records tasks in the background, once a second.
LONGEST_SECONDS = 30


def _wait_until_recorded(url: str, since: str) -> None:
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    begun, ended = {"start_time": {"after_": since}}, ["COMPLETED", "FAILED", "CANCELLED"]
    runs = {"flow_runs": begun | {"state": {"type": {"any_": ended}}}}

    def count(kind: str, filters: dict[str, Any]) -> int:
        headers = {"Content-Type": "application/json"}
        request = urllib.request.Request(f"{url}/{kind}/count", json.dumps(filters).encode(), headers)
        return int(direct.open(request, timeout=10).read())

    def tasks(states: list[str]) -> int:
        return count("task_runs", runs | {"task_runs": {"state": {"type": {"any_": states}}}})

    before, deadline = None, time.monotonic() + LONGEST_SECONDS
    with suppress(OSError):
        expects_tasks = count("flow_runs", runs | {"flows": {"name": {"any_": ["autojudge-run"]}}})
        while time.monotonic() < deadline:
            done = tasks(ended)
            if done == before and (done or not expects_tasks) and not tasks(["PENDING", "RUNNING"]):
                return
            before = done
            time.sleep(QUIET_SECONDS)


def main(url: str, *command: str) -> None:
    since = datetime.now(UTC).isoformat()
    server = subprocess.Popen(command, stdin=subprocess.DEVNULL)

    def end_with_the_command() -> None:
        os.read(0, 1)
        _wait_until_recorded(url, since)
        server.kill()  # Its database is in transactions, and holds nothing that a run needs.

    threading.Thread(target=end_with_the_command, daemon=True).start()
    server.wait()


if __name__ == "__main__":
    main(*sys.argv[1:])
