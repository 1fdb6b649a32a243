"""Tell from a field's schema what kind of answer it holds."""

from collections.abc import Mapping
from typing import Any

from autojudge.schemas.json_schema import MARK, Json

_SHORT = 40  # Text that may be no longer than this is a name or a code, and not an explanation.


def keyword(field: Json, name: str) -> list[Any]:
    """Return the values of a keyword such as "type" or "enum", over all of a field's alternatives."""
    found = [branch[name] for branch in _branches(field) if name in branch]
    return [item for value in found for item in (value if isinstance(value, list) else [value])]


def _branches(field: Json) -> list[Json]:
    """Return a field's schema and its alternatives, such as those of a field that may be null."""
    others = [b for key in ("anyOf", "oneOf", "allOf") for b in field.get(key, ()) if isinstance(b, dict)]
    return [field, *(branch for other in others for branch in _branches(other))]


def is_list(field: Json) -> bool:
    """Return whether the field holds a list."""
    return "array" in keyword(field, "type")


def items_of(field: Json) -> Json:
    """Return the schema of a list's items, which inherit its mark as steps or speakers."""
    items = next((item for item in keyword(field, "items") if isinstance(item, dict)), {})
    return items | {MARK: marks[0]} if (marks := keyword(field, MARK)) else items


def parts_of(field: Json) -> dict[str, Json]:
    """Return the schemas of an object's properties."""
    found = keyword(field, "properties")
    return {name: part for parts in found for name, part in parts.items() if isinstance(part, dict)}


def listed_values(field: Json) -> list[Any]:
    """Return the values that the field's schema lists, as an enum or as constants."""
    return [*keyword(field, "enum"), *keyword(field, "const")]


def choices(field: Json) -> list[Any]:
    """Return the values of a yes-or-no or enum field. Other fields, steps and speakers have none."""
    if keyword(field, MARK):
        return []
    types = keyword(field, "type")
    values = listed_values(field) or ([True, False] if "boolean" in types else [])
    return [*values, None] if values and "null" in types and None not in values else values


def scale(field: Json) -> tuple[float, float] | None:
    """Return the least and the most of a rating, which is a number with both bounds, or else None."""
    values = listed_values(field)
    if not values and {"integer", "number"} & {*keyword(field, "type")}:
        least = keyword(field, "minimum") or keyword(field, "exclusiveMinimum")
        most = keyword(field, "maximum") or keyword(field, "exclusiveMaximum")
        values = [*least, *most] if least and most else []
    numbers = [value for value in values if value is not None]
    if keyword(field, MARK) or not all(map(is_number, numbers)) or len(set(numbers)) < 2:
        return None
    return min(numbers), max(numbers)


def takes_any_number(field: Json) -> bool:
    """Return whether the field takes numbers that it does not list, as a step or "none" does."""
    open_branches = (branch for branch in _branches(field) if not listed_values(branch))
    return any({"integer", "number"} & {*keyword(branch, "type")} for branch in open_branches)


def is_number(value: Any) -> bool:
    """Return whether the value is a number, which true and false are not."""
    return type(value) in (int, float)


def is_explanation(field: Json) -> bool:
    """Return whether the field is free text, of which two right answers are never equal."""
    if listed_values(field) or keyword(field, MARK) or keyword(field, "pattern") or keyword(field, "format"):
        return False
    if any(length <= _SHORT for length in keyword(field, "maxLength")):
        return False
    if is_list(field):
        return is_explanation(items_of(field))
    if parts := parts_of(field):
        return all(map(is_explanation, parts.values()))
    return {*keyword(field, "type")} - {"null"} == {"string"}


def conclusions(fields: Mapping[str, Json]) -> list[str]:
    """Return the names of the fields that are not explanations, or of all if there are no others."""
    return [name for name, field in fields.items() if not is_explanation(field)] or list(fields)


def scored_among(fields: Mapping[str, Json]) -> list[str]:
    """Return which of these labelled fields are scored. A list of words is, since labels make it tags."""
    tags = {name for name, field in fields.items() if is_list(field)}
    return [name for name in fields if name in tags or not is_explanation(fields[name])] or list(fields)
