"""Building and walking JSON Schemas."""

import json
from collections.abc import Callable
from typing import Any

Json = dict[str, Any]

MARK = "x-autojudge"  # on a field that names a "step" or a "speaker"


def text(description: str) -> Json:
    return {"type": "string", "description": description}


def record(**properties: Json) -> Json:
    """The schema of an object with just these fields, all required."""
    return {
        "type": "object",
        "properties": properties,
        "required": list(properties),
        "additionalProperties": False,
    }


def transform(schema: Any, change: Callable[[Json], Json]) -> Any:
    """A copy of `schema` with `change` applied to every subschema, the outer ones first."""
    if not isinstance(schema, dict):
        return schema
    node = dict(change(schema))
    for key, value in node.items():
        if key in ("properties", "patternProperties", "dependentSchemas"):
            node[key] = {name: transform(child, change) for name, child in value.items()}
        elif key in ("anyOf", "oneOf", "allOf", "prefixItems"):
            node[key] = [transform(child, change) for child in value]
        elif key in ("items", "additionalProperties", "contains", "not", "if", "then", "else"):
            node[key] = transform(value, change)
    return node


def restore_enums(value: Any, schema: Any) -> Any:
    """Turn "1" back into 1 where the schema lists 1: OpenRouter sends Gemini every enum as text."""
    if not isinstance(schema, dict):
        return value
    if isinstance(value, dict):
        value = {k: restore_enums(v, schema.get("properties", {}).get(k)) for k, v in value.items()}
    elif isinstance(value, list):
        value = [restore_enums(item, schema.get("items")) for item in value]
    elif isinstance(value, str):
        options = [schema["const"]] if "const" in schema else schema.get("enum", [])
        if value not in options:
            value = next((option for option in options if value in (str(option), json.dumps(option))), value)
    for branch in (*schema.get("anyOf", ()), *schema.get("oneOf", ()), *schema.get("allOf", ())):
        value = restore_enums(value, branch)
    return value
