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

QUIET_SECONDS = 1.5  # The server records tasks in the background, once a second.


def _wait_until_recorded(url: str) -> None:
    ended = {"task_runs": {"state": {"type": {"not_any_": ["PENDING", "RUNNING"]}}}}
    headers = {"Content-Type": "application/json"}
    request = urllib.request.Request(f"{url}/task_runs/count", json.dumps(ended).encode(), headers)
    direct, before = urllib.request.build_opener(urllib.request.ProxyHandler({})), None
    with suppress(OSError):
        while (count := direct.open(request, timeout=10).read()) != before:
            before = count
            time.sleep(QUIET_SECONDS)


def main(url: str, *command: str) -> None:
    server = subprocess.Popen(command, stdin=subprocess.DEVNULL)

    def end_with_the_command() -> None:
        os.read(0, 1)
        _wait_until_recorded(url)
        server.kill()  # Its database is in transactions, and holds nothing that a run needs.

    threading.Thread(target=end_with_the_command, daemon=True).start()
    server.wait()


if __name__ == "__main__":
    main(*sys.argv[1:])
