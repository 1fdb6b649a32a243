"""Find the example answer in a schema that is written as prose.

The examples that people write are not quite JSON. A general repairer turns `"a" | "b"` and `[x, ...]`
into other values, and passes over a missing brace, so the few shorthands are read here instead.
"""

import json
import re
from collections import Counter
from dataclasses import dataclass
from typing import Any

from autojudge.errors import InputError
from autojudge.schemas.json_schema import Json
from autojudge.schemas.limits import check_nesting

_STRING = r'"(?:[^"\\]|\\[\s\S])*+"?'
_CHOICE = rf"{_STRING}|null\b|None\b"
_TOKEN = re.compile(
    rf"{_STRING}(?:\s*+(?:\||/(?!/)|or\b)\s*+(?:{_CHOICE}))*|//.*|[][{{}}:,]"
    r'|[^][{}:,"\s](?:(?!\s//)[^][{},"\n])*'
)
_LITERAL = re.compile(r"[][{}:,]|true|false|null|-?\d+(\.\d+)?([eE][-+]?\d+)?")
_PYTHON = {"True": "true", "False": "false", "None": "null"}
# The words that lead up to an object tell the judge to answer with it.
_ASKS = re.compile(
    r"(?:(?:^|[.!?:,\n])[\s#*>-]*+|\b(?:please|then|you (?:must|should|will)) )"
    r"(?:answer|reply|respond|return|output|report)\b"
    r"|\byour (?:final )?(?:answer|reply|response|verdict|output)\b",
    re.IGNORECASE,
)
_GIVEN = re.compile(
    r"\b(?:input|given|receive|see|shown|trace|transcript|tool|log|record|row|agent|user)s?\b", re.IGNORECASE
)
_NOT_ASKED = re.compile(r"\b(?:inputs?|given|receive|not|never)\b", re.IGNORECASE)


@dataclass(frozen=True)
class Written:
    """An object as it stands in the prose: where it starts and ends, and its tokens as JSON."""

    start: int
    end: int
    tokens: list[tuple[int, str]]  # each with its position in the prose


def line_at(text: str, position: int) -> int:
    """Return the number of the line that holds a position."""
    return text.count("\n", 0, position) + 1


def find_objects(prose: str) -> list[Written]:
    """Return the outermost objects in the text, without judging whether they are well formed."""
    found: list[Written] = []
    for opening in re.finditer(r'\{(?:\s|//.*+)*+"', prose):
        if not found or opening.start() >= found[-1].end:
            found.append(_read_object(prose, opening.start()))
    return found


def check_braces(prose: str, objects: list[Written]) -> None:
    """Refuse a closing brace outside every object, which means that one of them ended too soon."""
    depth = 0
    starts, ends = [0, *(o.end for o in objects)], [*(o.start for o in objects), len(prose)]
    for start, end in zip(starts, ends, strict=True):
        for brace in re.compile("[{}]").finditer(prose, start, end):
            if (depth := depth + (1 if brace[0] == "{" else -1)) < 0:
                raise InputError(
                    f"line {line_at(prose, brace.start())}: this closing brace has no opening one"
                )


def find_example(prose: str, objects: list[Written]) -> Json:
    """Return the object that shows the answer, or raise InputError if that is in doubt."""
    if not objects:
        raise InputError(
            'the schema holds no JSON object; give a JSON Schema or an example like {"a": "..."}, '
            "with straight double quotes"
        )
    values = [_parse(prose, written) for written in objects]
    check_braces(prose, objects)
    starts = [0, *(written.end for written in objects)]
    leads = [prose[at : written.start][-300:] for at, written in zip(starts, objects, strict=False)]
    asked = [value for value, lead in zip(values, leads, strict=True) if _asks(lead)]
    keys = max(asked or values, key=len).keys()
    # Any other object must be a shorter form of the answer, or be introduced as something that is given.
    if not all(
        value.keys() == keys
        or (asked and value.keys() < keys)
        or (asked and value not in asked and _GIVEN.search(lead))
        for value, lead in zip(values, leads, strict=True)
    ):
        lines = ", ".join(dict.fromkeys(str(line_at(prose, written.start)) for written in objects[:10]))
        raise InputError(
            f"the schema shows objects with different fields (line {lines}); "
            'keep only the answer\'s, or put "Answer like this:" before it alone'
        )
    alike = [(v, o) for v, o in zip(values, objects, strict=True) if v.keys() == keys]
    example, written = max(alike, key=lambda pair: sum(len(token) for _, token in pair[1].tokens))
    if prose[: written.start].rstrip().endswith("["):
        raise InputError(
            f"line {line_at(prose, written.start)}: the example is a list, but a verdict is an object; "
            'put the list in a field, as in {"errors": [...]}'
        )
    return example


def _asks(lead: str) -> bool:
    cues = list(_ASKS.finditer(lead))
    return bool(cues) and not _NOT_ASKED.search(lead, cues[-1].end())


def _read_object(prose: str, start: int) -> Written:
    """Read the object at `start`, turning the shorthand of examples into JSON: 0-5, "a" | "b", [x, ...]."""
    tokens: list[tuple[int, str]] = []
    depth = 0
    for match in _TOKEN.finditer(prose, start):
        token = match[0].strip()
        if token.startswith("//") or token in ("...", "…"):
            continue
        if token in ("}", "]") and tokens[-1][1] == ",":
            tokens.pop()
        if token.startswith('"'):
            choices = (c[1:-1] if c[0] == '"' else "null" for c in re.findall(_CHOICE, token))
            token = f'"{" | ".join(choices)}"'
        elif not _LITERAL.fullmatch(token := _PYTHON.get(token, token)):
            token = json.dumps(token)
        tokens.append((match.start(), token))
        depth += (token in ("{", "[")) - (token in ("}", "]"))
        check_nesting(depth)
        if not depth:
            return Written(start, match.end(), tokens)
    return Written(start, len(prose), tokens)


def _parse(prose: str, written: Written) -> Json:
    def unique(pairs: list[tuple[str, Any]]) -> Json:
        for key, count in Counter(key for key, _ in pairs).items():
            if count > 1:
                raise InputError(f"line {line_at(prose, written.start)}: the example gives {key!r} twice")
        return dict(pairs)

    try:
        text = "".join(token for _, token in written.tokens)
        example: Json = json.loads(text, strict=False, object_pairs_hook=unique)
    except InputError:
        raise
    except ValueError as error:
        left, position = getattr(error, "pos", 0), written.start
        for position, token in written.tokens:  # noqa: B007
            if (left := left - len(token)) < 0:
                break
        cause = getattr(error, "msg", "a number is too long")
        raise InputError(
            f"line {line_at(prose, position)}: the example object in the schema is not valid JSON: {cause}"
        ) from None
    return example
