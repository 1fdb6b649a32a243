"""Judge what AI agents did: `judge(trace, taxonomy, schema)`."""

import importlib
import os
from typing import TYPE_CHECKING, Any

from autojudge.errors import AutoJudgeError, BudgetReached, InputError, RunStopped, TraceFailed
from autojudge.trace import Step, Trace

if TYPE_CHECKING:
    from autojudge.pool import Judge, Pool
    from autojudge.shortcut import ajudge, judge
    from autojudge.standalone import Verdict
    from autojudge.workspace.shortcut import Verification, averify, verify

__all__ = [
    "AutoJudgeError",
    "BudgetReached",
    "InputError",
    "Judge",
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

# Nothing goes online unasked.
os.environ.setdefault("PYDANTIC_AI_NO_BANNER", "1")
os.environ.setdefault("PYDANTIC_AI_NO_VERSION_CHECK", "1")

# Imported on first use: pydantic-ai takes seconds to load, and `autojudge --help` must not wait for it.
_HOMES = {"Judge": "pool", "Pool": "pool", "Verdict": "standalone", "ajudge": "shortcut", "judge": "shortcut"}
_HOMES |= dict.fromkeys(("Verification", "averify", "verify"), "workspace.shortcut")


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)
