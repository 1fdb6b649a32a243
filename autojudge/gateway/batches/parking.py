"""Setting a trace aside while its requests are in a batch, without its method noticing."""

import asyncio
from collections.abc import Awaitable, Iterator
from contextlib import contextmanager
from typing import Any, NoReturn, TypeVar

from autojudge.gateway.session import Session

QUIET_TURNS = 25  # of the event loop, in which a method can begin more questions side by side

T = TypeVar("T")


class Parking:
    """Runs one session's work until all that is left of it waits for batches, and then cancels it.

    A waiting request raises nothing, so no method can take it for a failure, or go on without its answer.
    """

    def __init__(self, session: Session) -> None:
        self._session = session
        self._busy = 0
        self._parked: list[asyncio.Future[Any]] = []
        self._first: asyncio.Future[Any] = asyncio.get_running_loop().create_future()
        self._over = False
        self.admitted: bool | None = None  # whether the budget lets the trace go on in this round

    async def run(self, work: Awaitable[T]) -> T | None:
        """Return the work's result, or None if it must wait."""
        task = asyncio.ensure_future(work)
        try:
            await asyncio.wait([task, self._first], return_when=asyncio.FIRST_COMPLETED)
            quiet, seen = 0, None
            while not task.done() and quiet < QUIET_TURNS:
                now = len(self._parked), len(self._session.calls)
                quiet, seen = (0 if self._busy or now != seen else quiet + 1), now
                await asyncio.sleep(0.001 if self._busy else 0)
            return task.result() if task.done() else None
        finally:
            self._over = True
            for future in (task, *self._parked):
                future.cancel()
            await asyncio.gather(task, return_exceptions=True)

    @contextmanager
    def busy(self) -> Iterator[None]:
        """Keep the work from being cancelled while a request is being queued."""
        if self._over:
            raise asyncio.CancelledError
        self._busy += 1
        try:
            yield
        finally:
            self._busy -= 1

    async def park(self) -> NoReturn:
        """Wait until the work is cancelled."""
        if not self._over:
            self._parked.append(never := asyncio.get_running_loop().create_future())
            if not self._first.done():
                self._first.set_result(None)
            await never
        raise asyncio.CancelledError
