"""Ctrl-C and SIGTERM: stop sending, but let the requests in flight come home, since they are paid for."""

import asyncio
import signal
import threading
from collections.abc import Callable, Coroutine, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, TypeVar

from autojudge.errors import RunStopped

GRACE_SECONDS = 20

T = TypeVar("T")

_noted: ContextVar[threading.Event | None] = ContextVar("noted", default=None)


@contextmanager
def noting() -> Iterator[threading.Event]:
    """For a flow of several runs. A signal outside `gently` sets the event, and stops the next `gently`."""
    noted = threading.Event()

    def note() -> None:
        if noted.is_set():
            raise KeyboardInterrupt
        noted.set()

    token = _noted.set(noted)
    try:
        with _on_signals(note):
            yield noted
    finally:
        _noted.reset(token)


async def gently(
    work: Coroutine[Any, Any, T], stop: Callable[[RunStopped], object], warn: Callable[[str], None]
) -> asyncio.Task[T]:
    """Waits for the work. The task that it returns is cancelled if the work was abandoned."""
    task = asyncio.create_task(work)
    with _stopping(lambda: stop(RunStopped("interrupted")), task.cancel, warn):
        await asyncio.wait([task])
    return task


@contextmanager
def _stopping(
    stop: Callable[[], object], abandon: Callable[[], object], warn: Callable[[str], None]
) -> Iterator[None]:
    """The first signal calls `stop`. A second one, or the end of the grace period, calls `abandon`."""
    loop = asyncio.get_running_loop()
    timer: asyncio.TimerHandle | None = None

    def interrupt() -> None:
        nonlocal timer
        if timer:
            abandon()
            return
        warn("Stopping once the requests in flight are answered. Ctrl-C again abandons them.")
        stop()
        timer = loop.call_later(GRACE_SECONDS, abandon)

    try:
        with _on_signals(lambda: loop.call_soon_threadsafe(interrupt)):
            if (noted := _noted.get()) and noted.is_set():
                interrupt()
            yield
    finally:
        if timer:
            timer.cancel()


@contextmanager
def _on_signals(handle: Callable[[], object]) -> Iterator[None]:
    numbers = (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()
    before = {number: signal.signal(number, lambda *_: handle()) for number in numbers}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
