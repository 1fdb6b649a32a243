"""What every transport does."""

# ruff: noqa: B027

from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Sequence
from typing import TypeVar

from autojudge.gateway.exchange import Reply
from autojudge.gateway.request import Request
from autojudge.gateway.servers.endpoint import Endpoint
from autojudge.gateway.session import Session

T = TypeVar("T")
Work = Callable[[T], Awaitable[object]]


class Transport(ABC):
    """Carries the requests that the ledger cannot answer. Unless it says so, it changes nothing."""

    @abstractmethod
    async def send(self, request: Request, session: Session) -> Reply | None:
        """Return the reply, or None if another sender had the request, so that the ledger may now have it."""

    async def for_each(self, items: Sequence[T], work: Work[T]) -> None:
        """Do the work for each item, in the order and at the pace that suit this way of travelling."""
        for item in items:
            await work(item)

    async def wait(self) -> None:
        """Return when the batches that the run waits for are in the ledger."""

    async def discover(self, model: str) -> None:
        """Ask the model's server what it serves."""

    def concede(self, endpoint: Endpoint, change: str) -> None:
        """Make this change to all the model's later requests."""

    def discard(self, call_ids: Sequence[str]) -> None:
        """Stop replaying these answers at once."""

    def forget(self, call_ids: Sequence[str]) -> None:
        """Have the next run ask afresh for these answers."""
        self.discard(call_ids)
