"""A JSON Schema in the subset of OpenAPI that Gemini takes as `responseSchema`."""

import json

from autojudge.gateway.servers.concessions import KEYWORDS, Concessions
from autojudge.schemas.json_schema import Json, as_object, transform, types_of

_BOUNDS = ("minimum", "maximum", "minItems", "maxItems")
_KEPT = ("description", "required", *_BOUNDS)
_IN_WORDS = Concessions().without_keywords(set(KEYWORDS) - {*_BOUNDS, "additionalProperties"})


def response_schema(schema: Json) -> Json:
    """Return the schema in Gemini's form. Rules that it cannot state go into the descriptions."""
    return _converted(_IN_WORDS.schema(transform(schema, _one_type_a_branch)))


def _one_type_a_branch(node: Json) -> Json:
    if len(types := types_of(node)) < 2 or "enum" in node:
        return node
    return {"anyOf": [node | {"type": kind} for kind in types]}


def _converted(schema: Json | bool) -> Json:
    node = as_object(schema)
    result = {key: node[key] for key in _KEPT if key in node}
    if "enum" in node:
        # It takes choices only as text, which `restore_enums` turns back.
        choices = [c if isinstance(c, str) else json.dumps(c) for c in node["enum"] if c is not None]
        result = {key: value for key, value in result.items() if key not in _BOUNDS}
        nullable = {"nullable": True} if None in node["enum"] else {}
        return result | {"type": "STRING", "enum": choices} | nullable if choices else {"type": "NULL"}
    if "type" not in node and "anyOf" in node:
        branches = [_converted(branch) for branch in node["anyOf"]]
        others = [branch for branch in branches if branch.get("type") != "NULL"] or branches
        nullable = {"nullable": True} if others != branches else {}
        return result | (others[0] if len(others) == 1 else {"anyOf": others}) | nullable
    if types := types_of(node):
        result["type"] = types[0].upper()
    if node.get("type") == "array":
        result["items"] = _converted(node.get("items", {}))
    if node.get("type") == "object" and (fields := node.get("properties")):
        # Without an order, it may give the verdict before the findings that lead to it.
        result["properties"] = {name: _converted(field) for name, field in fields.items()}
        result["propertyOrdering"] = list(fields)
    return result
