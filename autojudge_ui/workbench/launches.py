"""This module keeps the runs that the Workbench started. Each is `autojudge` in a child process."""

import subprocess
import sys
import tempfile
import threading
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from autojudge.errors import InputError
from autojudge.plumbing.environment import redact
from autojudge.plumbing.interrupts import GRACE_SECONDS

MOST_AT_ONCE = 3  # Each takes some hundreds of megabytes.


@dataclass(frozen=True)
class Launch:
    process: subprocess.Popen[bytes]
    log: Path
    draft: str

    @property
    def running(self) -> bool:
        return self.process.poll() is None

    @property
    def log_tail(self) -> str:
        return redact("\n".join(self.log.read_text(errors="replace").splitlines()[-6:]))


class Launches:
    def __init__(self) -> None:
        self._launches: dict[str, Launch] = {}
        self._logs = tempfile.TemporaryDirectory(prefix="autojudge-")
        self._starting = threading.Lock()

    def get(self, name: str) -> Launch | None:
        return self._launches.get(name)

    def start(self, name: str, arguments: list[str], draft: str) -> None:
        """Start `autojudge` with these arguments, unless a run of this name is going."""
        with self._starting:
            running = [other for other, launch in self._launches.items() if launch.running]
            if name in running:
                return
            if len(running) >= MOST_AT_ONCE:
                raise InputError(f"{MOST_AT_ONCE} evaluations are running; wait for one of them to end")
            log = Path(self._logs.name, name)
            with log.open("wb") as errors:
                # In a session of its own: Ctrl-C and then our signal would abandon what is paid for.
                process = subprocess.Popen(
                    [sys.executable, "-P", "-m", "autojudge_ui", *arguments],
                    stdin=subprocess.DEVNULL,
                    stdout=subprocess.DEVNULL,
                    stderr=errors,
                    start_new_session=True,
                )
            self._launches[name] = Launch(process, log, draft)

    def close(self) -> None:
        """End all the runs, once their requests in flight are recorded."""
        processes = [launch.process for launch in self._launches.values()]
        try:
            for process in processes:
                process.terminate()
            for process in processes:
                with suppress(subprocess.TimeoutExpired):
                    process.wait(2 * GRACE_SECONDS)
        finally:
            for process in processes:
                process.kill()
                process.wait()
            self._logs.cleanup()
