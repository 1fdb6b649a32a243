"""This module runs work from the command line, with a Prefect server to report to and a progress bar."""

import asyncio
import gc
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from typing import TYPE_CHECKING

import typer
from rich import progress as bars

from autojudge_flows.server import OwnServer, connect, users_server
from autojudge_tasks.run.watcher import Progress, Watcher
from autojudge_tasks.run.wording import counted, dollars, plain
from autojudge_ui.terminal import Exit, err, say

if TYPE_CHECKING:
    from autojudge_flows.configs import Config, Work

LOG_SECONDS = 30
HANDFUL = 10  # So few rows take less than starting a Prefect server does.


def launch(load: Callable[[], "Config"], *, no_prefect: bool, account: str | None = None) -> "Work":
    """Carry out a run, sweep or table, and return it. `account` names a budget that it shares."""
    with interruptible(), closing(TerminalWatcher()) as terminal:
        with _importing():
            from autojudge_flows.configs import check_ready, prepare, rows_left

        work = prepare(load())
        check_ready(work)
        for remark in work.remarks:
            say(remark)
        with watching(terminal, rows_left(work), no_prefect=no_prefect) as watcher:
            with _importing():  # Only now, so that Prefect's server starts meanwhile.
                from autojudge_flows.execute import execute

            asyncio.run(execute(work, watcher, account))
    return work


@contextmanager
def watching(terminal: Watcher, rows: int, *, no_prefect: bool) -> Iterator[Watcher]:
    """Yield the watcher for judging so many rows, which tells Prefect too where that is worth its start."""
    if no_prefect or not (users_server() or rows > HANDFUL):
        yield terminal
    elif users_server():
        wait_for_server = connect()
        with _importing():
            from autojudge_flows.runtime.tracking import PrefectWatcher

        wait_for_server()
        yield PrefectWatcher(terminal)
    else:
        from autojudge_flows.runtime.mirror import MirrorWatcher

        server = OwnServer()
        yield (mirror := MirrorWatcher(terminal, server.steps))
        # A run that stopped early does not keep its user waiting for a server to start.
        if not mirror.stopped_early and (fault := server.finish()):
            terminal.warn(f"Prefect's local server failed ({fault}). The run's results are not affected.")


@contextmanager
def interruptible() -> Iterator[None]:
    """Turn a Ctrl-C that nothing else handled into a message and an exit code."""
    try:
        yield
    except KeyboardInterrupt:
        say("Interrupted. Run the same command again to go on.")
        raise typer.Exit(Exit.UNFINISHED) from None


@contextmanager
def _importing() -> Iterator[None]:
    """Keep the garbage collector away from the libraries' objects, which stay for good."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.set_threshold(20_000)  # Each request makes thousands of objects, and few cycles.
        gc.enable()


class TerminalWatcher(Watcher):
    """This draws a bar on a terminal, and elsewhere prints a line now and then."""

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
        self._said: set[str] = set()

    def progress(self, progress: Progress) -> None:
        if progress.name != self._name:
            self.close()
            self._name, self._logged = progress.name, time.monotonic()
            say(f"Judging {counted(progress.rows, 'trace')} as {progress.name}")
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
        if message not in self._said:  # Each cell of a sweep may have the same to say.
            self._said.add(message)
            say(message)

    def close(self) -> None:
        if self._bar is not None:
            self._bars.remove_task(self._bar)
        if self._bars.live.is_started:
            self._bars.stop()
        self._bar = self._name = None
