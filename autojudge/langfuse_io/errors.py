"""The ways in which a Langfuse server says no. No message holds a key."""

from autojudge.errors import InputError, RunStopped


class BadKeys(InputError):
    """The server refused the keys."""


class Refused(RunStopped):
    """The server answered with an HTTP status of failure, and perhaps with seconds to wait."""

    def __init__(self, address: str, status: int, retry_after: float | None) -> None:
        super().__init__(f"Langfuse at {address} answered HTTP {status}")
        self.status, self.retry_after = status, retry_after
        self.lacks_route = status in (404, 405, 501)  # The server is of another version.
        self.is_too_large = status in (413, 422)  # The request or its reply was past the size limit.
