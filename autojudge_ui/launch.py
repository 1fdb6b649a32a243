"""Running a flow from the command line: with a Prefect server to report to, and a progress bar."""

import asyncio
import gc
import time
from collections.abc import Callable, Coroutine, Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any, Protocol, TypeVar

import typer
from rich import progress as bars

from autojudge_flows.server import prefect_server
from autojudge_flows.watch import Progress, Watcher, watcher
from autojudge_tasks.wording import dollars
from autojudge_ui.terminal import Exit, err, plain, say

LOG_SECONDS = 30

T = TypeVar("T")


class Launch(Protocol):
    def __call__(self, flow: Callable[[], Coroutine[Any, Any, T]]) -> T: ...


@contextmanager
def launcher(*, lasting: bool = False) -> Iterator[Launch]:
    """The server starts at once. Import and check the input meanwhile, then launch the flow."""
    with prefect_server(lasting=lasting) as wait_for_server:

        def launch(flow: Callable[[], Coroutine[Any, Any, T]]) -> T:
            gc.freeze()  # The libraries' objects stay for good, and need not be walked again and again.
            gc.enable()
            wait_for_server()
            with closing(TerminalWatcher()) as terminal:
                watcher.set(terminal)
                return asyncio.run(flow())

        gc.disable()
        try:
            yield launch
        except KeyboardInterrupt:
            say("Interrupted. Run the same command again to go on.")
            raise typer.Exit(Exit.UNFINISHED) from None
        finally:
            gc.enable()


class TerminalWatcher(Watcher):
    """A bar on a terminal; elsewhere, a line now and then."""

    def __init__(self) -> None:
        self._bars = bars.Progress(
            bars.BarColumn(20),
            bars.TextColumn("{task.description}", markup=False),
            bars.TimeRemainingColumn(),
            bars.TextColumn("left"),
            console=err,
            transient=True,
        )
        self._bar: bars.TaskID | None = None
        self._name: str | None = None
        self._logged = 0.0

    def progress(self, progress: Progress) -> None:
        if progress.name != self._name:
            self._name, self._logged = progress.name, time.monotonic()
            say(f"Judging {progress.rows:,} trace{'s' * (progress.rows != 1)} as {progress.name}")
            self._bar = self._bars.add_task("", total=progress.rows)
            if err.is_terminal:
                self._bars.start()
        spent = dollars(progress.paid_usd)
        line = f"{progress.done:,}/{progress.rows:,} traces, {spent} spent, {progress.failed} failed,"
        if self._bar is not None:
            self._bars.update(self._bar, completed=progress.done, description=plain(line))
            if not err.is_terminal and time.monotonic() - self._logged > LOG_SECONDS:
                self._logged, left = time.monotonic(), self._bars.tasks[0].time_remaining
                say(f"{line} {'time left unknown' if left is None else f'about {left:.0f} s left'}")

    def warn(self, message: str) -> None:
        say(message)

    def finished(self, folder: Path) -> None:
        self.close()
        try:
            from autojudge_ui.report import write_report

            write_report(folder)
        except Exception as error:  # The results are paid for, and whole without their report.
            with suppress(OSError):
                (folder / "report.html").unlink()  # An earlier one would show other figures.
            say(f"No report was written for {folder}, whose other files are whole: {error!r}")

    def close(self) -> None:
        if self._bar is not None:
            self._bars.remove_task(self._bar)
        if self._bars.live.is_started:
            self._bars.stop()
        self._bar = self._name = None
