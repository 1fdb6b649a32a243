"""A user's labels for their own traces."""

import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from autojudge.errors import InputError
from autojudge.plumbing.files import parse_json, read_json_lines
from autojudge.plumbing.text import one_line, to_json
from autojudge.schemas.json_schema import MARK, Json
from autojudge.schemas.output import OutputSchema
from autojudge_benchmarks.reading.spreadsheets import column_key, csv_rows
from autojudge_benchmarks.scorers.fields import conclusions, items_of, keyword
from autojudge_benchmarks.scorers.verdicts import step_id, text_key

_YES = ("true", "yes", "y", "1", "1.0")
_NO = ("false", "no", "n", "0", "0.0")
# Not 1.000, which is a thousand in half of Europe.
_WHOLE = re.compile(r"([+-]?[0-9]{1,18})(?:[.,]00?)?")
_DECIMAL = re.compile(r"[+-]?(?:[0-9]*\.[0-9]+|[0-9]+(?:,(?![0-9]{3}$)[0-9]+)?)(?:[eE][+-]?[0-9]{1,2})?")


def read_labels(path: Path, schema: OutputSchema) -> dict[str, dict[str, Any]]:
    """Each trace's labelled fields, from CSV or JSON Lines. Blank cells and other columns are left out."""
    scored = conclusions(schema.fields)
    is_json = path.suffix.lower() in (".jsonl", ".ndjson", ".json")
    labels: dict[str, dict[str, Any]] = {}
    for line, row in _json_rows(path, schema) if is_json else csv_rows(path, ["trace_id"]):
        label = {}
        for name, field in schema.fields.items():
            value = row.get(column_key(name), "")
            blank = isinstance(value, str) and not value.strip()
            if blank or (value is None and "null" not in keyword(field, "type")):
                continue
            try:
                label[name] = _convert(value, field) if name in scored else value
            except ValueError as error:
                raise InputError(f"{path}, line {line}: {name}: {error}") from None
        if not label.keys() & scored:
            continue
        trace_id = row.get("trace_id")
        if type(trace_id) not in (str, int) or not (trace_id := str(trace_id).strip()):
            raise InputError(f"{path}, line {line}: a label needs a trace_id, as text or a whole number")
        if labels.setdefault(trace_id, label) != label:
            raise InputError(f"{path}, line {line}: trace {trace_id!r} already has another label")
    if not labels:
        raise InputError(f"{path}: no labels; beside trace_id, give one or more of {', '.join(scored)}")
    return labels


def _json_rows(path: Path, schema: OutputSchema) -> Iterator[tuple[int, Mapping[str, Any]]]:
    for line, row in read_json_lines(path):
        if not isinstance(row, dict):
            raise InputError(f'{path}, line {line}: each line must be an object with a "trace_id"')
        for wrapper in ("label", "verdict"):
            if wrapper not in schema.fields and isinstance(row.get(wrapper), dict):
                row = row[wrapper] | row
        yield line, {column_key(name): value for name, value in row.items()}


def _convert(value: Any, field: Json) -> Any:
    """The value as the schema types it. Raises a ValueError that says what was expected."""
    types, options = keyword(field, "type"), keyword(field, "enum")
    text = value.strip() if isinstance(value, str) else to_json(value)
    whole = _WHOLE.fullmatch(text)
    for option in options:
        spelt = option if isinstance(option, str) else to_json(option)
        if text_key(spelt) == text_key(text) or (whole and spelt == whole[1]):
            return option
    if "null" in types and text.casefold() in ("null", "none"):
        return None
    if options:
        raise _expected(f"one of {', '.join(map(str, options))}", text)
    if "array" in types:
        is_json = text.startswith("[")
        items = parse_json(text, "the list") if is_json else re.split(r"[;,|\n]", text)
        return [_convert(item, items_of(field)) for item in items if str(item).strip()]
    if "object" in types:
        if not text.startswith("{"):
            raise _expected("a JSON object", text)
        return parse_json(text, "the object")
    if "boolean" in types and text.casefold() in _YES + _NO:
        return text.casefold() in _YES
    if whole and {"integer", "number"} & {*types}:
        return int(whole[1])
    if "number" in types and (isinstance(value, float) or _DECIMAL.fullmatch(text)):
        return float(text.replace(",", "."))
    if whole and "step" in keyword(field, MARK) and "string" not in types:
        return step_id(whole[1])
    if "string" in types or not types:
        return text
    kinds = {"boolean": "true or false", "integer": "a whole number", "number": "a number such as 1234.5"}
    raise _expected(" or ".join(kinds.get(kind, kind) for kind in types), text)


def _expected(what: str, text: str) -> ValueError:
    return ValueError(f"expected {what}, not {one_line(text, 60)!r}")
