"""What every batch API does, and the shapes in which it reports."""

import json
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import httpx2
from pydantic_ai.exceptions import ModelHTTPError

from autojudge.errors import AutoJudgeError
from autojudge.gateway.batches.apis.codecs import ChatCodec, Encoded, LibraryCodec
from autojudge.gateway.servers.endpoint import Endpoint
from autojudge.gateway.servers.faults import Fault, diagnose
from autojudge.store.batches import Batch

CLOCK_SLACK_SECONDS = 300  # how far the provider's clock may be behind ours
NOT_RUN = 0  # the status of a row that the batch ended without running


class Row(NamedTuple):
    """One result: the id of its call, an HTTP status or NOT_RUN, and the reply or the error as JSON."""

    id: str
    status: int
    body: Any


@dataclass
class Results:
    """What a batch gave when it ended."""

    state: str  # in the provider's words
    rows: list[Row] = field(default_factory=list)
    missing_are_free: bool = False  # whether a request without a row is known not to have run
    cut: bool = False  # whether a line could not be read
    errors: list[str] = field(default_factory=list)  # why the whole batch failed
    usd: float | None = None  # the whole bill, where the provider states it

    def read(self, lines: Iterable[Any], parse: Callable[[Any], Row]) -> None:
        """Add the rows that can be read. A line is JSON, as bytes or already decoded."""
        for line in lines:
            try:
                if not isinstance(line, bytes):
                    self.rows.append(parse(line))
                elif line.strip():
                    self.rows.append(parse(json.loads(line)))
            except (ValueError, KeyError, TypeError, AttributeError):
                self.cut = True


class ServiceError(Exception):
    """A batch API gave an error, or no reply. If `in_doubt`, it may have done what was asked all the same."""

    def __init__(self, fault: Fault, status: int | None, *, in_doubt: bool) -> None:
        super().__init__(fault.message)
        self.fault, self.status, self.in_doubt = fault, status, in_doubt


class BatchApi(ABC):
    """Submits one model's requests in batches, finds a batch again, and fetches its results."""

    most_requests = 50_000
    has_token_quota = False  # whether a 429 can mean that one batch alone is too large
    has_labels = True  # whether `find` is sure of what it finds
    codec: ChatCodec | LibraryCodec

    def __init__(self, endpoint: Endpoint) -> None:
        self.endpoint = endpoint

    @abstractmethod
    async def submit(self, batch: Batch, requests: Sequence[Encoded]) -> str:
        """Submit the requests, never twice, under the batch's call ids, and return the batch's name."""

    @abstractmethod
    async def find(self, batch: Batch) -> list[str]:
        """Return the names of the provider's batches that may be this one."""

    @abstractmethod
    async def results(self, batch: Batch, name: str) -> Results | None:
        """Return what the batch of this name gave, or None while it is running."""

    async def close(self) -> None:  # noqa: B027
        """Close the connections that were opened for this API."""

    def fault_of(self, status: int, body: Any) -> Fault:
        """Sort an error in a batch as it would be sorted in a live reply."""
        return diagnose(ModelHTTPError(status, "", body), body, self.endpoint.secrets)

    @contextmanager
    def calling(self, *, creates: bool = False) -> Iterator[None]:
        """Turn whatever an SDK raises into a ServiceError. Only a call that `creates` leaves doubt."""
        try:
            yield
        except (AutoJudgeError, ServiceError):
            raise
        except Exception as error:  # Each SDK has its own classes, and a damaged reply can raise any other.
            reply = getattr(error, "response", None)
            if isinstance(status := getattr(reply, "status_code", None), int) and status >= 400:
                body = {"error": str(error)}
                with suppress(ValueError, httpx2.StreamError):
                    body = reply.json()  # type: ignore[union-attr]
                in_doubt = creates and (status >= 500 or status == 408)
                raise ServiceError(self.fault_of(status, body), status, in_doubt=in_doubt) from None
            unsent = any(
                isinstance(e, httpx2.ConnectError | httpx2.ConnectTimeout) for e in (error, error.__cause__)
            )
            fault = diagnose(Exception(f"{type(error).__name__}: {error}"), None, self.endpoint.secrets)
            raise ServiceError(fault, None, in_doubt=creates and not unsent) from None
