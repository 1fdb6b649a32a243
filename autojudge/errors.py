"""What can go wrong, sorted by what the caller should do about it."""

from typing import Literal

Cause = Literal["unreadable", "too_long", "refused", "invalid_answer", "undecided", "outage"]


class AutoJudgeError(Exception):
    """The base of all our errors. The message is one line, written for the user."""


class InputError(AutoJudgeError, ValueError):
    """A file, option or argument is wrong. Nothing was spent on it."""


class NoTraces(InputError):
    """A source has nothing to judge, which for a schedule's new traces is no fault."""


class TraceFailed(AutoJudgeError):
    """One trace got no verdict. In a run, that is a row, and the run goes on."""

    def __init__(self, message: str, cause: Cause = "invalid_answer") -> None:
        super().__init__(message)
        self.cause: Cause = cause


class ContextOverflow(TraceFailed):
    """A prompt is longer than the model's context window, which is given where it is known."""

    def __init__(self, message: str, window: int | None = None) -> None:
        super().__init__(message, "too_long")
        self.window = window


class ToolsRefused(TraceFailed):
    """A question cannot be answered without tools, and the server takes none."""

    def __init__(self, message: str) -> None:
        super().__init__(message, "refused")


class RunStopped(AutoJudgeError):
    """The machinery failed, so no other trace would fare better. What was paid for is kept."""


class BudgetReached(RunStopped):
    """The next request could pass the run's budget."""
