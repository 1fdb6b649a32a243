import enum
import json
import random
import re
import tracemalloc

import pydantic
import pytest
from jsonschema import Draft4Validator, Draft7Validator, Draft202012Validator

from autojudge import InputError, Step, Trace
from autojudge.schemas.output import OutputSchema
from tests.examples import TRACE

PLAIN = {
    "type": "object",
    "properties": {
        "reason": {"type": "string"},
        "score": {"type": "integer", "minimum": 1, "maximum": 5},
        "kind": {"enum": ["slip", "lie"]},
        "faults": {
            "type": "array",
            "items": {"type": "object", "properties": {"at": {"x-autojudge": "step"}}, "required": ["at"]},
        },
    },
    "required": ["reason", "score"],
    "additionalProperties": False,
}
SMALL = {"properties": {"passed": {"type": "boolean"}, "why": {"type": "string"}}, "required": ["passed"]}


def accepted(field, values, trace=TRACE, **root):
    shape = OutputSchema.of({"properties": {"a": field}, **root}).bind(trace)
    return [value for value in values if not shape.problems({"a": value})]


def slips(text):
    """Yield the text with each slip of the hand: a lost or extra mark, a mistyped keyword, a repeated key."""
    for mark in re.finditer(r'[][{},:"]', text):
        yield text[: mark.start()] + text[mark.end() :]
        yield text[: mark.end()] + text[mark.start() :]
    for word in re.finditer(r'"(type|properties|required|items|enum|m..imum|x-autojudge|addi\w+)":', text):
        for at in range(word.start(1), word.end(1) - 1):
            yield text[:at] + text[at + 1 :]
            yield text[:at] + text[at + 1] + text[at] + text[at + 2 :]
            yield text[:at] + text[at].swapcase() + text[at + 1 :]
    for key in re.finditer(r'"[\w-]+":', text):
        yield f"{text[: key.end()]} {{}}, {text[key.start() :]}"
    for brace in re.finditer("}", text):
        rest = text[: brace.start()] + text[brace.end() :]
        for place in re.finditer(r",|$", rest):
            yield rest[: place.start()] + "}" + rest[place.start() :]


@pytest.mark.parametrize("schema", [PLAIN, SMALL], ids=["plain", "small"])
@pytest.mark.parametrize("around", ["{}", "Answer in this schema:\n```json\n{}\n```\nBe brief."])
def test_a_slip_in_a_schema_is_refused_or_changes_nothing(schema, around):
    mutants = list(slips(json.dumps(schema, indent=1)))
    refused = 0
    for text in random.Random(0).sample(mutants, min(len(mutants), 250)):
        try:
            read = OutputSchema.of(around.format(text))
        except InputError as error:
            refused += 1
            assert "\n" not in str(error)  # noqa: PT017
        else:
            # A moved brace can give another sound schema, which must then be read as it is written.
            assert read.json_schema == {"type": "object"} | json.loads(text), text
            assert read.fields.keys() == schema["properties"].keys(), text
    assert refused > 80


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"type": "object",\n"propertes": {"a": {}}}', 'line 2: .*did you mean "properties"'),
        ('{"properties": {\n"a": {},\n"a": {}}}', "line 3: the key 'a' is given twice"),
        ('{"properties": {\n"a": {"type": "string"}}},\n"required": ["a"]}', "line 2: not valid JSON"),
        ('{"properties": {"a": {\n\n"type": "text"}}}', "line 3: not a valid JSON Schema"),
        ('{"properties": {"a": {"type": "integer", "max": 5}}}', 'did you mean "maximum"'),
        ('{"reason": {"type": "string"}}', 'outside "properties"'),
        ('{"oneOf": [{"properties": {"a": {}}}, {"properties": {"b": {}}}]}', 'top-level "oneOf"'),
        ('{"type": "json_object"}', "not a valid JSON Schema"),
        ('{"properties": {"a": {"pattern": "(a{9999}){9999}"}}}', "repeats more than"),
        ('Answer {"a": 1, "a": 2}', "gives 'a' twice"),
        ('Answer\n{"a": {"b": 1}},\n"c": 2}', "line 3: this closing brace"),
        ('Answer\n{"a": 1,\n"b" 2}', "line 3: the example object"),
        ('Rows look like {"question": "q", "gold": "g"}. Grade: {"ok": true}', "different fields"),
        ('Use {"why": "x", "errors": ["y"]}. Return {"errors": []} if none.', "different fields"),
        ('Grade as {"why": "x", "ok": true}. If unsure, return {"error": "x"}', "different fields"),
        ('Return [{"step": 1}, ...]', "the example is a list"),
        pytest.param("Answer " + '{"a": ' * 600 + "1" + "}" * 600, "nested deeper", id="deep"),
    ],
)
def test_a_doubtful_schema_is_refused_with_its_line_and_cause(text, message):
    with pytest.raises(InputError, match=message):
        OutputSchema.of(text)


@pytest.mark.parametrize(
    "wrapped",
    [
        {"name": "verdict", "strict": True, "schema": PLAIN},
        {"type": "json_schema", "json_schema": {"name": "verdict", "schema": PLAIN}},
        {"response_format": {"type": "json_schema", "json_schema": {"name": "v", "schema": PLAIN}}},
        {"name": "verdict", "description": "Report.", "input_schema": PLAIN},
        {"type": "function", "function": {"name": "verdict", "parameters": PLAIN}},
        {"allOf": [{"$ref": "#/$defs/verdict"}], "$defs": {"verdict": PLAIN}},
    ],
)
def test_a_wrapped_schema_is_unwrapped(wrapped):
    assert OutputSchema.of(wrapped).json_schema == OutputSchema.of(json.dumps(wrapped)).json_schema == PLAIN


def test_a_top_level_all_of_is_merged():
    more = {"properties": {"why": {"maxLength": 3}, "n": {"type": "integer"}}, "required": ["n"]}
    schema = OutputSchema.of({"allOf": [SMALL, more]})
    assert schema.summary() == "passed (true or false), why (text, optional), n (whole number)"
    assert schema.fields["why"] == {"type": "string", "maxLength": 3}


def test_an_answer_without_the_fields_is_no_verdict():
    fields = SMALL["properties"]
    unsaid = OutputSchema.of({"properties": fields}).bind(TRACE)
    assert unsaid.problems({})
    assert unsaid.problems({"why": "x"})
    optional = OutputSchema.of({"properties": fields, "required": []}).bind(TRACE)
    assert optional.problems({})
    assert not optional.problems({"why": "x"})


def test_a_stored_schema_is_taken_as_it_is():
    stored = OutputSchema({"type": "object", "properties": {"a": {"type": "integer", "max": 5}}})
    assert stored.summary() == "a (whole number, optional)"
    assert not stored.bind(TRACE).problems({"a": 6})


@pytest.mark.parametrize(
    ("value", "good", "bad"),
    [
        ("1-5", [1, 5], [87, 0, "3"]),
        ('"0.0 to 1.0"', [0.5], [1.5]),
        ('"integer from 1 to 5 (5 is best)"', [2], [2.5, 6]),
        ("-1..1  // signed", [-1, 0.5], [-2]),
        ('"from 1 (bad) to 5 (good)"', [5], [6]),
        ('"2024-01"', ["2025-03"], [5]),
        ('"1-2 sentences"', ["Fine."], [1]),
        ('"ideal | fair | poor"', ["fair"], ["great"]),
        ('"a" | "b" | null', ["a", None], ["c", "null"]),
        ('"Minor | Major | None"', ["None"], [None]),
        ('"one of: slip, lie"', ["lie"], ["slip, lie"]),
        ('"yes/no"', ["no"], ["maybe"]),
        ('"path/to/file"', ["a.py"], [1]),
        ('"slip | lie | ..."', ["loop"], [1]),
        ("0 | 1", [0], [2, "1"]),
        ("int | null", [3, None], ["int"]),
        ("True", [False], ["True"]),
    ],
)
def test_what_prose_states_is_checked(value, good, bad):
    shape = OutputSchema.of(f'Answer as {{"a": {value}\n}}').bind(TRACE)
    assert [item for item in good + bad if not shape.problems({"a": item})] == good


def test_prose_may_show_an_input_before_the_answer():
    prose = 'The input looks like {"question": "a long question", "gold": "x"}.\nReply with {"Step": 1}'
    assert OutputSchema.of(prose).summary() == "Step (a step)"


STEP, SPEAKER = {"x-autojudge": "step"}, {"x-autojudge": "speaker"}


@pytest.mark.parametrize(
    ("field", "good", "bad"),
    [
        (STEP | {"type": "integer", "minimum": 2}, [2, 3], [1, 4]),
        (STEP | {"enum": [1, 3, 9]}, [1, 3], [2, 9]),
        (SPEAKER | {"enum": ["Checker", "Absent"]}, ["Checker"], ["Planner", "Absent"]),
        (SPEAKER | {"enum": ["Absent"]}, [], ["Planner", "Absent"]),
        (STEP | {"oneOf": [{"type": "integer"}, {"const": "none"}]}, [3, "none"], [4, "x"]),
        (SPEAKER | {"anyOf": [{"enum": ["Checker", "Absent"]}, {"type": "null"}]}, [None], ["Absent"]),
        (STEP | {"type": "array", "items": True}, [[0, 3]], [[4]]),
    ],
)
def test_binding_keeps_a_fields_own_limits(field, good, bad):
    assert accepted(field, good + bad) == good


def test_alternatives_that_bind_alike_can_be_answered():
    field = STEP | {"oneOf": [{"type": "integer"}, {"type": "string"}]}
    assert accepted(field, ["s1", "s2"], Trace("", [Step("s1", "A", "x")])) == ["s1"]


@pytest.mark.parametrize(
    ("draft", "field", "root"),
    [
        (Draft202012Validator, {"$ref": "#n"}, {"$defs": {"x": {"$anchor": "n", "type": "integer"}}}),
        (Draft202012Validator, {"$ref": "#/$defs/a~1b%20c"}, {"$defs": {"a/b c": {"type": "integer"}}}),
        (
            Draft202012Validator,
            {"$ref": "#/$defs/x/anyOf/1"},
            {"$defs": {"x": {"anyOf": [{}, {"const": 1}]}}},
        ),
        (Draft202012Validator, {"$ref": "#/$defs/x", "enum": [1, 5]}, {"$defs": {"x": {"enum": [1, 0]}}}),
        (Draft202012Validator, {"$ref": "#/$defs/x", "maximum": 9}, {"$defs": {"x": {"maximum": 1}}}),
        (Draft202012Validator, {"$ref": "n.json"}, {"$defs": {"x": {"$id": "n.json", "const": 5}}}),
        (
            Draft202012Validator,
            {"patternProperties": {"^p": {"const": 1}}, "additionalProperties": False},
            {},
        ),
        (Draft7Validator, {"$ref": "#n"}, {"definitions": {"x": {"$id": "#n", "type": "integer"}}}),
        (Draft7Validator, {"items": [{"type": "integer"}], "additionalItems": False}, {}),
        (Draft7Validator, {"dependencies": {"p": ["q"], "q": {"required": ["p"]}}}, {}),
        (Draft4Validator, {"minimum": 1, "exclusiveMinimum": True}, {}),
    ],
)
def test_references_and_drafts_mean_what_the_standard_says(draft, field, root):
    root = root | {"$schema": draft.META_SCHEMA["$schema"]}
    values = [0, 1, 5, "x", [1], ["x"], [1, 2], {"p": 1}, {"p": 2}, {"q": 1}, {"p": 1, "q": 1}]
    standard = draft({"properties": {"a": field}, **root})
    expected = [value for value in values if standard.is_valid({"a": value})]
    assert accepted(field, values, **root) == expected != values


@pytest.mark.parametrize("keys", [enum.StrEnum("Kind", {"one": "1"}), enum.IntEnum("Level", {"one": 1})])
def test_a_dict_keyed_by_an_enum_can_be_answered(keys):
    shape = OutputSchema.of(pydantic.create_model("Counts", counts=dict[keys, int])).bind(TRACE)
    assert not shape.problems({"counts": {"1": 2}})
    assert shape.problems({"counts": {"7": 2}})


@pytest.mark.parametrize("pattern", [r"^(\w+\s?)+\.$", r"^(a|aa)+\.$"])
def test_a_pattern_that_backtracks_ends(pattern):
    assert accepted({"pattern": pattern}, ["aa.", "a" * 80 + "!"]) == ["aa."]


def test_doubled_references_are_refused_in_little_memory():
    parts = {f"d{n}": {"anyOf": [{"$ref": f"#/$defs/d{n + 1}"}] * 2} for n in range(9)}
    tracemalloc.start()
    with pytest.raises(InputError, match="over the limit"):
        accepted({"$ref": "#/$defs/d0"}, [], **{"$defs": parts | {"d9": {"description": "x" * 10**6}}})
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 30 * 2**20


def test_the_summary_names_every_field():
    assert OutputSchema.of(PLAIN).summary() == (
        'reason (text), score (whole number, 1 to 5), kind ("slip" | "lie", optional), '
        "faults (list, each with at (a step), optional)"
    )


def test_a_schema_of_a_list_can_be_bound():
    shape = OutputSchema({"type": "array", "items": STEP}).bind(TRACE)
    assert (shape.problems([1]), bool(shape.problems([9]))) == ([], True)
