import pytest

from autojudge import TraceFailed
from autojudge.schemas.output import Shape
from autojudge.schemas.validation import explain
from tests.library.conftest import judge  # noqa: F401

LONG = "word " * 200


def test_a_person_reads_the_rule_first_and_the_model_is_told_what_it_always_was(server, judge):  # noqa: F811
    server.script = lambda request: {"reason": LONG}
    schema = {"properties": {"reason": {"type": "string", "maxLength": 50}}}
    with pytest.raises(TraceFailed, match=r"^single: \$.reason is too long \(maxLength is 50\): 'word word"):
        judge(schema=schema, method="single")
    # This text is part of the retry's hash.
    assert f"$.reason: '{LONG[:298]}…" in server.requests[1].prompt


@pytest.mark.parametrize(
    ("rule", "value", "expected"),
    [
        ({"enum": ["a", "b"]}, LONG, "$.x is not one of ['a', 'b']: 'word"),
        ({"type": "integer"}, LONG, "$.x is not of type 'integer': 'word"),
        ({"pattern": "^a"}, LONG, "$.x does not match '^a': 'word"),
        ({"maxItems": 1}, [LONG, LONG], "$.x is too long (maxItems is 1): ['word"),
        ({"maximum": 5}, 7, "$.x is greater than the maximum of 5: 7"),
        ({"required": ["y"]}, {"z": LONG}, "$.x: 'y' is a required property"),
    ],
)
def test_no_value_crowds_out_its_rule(rule, value, expected):
    assert explain(Shape.of({"properties": {"x": rule}}).problems({"x": value})).startswith(expected)
