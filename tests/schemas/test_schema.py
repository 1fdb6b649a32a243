import json
from pathlib import Path
from typing import Literal

import pydantic
import pytest
from hypothesis import given
from hypothesis import strategies as st

from autojudge import InputError, Step, Trace
from autojudge.plumbing.text import fence
from autojudge.schemas.output import OutputSchema
from tests.examples import SCHEMA, TRACE, VERDICT


def trace_with(ids):
    return Trace("", [Step(step_id, "A", "x") for step_id in ids])


def test_integer_steps_are_sent_as_a_range_and_checked_one_by_one():
    shape = OutputSchema.of(SCHEMA).bind(trace_with([1, 2, 5]))
    assert shape.sent["properties"]["step"] == {"type": "integer", "minimum": 1, "maximum": 5}
    assert [not shape.problems(VERDICT | {"agent": "A", "step": n}) for n in (0, 1, 3, 5, "5", True)] == [
        *(False, True, False, True, False, False)
    ]


@pytest.mark.parametrize(("count", "listed"), [(100, True), (101, False)])
def test_many_text_ids_are_checked_locally_only(count, listed):
    shape = OutputSchema.of(SCHEMA).bind(trace_with([f"span{n}" for n in range(count)]))
    assert ("enum" in shape.sent["properties"]["step"]) == listed
    assert not shape.problems(VERDICT | {"agent": "A", "step": "span7"})
    assert shape.problems(VERDICT | {"agent": "A", "step": "span999"})


def test_a_pydantic_model_brings_its_marks_references_and_validators():
    class Fault(pydantic.BaseModel):
        step: int | None = pydantic.Field(json_schema_extra={"x-autojudge": "step"})
        kind: Literal["slip", "lie"]

    class Report(pydantic.BaseModel):
        faults: list[Fault]
        agents: list[str] = pydantic.Field(json_schema_extra={"x-autojudge": "speaker"})

        @pydantic.field_validator("agents")
        @classmethod
        def someone(cls, agents):
            assert agents, "name someone"
            return agents

    shape = OutputSchema.of(Report).bind(TRACE)
    faults = [{"step": 3, "kind": "lie"}, {"step": None, "kind": "slip"}]
    assert not shape.problems({"faults": faults, "agents": ["Checker"]})
    assert shape.problems({"faults": [{"step": 4, "kind": "lie"}], "agents": ["Checker"]})
    assert shape.problems({"faults": [], "agents": ["Nobody"]})
    assert "name someone" in shape.problems({"faults": [], "agents": []})[0]
    assert "$ref" not in json.dumps(shape.sent)


def test_prose_makes_required_described_fields_and_binds_step_and_agent():
    prose = (
        'Reply with JSON only:\n```json\n{"agent": "who erred", "step": "its number", "reason": "why"}\n```'
    )
    shape = OutputSchema.of(prose).bind(TRACE)
    assert shape.sent["required"] == ["agent", "step", "reason"]
    assert shape.sent["properties"]["agent"] == {
        "description": "who erred",
        "type": "string",
        "enum": ["Planner", "Calculator", "Checker"],
    }
    assert not shape.problems(VERDICT)
    assert shape.problems(VERDICT | {"step": 4})


def test_prose_may_use_the_shorthand_of_examples():
    prose = """{{
        "score": "ideal" | "poor",  // pick one
        "rating": 0-5,
        "sure": true/false,
        "errors": [{{"where": <span id>, "count": int}}, ...],
    }}"""
    fields = OutputSchema.of(prose).fields
    assert fields["score"] == {"description": "ideal | poor", "type": "string", "enum": ["ideal", "poor"]}
    assert [fields["rating"]["type"], fields["sure"]["type"]] == ["number", "boolean"]
    assert {k: v["type"] for k, v in fields["errors"]["items"]["properties"].items()} == {
        "where": "string",
        "count": "integer",
    }


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('{"type": "object", "properties": {"a": {"type": "text"}}}', "not a valid JSON Schema"),
        ('{"type": "objekt", "properties": {"a": {}}}', "not a valid JSON Schema"),
        ('{"type": "array"}', "must describe an object"),
        ('{"type": "object"}', "must describe an object"),
        ('{"properties": {"a": {}}, "required": ["b"]}', "requires 'b'"),
        ('{"properties": {"a": {"$ref": "#"}}}', "refers to itself"),
        ('{"properties": {"a": {"$ref": "other.json"}}}', "not defined in it"),
        ('{"properties": {"a": {"x-autojudge": "agent"}}}', '"step" or "speaker"'),
        ('{"properties": {"a": {"type": "string", "pattern": "("}}}', "not a valid JSON Schema"),
        ('{"properties": {"a": ', "not valid JSON"),
        ("[" * 5000, "nested deeper"),
        ("[]", "a schema is"),
    ],
    ids=range(12),
)
def test_a_bad_schema_is_one_line_that_names_the_file(text, cause):
    Path("schema.json").write_text(text)
    with pytest.raises(InputError, match=r"^schema\.json: [^\n]*$") as refused:
        OutputSchema.of(Path("schema.json"))
    assert cause in str(refused.value)


@given(st.text(), st.text())
def test_text_cannot_close_its_fence_even_knowing_an_earlier_mark(before, after):
    attack = before + fence("TRACE", [("step 0", before + after)]) + after
    fenced = fence("TRACE", [("step 0", attack)])
    mark = fenced.split()[2]
    assert attack in fenced
    assert fenced.count(mark) == 3
