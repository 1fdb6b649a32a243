"""The one way to a model: limits, retries, deadlines, cost, budget and replay for every request.

Here is what a method needs to ask questions. `gateway.py` opens the gateway that answers them. It imports
pydantic-ai, which checking and planning a run can do without.
"""

from autojudge.gateway.branches import all_of
from autojudge.gateway.question import Image, Question, Tool
from autojudge.gateway.session import Session

__all__ = ["Image", "Question", "Session", "Tool", "all_of"]
