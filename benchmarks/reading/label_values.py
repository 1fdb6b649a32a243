"""Turn a label, as a person or a program wrote it, into the value that its field takes."""

import math
import re
from typing import Any

from autojudge.errors import InputError
from autojudge.plumbing.files import parse_json
from autojudge.plumbing.text import one_line
from autojudge.schemas.json_schema import MARK, Json
from autojudge_benchmarks.scorers.field_types import (
    is_list,
    items_of,
    keyword,
    listed_values,
    parts_of,
    scale,
    takes_any_number,
)
from autojudge_benchmarks.scorers.verdicts import text_key, value_name

_YES = ("true", "yes", "y", "1", "1.0")
_NO = ("false", "no", "n", "0", "0.0")
# These are how pandas, R, Excel and databases write a missing value.
_MISSING = ("", "nan", "na", "n/a", "<na>", "#n/a", "null", "\\n")
# Not 1.000, which is a thousand in half of Europe.
_WHOLE = re.compile(r"([+-]?[0-9]{1,18})(?:[.,]00?)?")
_DECIMAL = re.compile(r"[+-]?(?:[0-9]*\.[0-9]+|[0-9]+(?:,(?![0-9]{3}$)[0-9]+)?)(?:[eE][+-]?[0-9]{1,2})?")


def is_missing(value: Any, field: Json) -> bool:
    """Return whether the cell gives no label. A word such as "NA" does if the field lists it as a value."""
    nullable = "null" in keyword(field, "type") or None in listed_values(field)
    if not isinstance(value, str):
        return (value is None and not nullable) or (isinstance(value, float) and math.isnan(value))
    meant = {
        text_key(value_name(option)) for option in [*listed_values(field), *listed_values(items_of(field))]
    }
    text = text_key(value)
    return not text or (text in _MISSING and text not in meant and not (nullable and text == "null"))


def convert(value: Any, field: Json) -> Any:
    """Return the value as the schema types it, or raise a ValueError that says what was expected."""
    types, options = keyword(field, "type"), listed_values(field)
    text = value_name(value).strip()
    whole = _WHOLE.fullmatch(text)
    for option in options:
        if text_key(spelt := value_name(option)) == text_key(text) or (whole and spelt == whole[1]):
            return option
    if "null" in types and text.casefold() in ("null", "none"):
        return None
    if is_list(field):
        items = _json(text) if text.startswith("[") else re.split(r"[;,|\n]", text)
        return [convert(item, items_of(field)) for item in items if str(item).strip()]
    if "object" in types:
        if not text.startswith("{"):
            raise _expected("a JSON object", text)
        return _object(_json(text), parts_of(field))
    if "boolean" in types and text.casefold() in _YES + _NO:
        return text.casefold() in _YES
    if options and not (takes_any_number(field) and _DECIMAL.fullmatch(text)):
        raise _expected(f"one of {', '.join(map(value_name, options))}", text)
    if whole and {"integer", "number"} & {*types}:
        return _in_range(int(whole[1]), field)
    if "number" in types and _DECIMAL.fullmatch(text):
        return _in_range(float(text.replace(",", ".")), field)
    if "integer" in types and "e" in text.lower() and _DECIMAL.fullmatch(text) and float(text).is_integer():
        return _in_range(int(float(text)), field)
    if whole and "step" in keyword(field, MARK) and "string" not in types:
        return int(whole[1])
    if not options and ("string" in types or not types):
        return text
    kinds = {"boolean": "true or false", "integer": "a whole number", "number": "a number such as 1234.5"}
    raise _expected(" or ".join(kinds.get(kind, kind) for kind in types), text)


def _json(text: str) -> Any:
    try:
        return parse_json(text, "the cell")
    except InputError:
        raise _expected('JSON, such as ["a", "b"] or {"a": 1}', text) from None


def _object(given: dict[str, Any], parts: dict[str, Json]) -> dict[str, Any]:
    """Convert the parts that the schema knows, and leave out the rest, which no verdict could match."""
    if not parts:
        return given
    if not given.keys() & parts.keys():
        raise _expected(f"an object with {' or '.join(parts)}", value_name(given))
    known = {
        name: value for name, value in given.items() if name in parts and not is_missing(value, parts[name])
    }
    return {name: convert(value, parts[name]) for name, value in known.items()}


def _in_range(number: float, field: Json) -> float:
    if (ends := scale(field)) and not ends[0] <= number <= ends[1]:
        raise _expected(f"a number from {ends[0]} to {ends[1]}", str(number))
    return number


def _expected(what: str, text: str) -> ValueError:
    return ValueError(f"expected {what}, not {one_line(text, 60)!r}")
