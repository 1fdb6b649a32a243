"""The one way to a model: limits, retries, deadlines, cost, budget and replay for every request."""

from autojudge.gateway.gateway import Gateway
from autojudge.gateway.question import Image, Question, Tool
from autojudge.gateway.session import Session, all_of

__all__ = ["Gateway", "Image", "Question", "Session", "Tool", "all_of"]
