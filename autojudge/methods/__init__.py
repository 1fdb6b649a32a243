"""The ways of judging a trace. Ours and a user's are subclasses of the same `Method`."""

from autojudge.methods.base import Method
from autojudge.methods.judging import Judging
from autojudge.methods.plan import Plan, judge_trace, models_for

__all__ = ["Judging", "Method", "Plan", "judge_trace", "models_for"]
