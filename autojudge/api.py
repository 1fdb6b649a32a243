"""The functions that judge one trace from Python."""

from pathlib import Path
from typing import Any

from autojudge.errors import InputError
from autojudge.methods import Plan
from autojudge.objective import Objective, ready_objectives
from autojudge.pipeline import Pipeline
from autojudge.plumbing.interrupts import blocking
from autojudge.schemas.output import SchemaSource
from autojudge.settings import Settings
from autojudge.standalone import Verdict


async def ajudge(
    trace: Any,
    taxonomy: str | Path | None = None,
    schema: SchemaSource | None = None,
    *,
    objective: str | None = None,
    **settings: Any,
) -> Verdict:
    """Judge one trace, or raise TraceFailed. `settings` are the keys of a config file.

    Give a taxonomy and a schema, or the name of a ready objective, whose parts they then replace.
    """
    if objective:
        ready = Objective.named(objective)
        taxonomy, schema = taxonomy or ready.taxonomy, schema or ready.schema
    if taxonomy is None or schema is None:
        raise InputError(
            f"give a taxonomy and a schema, or objective= one of {', '.join(ready_objectives())}"
        )
    return await Pipeline(Plan.of(Objective.of(taxonomy, schema), Settings.resolve(settings))).ainvoke(trace)


def judge(
    trace: Any,
    taxonomy: str | Path | None = None,
    schema: SchemaSource | None = None,
    *,
    objective: str | None = None,
    **settings: Any,
) -> Verdict:
    """Do what `ajudge` does, from code that is not async."""
    return blocking(ajudge(trace, taxonomy, schema, objective=objective, **settings))
