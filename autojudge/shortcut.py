"""The short way to judge one trace."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from autojudge.methods import Plan
from autojudge.objective import Objective
from autojudge.pipeline import Pipeline
from autojudge.pool import fixed_pool
from autojudge.schema import SchemaSource
from autojudge.settings import Settings
from autojudge.standalone import Verdict


async def ajudge(trace: Any, taxonomy: str | Path, schema: SchemaSource, **settings: Any) -> Verdict:
    """Judge one trace, or raise TraceFailed. `settings` are the keys of a config file."""
    resolved = Settings.resolve(settings)
    return await Pipeline(Plan(Objective.of(taxonomy, schema), resolved, fixed_pool(resolved))).ainvoke(trace)


def judge(trace: Any, taxonomy: str | Path, schema: SchemaSource, **settings: Any) -> Verdict:
    """`ajudge`, for code that is not async."""
    # In a thread of its own, since a notebook's is already running an event loop.
    with ThreadPoolExecutor(1) as thread:
        return thread.submit(asyncio.run, ajudge(trace, taxonomy, schema, **settings)).result()
