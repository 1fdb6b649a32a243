"""The short way to judge one trace."""

from pathlib import Path
from typing import Any

from autojudge.methods import Plan
from autojudge.objective import Objective
from autojudge.pipeline import Pipeline
from autojudge.pool import fixed_pool
from autojudge.schemas.output import SchemaSource
from autojudge.settings import Settings
from autojudge.standalone import Verdict, blocking


async def ajudge(trace: Any, taxonomy: str | Path, schema: SchemaSource, **settings: Any) -> Verdict:
    """Judge one trace, or raise TraceFailed. `settings` are the keys of a config file."""
    resolved = Settings.resolve(settings)
    return await Pipeline(Plan(Objective.of(taxonomy, schema), resolved, fixed_pool(resolved))).ainvoke(trace)


def judge(trace: Any, taxonomy: str | Path, schema: SchemaSource, **settings: Any) -> Verdict:
    """`ajudge`, for code that is not async."""
    return blocking(ajudge(trace, taxonomy, schema, **settings))
