"""Judge what AI agents did: `judge(trace, taxonomy, schema)`."""

import importlib
from typing import TYPE_CHECKING, Any

from autojudge.errors import AutoJudgeError, BudgetReached, InputError, RunStopped, TraceFailed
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
_HOMES = {"Judge": "pool", "Pool": "pool", "Verdict": "standalone", "ajudge": "api", "judge": "api"}
_HOMES |= dict.fromkeys(("Verification", "averify", "verify"), "workspace.api")
_HOMES |= dict.fromkeys(("Judging", "Method"), "methods")


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)
