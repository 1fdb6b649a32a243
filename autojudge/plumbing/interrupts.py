"""Ctrl-C, SIGTERM and SIGHUP: stop sending, but wait for the requests in flight, which are paid for."""

import asyncio
import os
import signal
import threading
from collections.abc import Callable, Coroutine, Iterator
from concurrent import futures
from contextlib import contextmanager, suppress
from contextvars import ContextVar, copy_context
from typing import Any, TypeVar

from autojudge.errors import RunStopped

GRACE_SECONDS = 20
_HANG_UP = getattr(signal, "SIGHUP", None)
_SIGNALS = [number for number in (signal.SIGINT, signal.SIGTERM, _HANG_UP) if number]

T = TypeVar("T")
Listener = Callable[[int], object]


class _Relay:
    """Passes each signal to the innermost listener, which may be on another thread."""

    def __init__(self) -> None:
        self.listeners: list[Listener] = []
        self.received: list[int] = []
        self._terminals = [descriptor for descriptor in (1, 2) if os.isatty(descriptor)]

    def receive(self, number: int, frame: object = None) -> None:
        if number == _HANG_UP:
            for descriptor in self._terminals:  # Writing to a closed terminal would raise.
                os.dup2(os.open(os.devnull, os.O_WRONLY), descriptor)
            if self.received:  # A closing terminal and its shell each send one, and neither is impatient.
                return
        self.received.append(number)
        for listener in self.listeners[-1:]:
            listener(number)


_relay: ContextVar[_Relay | None] = ContextVar("relay", default=None)


@contextmanager
def _listening(listener: Listener) -> Iterator[_Relay]:
    """Send signals to the listener. Only the outermost call, on the main thread, installs handlers."""
    outer = _relay.get()
    relay = outer or _Relay()
    before = {}
    if not outer and threading.current_thread() is threading.main_thread():
        heeded = [number for number in _SIGNALS if signal.getsignal(number) not in (signal.SIG_IGN, None)]
        before = {number: signal.signal(number, relay.receive) for number in heeded}
    token = _relay.set(relay)
    relay.listeners.append(listener)
    try:
        yield relay
    finally:
        relay.listeners.remove(listener)
        _relay.reset(token)
        for number, handler in before.items():
            signal.signal(number, handler)


@contextmanager
def noting() -> Iterator[threading.Event]:
    """Yield an event that a signal between two runs sets. That signal also stops the next `gently`."""
    noted = threading.Event()

    def note(number: int) -> None:
        if noted.is_set():
            raise KeyboardInterrupt
        noted.set()

    with _listening(note):
        yield noted


async def gently(
    work: Coroutine[Any, Any, T], stop: Callable[[RunStopped], object], warn: Callable[[str], None]
) -> asyncio.Task[T]:
    """Wait for the work, and return its task, which is cancelled if the work was abandoned.

    The first signal calls `stop`. A second one, or the end of the grace period, abandons the work.
    """
    loop, task = asyncio.get_running_loop(), asyncio.create_task(work)
    stopping = False

    def interrupt(number: int) -> None:
        nonlocal stopping
        if stopping:
            task.cancel()
            return
        stopping = True
        stop(RunStopped("interrupted"))
        if number != _HANG_UP:  # With the terminal closed, nobody is kept waiting.
            loop.call_later(GRACE_SECONDS, task.cancel)
        with suppress(OSError):
            warn("Stopping once the requests in flight are answered. Ctrl-C again abandons them.")

    with _listening(lambda number: loop.call_soon_threadsafe(interrupt, number)) as relay:
        if relay.received:
            interrupt(relay.received[0])
        return await finish_if_cancelled(task, stop)


async def finish_if_cancelled(task: asyncio.Task[T], stop: Callable[[RunStopped], object]) -> asyncio.Task[T]:
    """Wait for a task and return it. If the waiting is cancelled, call `stop` and allow a grace period."""
    try:
        await asyncio.wait([task])
    except asyncio.CancelledError:
        stop(RunStopped("interrupted"))
        try:
            await asyncio.wait([task], timeout=GRACE_SECONDS)
        finally:
            task.cancel()
            await asyncio.gather(task, return_exceptions=True)
        raise
    return task


def blocking(work: Coroutine[Any, Any, T]) -> T:
    """Run a coroutine to its end, on a thread of its own, since a notebook's already runs an event loop.

    A signal stops it gently, and then has its usual effect: Ctrl-C raises KeyboardInterrupt.
    """
    loop = asyncio.new_event_loop()

    def cancel(number: int) -> None:
        with suppress(RuntimeError):  # The loop has just closed.
            loop.call_soon_threadsafe(task.cancel)

    def run() -> None:
        with asyncio.Runner(loop_factory=lambda: loop) as runner:
            runner.run(asyncio.wait([task]))

    nested = _relay.get() is not None
    with _listening(cancel) as relay, futures.ThreadPoolExecutor(1) as thread:
        task = loop.create_task(work, context=copy_context())
        running = thread.submit(run)
        while not futures.wait([running], timeout=0.1).done:  # On Windows, an endless wait hears no signal.
            pass
    if relay.received and not nested:
        with suppress(asyncio.CancelledError):
            task.exception()  # Marks it as seen.
        signal.raise_signal(relay.received[0])
    if task.cancelled():
        raise RunStopped("interrupted")
    return task.result()
