"""The ways in which a request can travel. The gateway decides whether, when and how often it does."""

from dataclasses import dataclass
from typing import Protocol

from pydantic_ai.messages import ModelResponse

from autojudge.gateway.request import Request
from autojudge.gateway.servers.faults import Fault
from autojudge.records import Call

__all__ = ["Exchange", "Transport"]


@dataclass(frozen=True)
class Exchange:
    """Holds what came of sending a request once. It has a `call` if the reply had usage or an answer."""

    call: Call | None
    response: ModelResponse | None = None
    fault: Fault | None = None


class Transport(Protocol):
    """Carries requests to a model."""

    pretends: bool  # If so, no server is asked anything, and the ledger is only read.

    async def send(self, request: Request, call: Call) -> Exchange:
        """Send the request once, and return the call with its tokens and cost filled in."""
        ...
