"""Bounding an answer's schema, for small models that would otherwise write until the token limit."""

import zlib
from functools import partial
from typing import Any

from autojudge.schemas.json_schema import Json, transform

# (characters a string, items a list), tried in turn until the longest answer fits the token limit.
_BOUNDS = ((1200, 8), (600, 4), (240, 3), (120, 2), (60, 2), (30, 1))
_SHORT_FIELDS = {"name": 24, "quote": 60}
_TOKENS_A_CHARACTER = 2


def repeats_itself(text: str) -> bool:
    """Say whether a text ends in a loop, which no higher token limit would bring to an end."""
    end = text[-1500:].encode()
    return len(zlib.compress(end)) < 0.3 * len(end)


def bounded(schema: Json, max_tokens: int) -> Json:
    """Return the schema with every string, list and number bounded, so that any answer fits the limit."""
    for characters, items in _BOUNDS:
        result: Json = transform(schema, partial(_bound, characters=characters, items=items))
        if _longest(result) * _TOKENS_A_CHARACTER <= max_tokens:
            break
    return result


def _bound(node: Json, characters: int, items: int) -> Json:
    if not {"type", "enum", "const", "anyOf", "oneOf", "allOf", "properties"} & node.keys():
        node = node | {"type": "string"}
    kinds = node.get("type", "object" if "properties" in node else ())
    limits: Json = {}
    if "string" in kinds and not {"enum", "const", "format"} & node.keys():
        limits["maxLength"] = max(
            min(characters, node.get("maxLength", characters)), node.get("minLength", 0)
        )
    if "array" in kinds:
        limits["items"] = node.get("items", {})
        limits["maxItems"] = node.get("maxItems", max(items, node.get("minItems", 0)))
    if "integer" in kinds or "number" in kinds:
        limits |= {"minimum": node.get("minimum", -(10**9)), "maximum": node.get("maximum", 10**9)}
        limits["multipleOf"] = node.get("multipleOf", 1 if "integer" in kinds else 0.01)
    if "object" in kinds:
        limits["additionalProperties"] = False
        limits["properties"] = {
            name: {"maxLength": _SHORT_FIELDS[name]} | field if name in _SHORT_FIELDS else field
            for name, field in node.get("properties", {}).items()
        }
    return {key: value for key, value in node.items() if key != "uniqueItems"} | limits


def _longest(node: Any) -> int:
    """Return the most characters that the model is free to choose. Keys and punctuation take few tokens."""
    if not isinstance(node, dict):
        return 0
    fields = sum(4 + _longest(field) for field in node.get("properties", {}).values())
    branches = max(map(_longest, node.get("anyOf", [])), default=0)
    return int(
        fields + branches + node.get("maxLength", 0) + node.get("maxItems", 0) * _longest(node.get("items"))
    )
