"""The one way to a model: limits, retries, deadlines, cost, budget and replay for every request."""

from typing import TYPE_CHECKING, Any

from autojudge.gateway.question import Image, Question, Tool
from autojudge.gateway.session import Session, all_of

if TYPE_CHECKING:
    from autojudge.gateway.gateway import Gateway

__all__ = ["Gateway", "Image", "Question", "Session", "Tool", "all_of"]


def __getattr__(name: str) -> Any:
    # Imported on first use: it brings in pydantic-ai, which checking and planning a run can do without.
    if name != "Gateway":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from autojudge.gateway.gateway import Gateway

    return Gateway
