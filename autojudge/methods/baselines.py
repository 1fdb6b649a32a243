"""Methods without a pool: one verdict at once, or a search for the decisive step."""

from dataclasses import replace
from typing import Any

from autojudge.errors import InputError, TraceFailed
from autojudge.methods.judging import Hearing
from autojudge.records import Outcome
from autojudge.schemas.json_schema import Json, record
from autojudge.schemas.output import OutputSchema, Shape

_REASON = {"type": "string"}
_DECISIVE = Shape.of(record(reason=_REASON, decisive={"type": "boolean"}))
_HALF = Shape.of(record(reason=_REASON, half={"type": "string", "enum": ["first", "second"]}))


async def single(hearing: Hearing) -> Outcome:
    return await hearing.verdict(hearing.question("single", "single", hearing.verdict_shape(), step=None))


async def step_by_step(hearing: Hearing) -> Outcome:
    """Shows the trace one step further each time, and stops at the first step called decisive."""
    for position, step in enumerate(hearing.view.trace.steps):
        question = hearing.question("step_by_step", "search", _DECISIVE, step=step.id)
        answer = await hearing.session.ask(replace(question, shared=hearing.view.part(0, position)))
        if answer["decisive"]:
            return await _verdict_for(hearing, position)
    raise TraceFailed("the judge called no step decisive", "undecided")


async def binary_search(hearing: Hearing) -> Outcome:
    ids = hearing.view.trace.step_ids
    low, high = 0, len(ids) - 1
    while low < high:
        middle = (low + high) // 2
        ends: dict[str, Any] = {
            "first": ids[low],
            "middle": ids[middle],
            "after_middle": ids[middle + 1],
            "last": ids[high],
        }
        question = hearing.question("binary_search", "search", _HALF, **ends)
        answer = await hearing.session.ask(replace(question, shared=hearing.view.part(low, high)))
        low, high = (low, middle) if answer["half"] == "first" else (middle + 1, high)
    return await _verdict_for(hearing, low)


def step_field(schema: OutputSchema) -> str:
    fields = [name for name in schema.marked("step") if schema.fields[name].get("type") != "array"]
    if len(fields) != 1:
        raise InputError(
            "step-by-step and binary-search need a schema with one top-level field that names a step, "
            f"and this one has {len(fields)}; use the method pool, single or cascade"
        )
    return fields[0]


async def _verdict_for(hearing: Hearing, position: int) -> Outcome:
    """The search gives the step; one more question gives the verdict's other fields."""
    trace, schema = hearing.view.trace, hearing.objective.schema
    step, field = trace.steps[position], step_field(schema)
    whole, only = hearing.verdict_shape(), schema.bind(replace(trace, steps=[step]))

    def pinned(whole: Json, only: Json) -> Json:
        return whole | {"properties": whole["properties"] | {field: only["properties"][field]}}

    shape = Shape(pinned(whole.sent, only.sent), pinned(whole.checked, only.checked), whole.rules)
    return await hearing.verdict(hearing.question("single", "single", shape, step=step.id))
