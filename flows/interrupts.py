"""Ctrl-C and SIGTERM: stop sending, but let the requests in flight come home, since they are paid for."""

import asyncio
import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from autojudge_flows.watch import watcher

GRACE_SECONDS = 20


@contextmanager
def gently(stop: Callable[[], object], abandon: Callable[[], object]) -> Iterator[None]:
    """The first signal calls `stop`. A second one, or the end of the grace period, calls `abandon`."""
    loop = asyncio.get_running_loop()
    timer: asyncio.TimerHandle | None = None

    def interrupt() -> None:
        nonlocal timer
        if timer:
            abandon()
            return
        watcher.get().warn("Stopping once the requests in flight are answered. Ctrl-C again abandons them.")
        stop()
        timer = loop.call_later(GRACE_SECONDS, abandon)

    numbers = (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()
    before = {
        number: signal.signal(number, lambda *_: loop.call_soon_threadsafe(interrupt)) for number in numbers
    }
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
        if timer:
            timer.cancel()
