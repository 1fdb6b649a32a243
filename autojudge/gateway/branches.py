"""Work that goes on side by side, and the signal by which a request makes it wait for a later round.

The signal cancels the branch that asked, and raises nothing that a method could take for a failure.
The other branches of an `all_of` go on as far as they can, and then its caller waits too.
"""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Iterable
from contextlib import asynccontextmanager
from contextvars import ContextVar
from typing import Any, NoReturn, TypeVar

from autojudge.errors import ContextOverflow, TraceFailed

T = TypeVar("T")


class _Branch:
    """A task, and all that it starts other than through `all_of`."""

    def __init__(self, work: Awaitable[Any], queueing: asyncio.Lock) -> None:
        self.queueing = queueing  # shared by all the branches of one piece of work
        self.waits = False
        token = _current.set(self)
        self.task = asyncio.ensure_future(work)
        _current.reset(token)


_current: ContextVar[_Branch | None] = ContextVar("branch", default=None)


async def all_of(jobs: Iterable[Awaitable[T]]) -> list[T]:
    """Run jobs side by side. A failure waits for the others, whose requests are already paid for."""
    raise_if_waiting()
    parent = _current.get()
    branches = [_Branch(job, parent.queueing) for job in jobs] if parent else []
    tasks = [branch.task for branch in branches] if parent else jobs
    results: list[Any] = await asyncio.gather(*tasks, return_exceptions=True)
    if any(branch.waits for branch in branches):
        await wait_for_next_round()
    if failures := [result for result in results if isinstance(result, BaseException)]:
        # The gravest is what stops the run, and the next what a shorter prompt may mend.
        raise min(failures, key=lambda e: (isinstance(e, TraceFailed), not isinstance(e, ContextOverflow)))
    return results


async def finishes(work: Awaitable[object]) -> bool:
    """Do some work whose requests may wait for a later round, and say whether none of them did."""
    root = _Branch(work, asyncio.Lock())
    await asyncio.gather(root.task, return_exceptions=True)
    if not root.waits:
        root.task.result()
    return not root.waits


def can_wait() -> bool:
    """Say whether this is inside `finishes`."""
    return _current.get() is not None


def raise_if_waiting() -> None:
    """Cancel again a method that caught the signal, so that it neither asks nor concludes without answers."""
    if (branch := _current.get()) and branch.waits:
        raise asyncio.CancelledError


@asynccontextmanager
async def queueing() -> AsyncIterator[_Branch]:
    """Keep the signal back while a request is put in a batch, one request at a time."""
    branch = _current.get()
    assert branch, "only inside `finishes` can a request wait"
    async with branch.queueing:
        raise_if_waiting()
        yield branch


async def wait_for_next_round() -> NoReturn:
    """Give the signal."""
    await asyncio.sleep(0)  # Questions that asyncio.gather began with this one get in line first.
    async with queueing() as branch:
        branch.waits = True
        branch.task.cancel()
    raise asyncio.CancelledError
