"""Schemas written as prose around an example object, whose values describe its keys."""

import json
import re
from typing import Any

from autojudge.errors import InputError
from autojudge.plumbing.text import encodable
from autojudge.schemas.json_schema import MARK, Json, record

_MARKS = {"step": "step", "agent": "speaker"}
_STRING = r'"(?:[^"\\]|\\.)*"'
_TOKEN = re.compile(
    rf'{_STRING}(?:\s*(?:\||/(?!/)|or\b)\s*{_STRING})*|//.*|[][{{}}:,]|[^][{{}}:,"\s][^][{{}},"\n]*'
)
_DESCRIBED_TYPES = {
    r"-?[\d.]+ *(-|to|\.\.) *[\d.]+|<?(float|number)>?": "number",
    r"<?int(eger)?>?": "integer",
    r"<?bool(ean)?>?|true *(/|\||or) *false": "boolean",
}


def find_object(prose: str) -> Json:
    """The longest object in the text."""
    # Prompts written as format strings double their braces.
    if re.search(r'\{\{\s*"', prose):
        prose = prose.replace("{{", "{").replace("}}", "}")
    found: list[tuple[int, Json]] = []
    end = 0
    for opening in re.finditer(r'\{\s*"', prose):
        if opening.start() >= end:
            text, end = _as_json(prose, opening.start())
            try:
                found.append((len(text), json.loads(text, strict=False)))
            except (ValueError, RecursionError) as error:
                cause = getattr(error, "msg", "nested too deeply")
                raise InputError(f"the example object in the schema is not valid JSON: {cause}") from None
    if not found:
        raise InputError(
            'the schema holds no JSON object; give a JSON Schema or an example like {"a": "..."}'
        )
    return max(found, key=lambda item: item[0])[1]


def _as_json(prose: str, start: int) -> tuple[str, int]:
    """The object at `start` and its end, less the shorthand of examples: 0-5, "a" | "b", [x, ...]."""
    tokens: list[str] = []
    depth = 0
    for match in _TOKEN.finditer(prose, start):
        token = match.group().strip()
        if token.startswith("//") or token in ("...", "…"):
            continue
        if token in ("}", "]") and tokens[-1] == ",":
            tokens.pop()
        if token.startswith('"'):
            token = '"' + " | ".join(choice[1:-1] for choice in re.findall(_STRING, token)) + '"'
        elif not re.fullmatch(r"[][{}:,]|true|false|null|-?\d+(\.\d+)?([eE][-+]?\d+)?", token):
            token = json.dumps(token)
        tokens.append(token)
        depth += (token in ("{", "[")) - (token in ("}", "]"))
        if not depth:
            return "".join(tokens), match.end()
    return "".join(tokens), len(prose)


def schema_of_example(example: Any, key: str = "") -> Json:
    if isinstance(example, dict) and example:
        return record(**{name: schema_of_example(value, name) for name, value in example.items()})
    if isinstance(example, list):
        return {"type": "array", "items": schema_of_example(example[0] if example else "", key)}
    described = {"description": encodable(example)} if isinstance(example, str) and example else {}
    if key in _MARKS:
        return described | {MARK: _MARKS[key]}
    if isinstance(example, str):
        kinds = (kind for pattern, kind in _DESCRIBED_TYPES.items() if re.fullmatch(pattern, example, re.I))
        return described | {"type": next(kinds, "string")}
    by_type = {bool: "boolean", int: "number", float: "number", dict: "object"}
    return {"type": by_type.get(type(example), ["string", "null"])}
