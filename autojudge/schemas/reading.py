"""Tell a JSON Schema from an example answer, and read it strictly."""

import json
import re
from collections.abc import Mapping
from typing import Any

from autojudge.errors import InputError
from autojudge.plumbing.text import encodable
from autojudge.schemas.example import schema_of_example
from autojudge.schemas.json_schema import Json
from autojudge.schemas.keywords import RULES, BadKeyword
from autojudge.schemas.limits import MAX_CHARACTERS, check_nesting
from autojudge.schemas.normalize import normalize
from autojudge.schemas.prose import check_braces, find_example, find_objects, line_at

NOT_A_SCHEMA = "a schema is a JSON Schema, a pydantic model, or prose around an example object"

_TYPES = ("object", "array", "string", "integer", "number", "boolean")
# One of these survives any single slip, and an example answer has none of them.
_SIGNS = re.compile(
    r'"(?:\$schema|\$ref|\$defs|x-autojudge|additionalProperties)"\s*:'
    r'|"(?:allOf|anyOf|oneOf|enum)"\s*:\s*\['
    r'|"(?:json_schema|input_schema|response_format)"\s*:\s*\{'
    r'|"strict"\s*:\s*\w+\s*,\s*"schema"\s*:'
    r'|"properties"\s*:\s*\{(?!\s*"[^"]*"\s*:\s*["\d])'
    r'|"type"\s*:\s*"(?:object|json_schema|json_object)"'
    rf'|:\s*\{{\s*"type"\s*:\s*"(?:{"|".join(_TYPES)})"'
)
# Providers' requests and tool definitions hold the schema under these keys.
_WRAPPERS = (
    *("response_format", "json_schema", "schema", "text", "format", "output_format", "output_config"),
    *("function", "parameters", "input_schema", "inputSchema", "response_schema", "responseSchema"),
)
_KEY_OR_BRACKET = re.compile(r'"(?:[^"\\]|\\.)*+"?(\s*+:)?|[][{}]')

Lines = dict[tuple[int, str], int]  # the line of each key, by the identity of its object


def read_mapping(source: Mapping[str, Any]) -> Json:
    """Return the normalized schema that a JSON Schema or an example answer stands for."""
    pieces, size = [], 0
    try:
        for piece in json.JSONEncoder(ensure_ascii=False).iterencode(dict(source)):
            pieces.append(piece)
            _check_size(size := size + len(piece))
    except (TypeError, ValueError, RecursionError) as error:
        raise InputError(f"the schema cannot be written as JSON: {error}") from None
    text = "".join(pieces)
    return _read_value(_parse(text)[0], text, {})


def read_json(text: str) -> tuple[Json, str]:
    """Return the schema in the text of a JSON file, and its prose if the file holds just a string."""
    _check_size(len(text))
    value, lines = _parse(text)
    return read_prose_or_json(value) if isinstance(value, str) else (_read_value(value, text, lines), "")


def read_prose_or_json(source: str) -> tuple[Json, str]:
    """Return the schema in a text, and the text itself if it is prose around an example."""
    _check_size(len(source))
    text = source.removeprefix("\ufeff")
    # Prompts written as format strings double their braces.
    if re.search(r'\{\{\s*"', text) and not re.search(r'(?<!\{)\{\s*"', text):
        text = text.replace("{{", "{").replace("}}", "}")
    objects = find_objects(text)
    schemas = [written for written in objects if _SIGNS.search(text, written.start, written.end)]
    if not schemas and not (_SIGNS.search(text) and text.lstrip().startswith(("{", '"'))):
        example = find_example(text, objects)
        if _is_json_schema(example):
            return normalize(example), ""
        return normalize(schema_of_example(example)), encodable(source.strip())

    start, end = (schemas[0].start, schemas[0].end) if len(schemas) == 1 else (0, len(text))
    if re.search(r'(\{|"\s*:|^\[)\s*$', text[:start].strip()[-100:]) or re.match(
        r'\s*(?:[]}]|,?\s*"[^"]*"\s*:)', text[end:]
    ):
        start, end = 0, len(text)  # What stands around it is JSON too, so a brace is amiss.
    value, lines = _parse("\n" * text.count("\n", 0, start) + text[start:end])
    check_braces(text, objects)
    return _read_value(value, text, lines), ""


def _read_value(value: Any, text: str, lines: Lines) -> Json:
    if not isinstance(value, dict):
        raise InputError(NOT_A_SCHEMA)
    if not _SIGNS.search(text) and not _is_json_schema(value):
        return normalize(schema_of_example(value))
    try:
        return normalize(_unwrapped(value))
    except BadKeyword as error:
        line = lines.get((id(error.node), error.key))
        raise InputError(f"line {line}: {error}" if line else str(error)) from None


def _is_json_schema(value: Json) -> bool:
    keywords = {"title", "description", "items", "enum", "required", "type", "additionalProperties"}
    return "properties" in value or (value.get("type") in _TYPES and value.keys() <= keywords)


def _unwrapped(value: Json) -> Json:
    inner = [key for key, item in value.items() if isinstance(item, dict) and key != "cache_control"]
    is_wrapper = len(inner) == 1 and inner[0] in _WRAPPERS and not (RULES - {"type"}) & value.keys()
    return _unwrapped(value[inner[0]]) if is_wrapper else value


def _parse(text: str) -> tuple[Any, Lines]:
    """Parse strict JSON, in which no object gives a key twice."""
    closing_order = iter(_key_lines(text))
    lines: Lines = {}

    def build(pairs: list[tuple[str, Any]]) -> Json:
        node: Json = {}
        for (key, value), line in zip(pairs, next(closing_order), strict=True):
            if key in node:
                raise InputError(f"line {line}: the key {key!r} is given twice")
            node[key], lines[id(node), key] = value, line
        return node

    try:
        return json.loads(text, object_pairs_hook=build), lines
    except json.JSONDecodeError as error:
        line = line_at(text, min(error.pos, len(text.rstrip())))
        hint = "; check the braces" * (error.msg == "Extra data" or error.pos >= len(text.rstrip()))
        raise InputError(f"line {line}: not valid JSON: {error.msg}{hint}") from None
    except InputError:
        raise
    except ValueError as error:
        raise InputError(f"not valid JSON: {error}") from None


def _key_lines(text: str) -> list[list[int]]:
    """Return the lines of each object's keys, in the order in which the parser finishes the objects."""
    finished: list[list[int]] = []
    unfinished: list[list[int]] = []
    line, counted = 1, 0
    for token in _KEY_OR_BRACKET.finditer(text):
        line, counted = line + text.count("\n", counted, token.start()), token.start()
        if token[0] in ("{", "["):
            unfinished.append([])
            check_nesting(len(unfinished))
        elif unfinished and token[1]:
            unfinished[-1].append(line)
        elif unfinished and token[0] in ("}", "]"):
            keys = unfinished.pop()
            finished += [keys] if token[0] == "}" else []
    return finished


def _check_size(characters: int) -> None:
    if characters > MAX_CHARACTERS:
        raise InputError(f"the schema is longer than the limit of {MAX_CHARACTERS:,} characters")
