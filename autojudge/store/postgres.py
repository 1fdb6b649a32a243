"""A connection to PostgreSQL that gives up on a server that has stopped answering."""

import time
from typing import Any

import psycopg


class ImpatientConnection(psycopg.Connection[Any]):
    """Waits `seconds` at most for each reply.

    TCP's own timeouts do not notice a frozen server or proxy, since its machine still takes our packets.
    """

    seconds: float

    def wait(self, gen: Any, *arguments: Any, **options: Any) -> Any:
        try:
            return super().wait(self._in_time(gen), *arguments, **options)
        except TimeoutError:
            self.close()
            raise psycopg.OperationalError(f"no answer came in {self.seconds:g} seconds") from None

    def _in_time(self, steps: Any) -> Any:
        """Pass on the steps of an operation, which psycopg resumes several times a second."""
        deadline = time.monotonic() + self.seconds
        try:
            step = next(steps)
            while (ready := (yield step)) or time.monotonic() < deadline:
                step = steps.send(ready)
        except StopIteration as done:
            return done.value
        raise TimeoutError
