"""How many requests are in flight, and whose turn is next."""

import asyncio
import heapq
import itertools
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager


class Slots:
    """Limits the requests in flight, and narrows the limit after a 429.

    Urgent requests go first, and among equals the one with the lowest rank. But once few of either are left,
    the others go first: they have the longest way to go, and the slots would stand idle for them at the end.
    """

    def __init__(self, most: int) -> None:
        self._most = most
        self._limit = float(most)
        self._taken = 0
        self._urgent: list[tuple[int, int, asyncio.Future[None]]] = []
        self._others: list[tuple[int, int, asyncio.Future[None]]] = []
        self._arrivals = itertools.count()
        self._narrowed_at = 0.0
        self.paused_until = 0.0

    @asynccontextmanager
    async def take(self, rank: int, *, urgent: bool) -> AsyncIterator[None]:
        turn = asyncio.get_running_loop().create_future()
        heapq.heappush(self._urgent if urgent else self._others, (rank, next(self._arrivals), turn))
        self._hand_out()
        try:
            await turn
            yield
        finally:
            if not turn.cancelled():
                self._taken -= 1
                self._hand_out()

    def _hand_out(self) -> None:
        while (self._urgent or self._others) and self._taken < int(self._limit):
            # Behind a long queue, a request's cache would expire before its turn came.
            last_few = 0 < len(self._others) <= self._limit // 3 and len(self._urgent) <= self._limit // 2
            turn = heapq.heappop(self._others if last_few else self._urgent or self._others)[-1]
            if not turn.cancelled():
                self._taken += 1
                turn.set_result(None)

    def widen(self) -> None:
        """Raise the limit after a good reply, by one slot for each round of them."""
        self._limit = min(self._most, self._limit + 1 / self._limit)

    def narrow(self, sent_at: float, retry_after: float | None) -> None:
        """Lower the limit after a 429. The others from the same burst tell nothing new."""
        if sent_at >= self._narrowed_at:
            self._limit = max(1.0, min(self._limit, self._taken) * 0.7)
            self._narrowed_at = time.time()
        self.paused_until = max(self.paused_until, time.time() + (retry_after or 0))


class Turnstile:
    """Lets tasks through one at a time, with the event loop's other work between them.

    asyncio advances all ready tasks in step. Requests that left together would return together,
    and all their slots would stand idle until the last reply had been read.
    """

    def __init__(self) -> None:
        self._lock = asyncio.Lock()

    async def pass_through(self) -> None:
        async with self._lock:
            await asyncio.sleep(0)
