"""Checking that a user's answer shape still gives all that AutoJudge reads from the built-in one."""

from collections.abc import Iterator
from typing import Any

from jsonschema import Draft202012Validator, SchemaError

from autojudge.plumbing.text import one_line, to_json

_READ_AS_TEXT = ("answer", "score")  # These are only shown, so they may hold anything.


def problem_in_shape(own: dict[str, Any], builtin: dict[str, Any]) -> str | None:
    """Return the first reason why answers in the user's shape could not be read, if there is one."""
    try:
        Draft202012Validator.check_schema(own)
    except SchemaError as error:
        return f"not a valid JSON Schema at {error.json_path}: {one_line(error.message)}"
    return next(_missing_parts(own, builtin, ""), None)


def _missing_parts(own: Any, builtin: dict[str, Any], path: str) -> Iterator[str]:
    own = own if isinstance(own, dict) else {}
    place = repr(path) if path else "the top level"
    for name in builtin.get("required", ()):
        inner = f"{path}.{name}".removeprefix(".")
        if name not in own.get("required", ()) or name not in own.get("properties", {}):
            yield f"must still list and require {inner!r}, which AutoJudge reads"
        elif inner not in _READ_AS_TEXT:
            yield from _missing_parts(own["properties"][name], builtin["properties"][name], inner)
    if "type" in builtin and own.get("type") != builtin["type"]:
        yield f"{place} must still have the type {to_json(builtin['type'])}"
    if (known := builtin.get("enum")) and any(choice not in known for choice in own.get("enum", [None])):
        yield f"{place} must still be one of {to_json(known)}"
    if "items" in builtin:
        yield from _missing_parts(own.get("items"), builtin["items"], f"{path}[]")
