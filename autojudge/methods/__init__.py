"""The ways of judging a trace. Ours and a user's are subclasses of the same `Method`."""

from autojudge.methods.attempt import Attempt
from autojudge.methods.base import Method
from autojudge.methods.brief import Brief
from autojudge.methods.judging import Judging
from autojudge.methods.plan import Plan, judge_trace, models_for, prepare_trace

__all__ = ["Attempt", "Brief", "Judging", "Method", "Plan", "judge_trace", "models_for", "prepare_trace"]
