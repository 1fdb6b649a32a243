"""Judge what AI agents did: `judge(trace, taxonomy, schema)`."""

from typing import TYPE_CHECKING

from autojudge.errors import AutoJudgeError, BudgetReached, InputError, RunStopped, TraceFailed
from autojudge.plumbing.exports import export_lazily
from autojudge.trace import Step, Trace

if TYPE_CHECKING:
    from autojudge.api import ajudge, judge
    from autojudge.methods import Judging, Method
    from autojudge.pool import Judge, Pool
    from autojudge.standalone import Verdict
    from autojudge.workspace.api import Verification, averify, verify

__all__ = [
    "AutoJudgeError",
    "BudgetReached",
    "InputError",
    "Judge",
    "Judging",
    "Method",
    "Pool",
    "RunStopped",
    "Step",
    "Trace",
    "TraceFailed",
    "Verdict",
    "Verification",
    "ajudge",
    "averify",
    "judge",
    "verify",
]

# Imported on first use: pydantic-ai takes seconds to load, and `autojudge --help` must not wait for it.
export_lazily(
    __name__,
    {
        ".api": ["ajudge", "judge"],
        ".methods": ["Judging", "Method"],
        ".pool": ["Judge", "Pool"],
        ".standalone": ["Verdict"],
        ".workspace.api": ["Verification", "averify", "verify"],
    },
)
