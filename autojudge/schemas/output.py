"""The output schema: read from any of its three forms, bound to a trace, and checked locally."""

import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import pydantic
from jsonschema import Draft202012Validator, SchemaError, ValidationError

from autojudge.errors import InputError
from autojudge.plumbing.files import parse_json, read_text
from autojudge.plumbing.text import encodable, one_line
from autojudge.schemas.json_schema import MARK, Json, transform
from autojudge.schemas.prose import find_object, schema_of_example
from autojudge.trace import Trace

MAX_ENUM = 100  # Providers refuse or stall on longer ones, so those are checked locally only.
MAX_SUBSCHEMAS = 5000

# What JSON Schema cannot state. Given an answer that fits the schema, returns its problems.
Rules = Callable[[Json], list[str]]


@dataclass(frozen=True)
class Shape:
    """What an answer must look like: as told to the model, and as checked here."""

    sent: Json
    checked: Json
    rules: Rules = lambda answer: []

    @classmethod
    def of(cls, schema: Json, rules: Rules = lambda answer: []) -> "Shape":
        return cls(schema, schema, rules)

    @cached_property
    def _validator(self) -> Draft202012Validator:
        return Draft202012Validator(self.checked)

    def problems(self, answer: Any) -> list[str]:
        return [_explain(error) for error in self._validator.iter_errors(answer)] or self.rules(answer)


@dataclass(frozen=True)
class OutputSchema:
    """How a verdict is reported. `prose` is the text around the example, when it was given so."""

    json_schema: Json
    prose: str = ""
    model: type[pydantic.BaseModel] | None = None

    @classmethod
    def of(cls, source: "SchemaSource") -> "OutputSchema":
        """From a JSON Schema (a dict or its text), a pydantic model, or prose around an example object."""
        if isinstance(source, OutputSchema):
            return source
        if isinstance(source, Path):
            return cls.load(source)
        if isinstance(source, type) and issubclass(source, pydantic.BaseModel):
            return cls(_checked(source.model_json_schema()), model=source)
        if isinstance(source, str):
            example = find_object(source)
            if _is_json_schema(example):
                return cls(_checked(example))
            return cls(_checked(schema_of_example(example)), prose=encodable(source.strip()))
        if isinstance(source, Mapping):
            return cls(_checked(dict(source) if _is_json_schema(source) else schema_of_example(dict(source))))
        raise InputError("a schema is a JSON Schema, a pydantic model, or prose around an example object")

    @classmethod
    def load(cls, path: Path) -> "OutputSchema":
        text = read_text(path)
        source = parse_json(text, str(path)) if path.suffix.lower() == ".json" else text
        try:
            return cls.of(source)
        except InputError as error:
            raise InputError(f"{path}: {error}") from None

    def describe(self) -> str:
        """The schema as a prompt shows it."""
        unmarked = transform(self.json_schema, lambda node: {k: v for k, v in node.items() if k != MARK})
        return self.prose or encodable(json.dumps(unmarked, ensure_ascii=False, separators=(",", ":")))

    def marked(self, kind: str) -> list[str]:
        """The top-level fields that name a "step" or a "speaker"."""
        return [name for name, field in self.fields.items() if field.get(MARK) == kind]

    @property
    def fields(self) -> dict[str, Json]:
        return {name: f for name, f in self.json_schema["properties"].items() if isinstance(f, dict)}

    def bind(self, trace: Trace) -> Shape:
        """Restrict the marked fields to this trace's steps and speakers."""
        return Shape(
            sent=transform(self.json_schema, lambda node: _bind(node, trace, exact=False)),
            checked=transform(self.json_schema, lambda node: _bind(node, trace, exact=True)),
            rules=self._model_problems,
        )

    def _model_problems(self, answer: Json) -> list[str]:
        try:
            if self.model:
                self.model.model_validate_json(json.dumps(answer))
        except pydantic.ValidationError as error:
            return [f"{'.'.join(map(str, e['loc'])) or 'answer'}: {e['msg']}" for e in error.errors()]
        return []


SchemaSource = OutputSchema | Mapping[str, Any] | type[pydantic.BaseModel] | str | Path


def _bind(node: Json, trace: Trace, *, exact: bool) -> Json:
    if MARK not in node:
        return node
    rest = {key: value for key, value in node.items() if key != MARK}
    mark = {MARK: node[MARK]}
    if union := next((key for key in ("anyOf", "oneOf") if key in node), None):
        return rest | {union: [b if b.get("type") == "null" else b | mark for b in node[union]]}
    types = node.get("type", [])
    types = [types] if isinstance(types, str) else types
    if "array" in types:
        return rest | {"items": node.get("items", {}) | mark}

    values: list[Any] = list(trace.speakers if node[MARK] == "speaker" else trace.step_ids)
    wants_text = "string" in types and "integer" not in types
    bound: Json
    if not wants_text and all(isinstance(value, int) for value in values):
        bound = {"type": "integer"}
        bound |= {"enum": values} if exact else {"minimum": min(values), "maximum": max(values)}
    else:
        bound = {"type": "string"}
        bound |= {"enum": [str(value) for value in values]} if exact or len(values) <= MAX_ENUM else {}
    notes = {key: rest[key] for key in ("title", "description") if key in rest}
    return notes | ({"anyOf": [bound, {"type": "null"}]} if "null" in types else bound)


def _explain(error: ValidationError) -> str:
    return f"{error.json_path}: {one_line(error.message)}"


def _is_json_schema(value: Mapping[str, Any]) -> bool:
    kinds = ("object", "array", "string", "integer", "number", "boolean")
    keywords = {"title", "description", "items", "enum", "required", "type", "additionalProperties"}
    return bool({"properties", "$schema", "$ref"} & value.keys()) or (
        value.get("type") in kinds and value.keys() <= keywords
    )


def _checked(schema: Json) -> Json:
    """A valid schema with its references written out, since providers differ on following them."""
    try:
        Draft202012Validator.check_schema(schema)
        inlined: Json = transform(schema, _inliner(schema))
    except SchemaError as error:
        raise InputError(f"not a valid JSON Schema: {_explain(error)}") from None  # type: ignore[arg-type]
    except RecursionError:
        raise InputError("the schema refers to itself, which models cannot follow") from None
    if inlined.setdefault("type", "object") != "object" or not inlined.get("properties"):
        raise InputError('the schema must describe an object ("type": "object") with "properties"')
    if missing := set(inlined.get("required", ())) - inlined["properties"].keys():
        raise InputError(f'the schema requires {min(missing)!r}, which is not among its "properties"')
    return inlined


def _inliner(root: Json) -> Callable[[Json], Json]:
    seen = 0

    def inline(node: Json) -> Json:
        nonlocal seen
        if (seen := seen + 1) > MAX_SUBSCHEMAS:
            raise InputError(f"the schema refers to itself, or has over {MAX_SUBSCHEMAS} parts")
        if node.get(MARK, "step") not in ("step", "speaker"):
            raise InputError(f'"{MARK}" must be "step" or "speaker", not {node[MARK]!r}')
        rest = {k: v for k, v in node.items() if k not in ("$ref", "$defs", "definitions", "$schema", "$id")}
        return inline(_resolve(root, node["$ref"]) | rest) if "$ref" in node else rest

    return inline


def _resolve(root: Json, reference: str) -> Json:
    start, *keys = reference.split("/")
    target: Any = root if start == "#" else None
    for key in keys:
        target = target.get(key) if isinstance(target, dict) else None
    if not isinstance(target, dict):
        raise InputError(f"the schema refers to {reference!r}, which is not defined in it")
    return target
