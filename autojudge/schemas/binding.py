"""Restrict the fields that name a step or a speaker to those of one trace."""

from typing import Any

from autojudge.schemas.json_schema import MARK, Json, as_object, choices_of, transform, types_of
from autojudge.schemas.keywords import RULES
from autojudge.schemas.limits import MAX_ENUM
from autojudge.schemas.validation import validator_of, violations
from autojudge.trace import Trace


def bind(schema: Json, trace: Trace, *, exact: bool) -> Json:
    """Return the bound schema: the `exact` one to check answers with, or the shorter one to send."""
    bound: Json = transform(schema, lambda node: _bind(node, trace, exact) if MARK in node else node)
    return bound


def marked_branches(field: Json, union: str) -> list[Json]:
    """Return a marked field's alternatives, with the mark on those that name a step or a speaker."""
    branches = [as_object(branch) for branch in field[union]]
    naming = [b for b in branches if not b.get("type") or set(types_of(b)) - {"null", "boolean", "object"}]
    # Beside an open alternative, a fixed one such as "none" is a way to name nothing.
    naming = [b for b in naming if not {"const", "enum", "pattern"} & b.keys()] or naming
    return [branch | {MARK: field[MARK]} if branch in naming else branch for branch in branches]


def _bind(node: Json, trace: Trace, exact: bool) -> Json:
    field = {key: value for key, value in node.items() if key != MARK}
    mark = {MARK: node[MARK]}
    if union := next((key for key in ("anyOf", "oneOf") if key in node), None):
        branches = marked_branches(node, union)
        if union == "oneOf" and sum(branch.get("type") != "null" for branch in branches) > 1:
            # Once bound, two alternatives may accept the same id, which "oneOf" would refuse.
            del field[union]
        return field | {union if union in field else "anyOf": branches}
    if "array" in types_of(node) or {"items", "prefixItems"} & node.keys():
        if "prefixItems" in node:
            field["prefixItems"] = [as_object(item) | mark for item in node["prefixItems"]]
        items = node.get("items", True)
        return field if items is False else field | {"items": as_object(items) | mark}
    return _one_of(trace.speakers if node[MARK] == "speaker" else trace.step_ids, field, exact)


def _one_of(names: list[Any], field: Json, exact: bool) -> Json:
    """Return a field that takes those of the names that its own limits allow."""
    types = types_of(field)
    wants_text = "string" in types and "integer" not in types
    numbered = not wants_text and all(isinstance(name, int) for name in names)
    values = _allowed(names if numbered else list(map(str, names)), field)

    bound: Json = {"type": "integer" if numbered else "string"}
    if exact:
        bound["enum"] = values
    elif values and numbered:
        bound |= {"minimum": min(values), "maximum": max(values)}
    if not exact and 0 < len(values) <= MAX_ENUM and (not numbered or len(values) < len(names)):
        bound["enum"] = values
    notes = {key: field[key] for key in ("title", "description") if key in field}
    return notes | ({"anyOf": [bound, {"type": "null"}]} if "null" in types else bound)


def _allowed(values: list[Any], field: Json) -> list[Any]:
    # The trace decides whether ids are numbers or text, so 3 and "3" are the same choice.
    if choices := choices_of(field):
        listed = set(map(str, choices))
        values = [value for value in values if str(value) in listed]
    if limits := {key: field[key] for key in field.keys() & RULES - {"type", "enum", "const"}}:
        validator = validator_of(limits)
        values = [value for value in values if not violations(validator, value)]
    return values
