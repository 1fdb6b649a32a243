"""The reason why a gateway sends no more, and waiting that ends as soon as there is one."""

import asyncio
from contextlib import suppress

from autojudge.errors import RunStopped


class Halt:
    """The first reason to stop that any part of a gateway met."""

    def __init__(self) -> None:
        self.reason: RunStopped | None = None
        self._set = asyncio.Event()

    def set(self, reason: RunStopped) -> RunStopped:
        """Stop for this reason, unless there is an earlier one, and return the one that stands."""
        self.reason = self.reason or reason
        self._set.set()
        return self.reason

    def check(self) -> None:
        """Raise the reason to stop, if there is one."""
        if self.reason:
            raise self.reason

    async def sleep(self, seconds: float) -> None:
        """Wait for so long, or raise as soon as there is a reason to stop."""
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await self._set.wait()
        self.check()
