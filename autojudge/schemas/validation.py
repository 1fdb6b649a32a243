"""This module checks a value against a schema, with a deadline on every pattern."""

from collections.abc import Iterator
from typing import Any

import regex
from jsonschema import Draft202012Validator, ValidationError, validators
from jsonschema.protocols import Validator
from referencing import Registry

from autojudge.plumbing.text import one_line
from autojudge.schemas.json_schema import Json
from autojudge.schemas.limits import PATTERN_SECONDS


def validator_of(schema: Json) -> Validator:
    """Return a validator for a normalized schema. Its empty registry keeps it from fetching anything."""
    validator: Validator = _TimedValidator(schema, registry=Registry())
    return validator


def violations(validator: Validator, value: Any) -> list[str]:
    """Return a line for each way in which the value breaks the validator's schema."""
    try:
        return [_explain(error) for error in validator.iter_errors(value)]
    except TimeoutError as error:
        return [str(error)]


def _explain(error: ValidationError) -> str:
    if error.validator == "enum" and not error.validator_value:
        return f"{error.json_path}: the schema allows none of this trace's steps or speakers here"
    return f"{error.json_path}: {one_line(error.message)}"


def _matches(pattern: str, text: str) -> bool:
    try:
        return bool(regex.search(pattern, text, timeout=PATTERN_SECONDS))
    except TimeoutError:
        # This ends the whole check, since under "not" a mere mismatch would count as a pass.
        raise TimeoutError(
            f"{one_line(text, 60)!r} could not be matched to the pattern {pattern!r} in time"
        ) from None


def _pattern(validator: Any, pattern: str, value: Any, schema: Json) -> Iterator[ValidationError]:
    if isinstance(value, str) and not _matches(pattern, value):
        yield ValidationError(f"{value!r} does not match {pattern!r}")


def _pattern_properties(validator: Any, patterns: Json, value: Any, schema: Json) -> Iterator[Any]:
    for name in value if isinstance(value, dict) else ():
        for pattern, subschema in patterns.items():
            if _matches(pattern, name):
                yield from validator.descend(value[name], subschema, path=name)


def _additional_properties(validator: Any, allowed: Any, value: Any, schema: Json) -> Any:
    """Apply the library's rule to the fields that no pattern covers, so that it matches none itself."""
    if (patterns := schema.get("patternProperties")) and isinstance(value, dict):
        value = {name: item for name, item in value.items() if not any(_matches(p, name) for p in patterns)}
        schema = {"properties": schema.get("properties", {})}
    return Draft202012Validator.VALIDATORS["additionalProperties"](validator, allowed, value, schema)


_TimedValidator = validators.extend(  # type: ignore[no-untyped-call]
    Draft202012Validator,
    {
        "pattern": _pattern,
        "patternProperties": _pattern_properties,
        "additionalProperties": _additional_properties,
    },
)
