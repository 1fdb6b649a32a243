"""What a schema asks for, and so what a judge's candidates should be."""

import re
from collections import Counter
from collections.abc import Iterable
from typing import Any, Literal

from autojudge.evidence import TASK
from autojudge.records import Evidence, Finding
from autojudge.schemas.json_schema import MARK, Json, transform
from autojudge.schemas.output import OutputSchema

RUNNERS_UP = 2
_CATEGORY_NAME = re.compile("categor|type|kind|class|mode|error|fail|fault", re.IGNORECASE)


def step_fields(schema: OutputSchema) -> list[str]:
    """Return the top-level fields that name one step."""
    return [name for name in schema.marked("step") if not _is_list(schema.fields[name])]


def asks_for(schema: OutputSchema) -> Literal["one", "list", "other"]:
    """Say whether a verdict blames one step or speaker, lists things, or does neither."""
    if any(not _is_list(schema.fields[name]) for kind in ("step", "speaker") for name in schema.marked(kind)):
        return "one"
    return "list" if any(map(_is_list, schema.fields.values())) else "other"


def categories(schema: OutputSchema) -> list[str]:
    """Return the kinds of error that a verdict can name, or none if it names no kinds.

    They are the longest list of choices that stands beside a step or speaker, or is named like a category.
    """
    found: list[list[str]] = []

    def look(node: Json) -> Json:
        fields = {name: f for name, f in node.get("properties", {}).items() if isinstance(f, dict)}
        blames = any(MARK in field for field in fields.values())
        found.extend(
            _choices(field)
            for name, field in fields.items()
            if MARK not in field and (blames or _is_list(field) or _CATEGORY_NAME.search(name))
        )
        return node

    transform(schema.json_schema, look)
    return max(found, key=len, default=[])


def named_step(schema: OutputSchema, verdict: Json) -> str | None:
    """Return the id, as text, of the one step that a verdict names, if it names just one."""
    fields = step_fields(schema)
    return str(verdict[fields[0]]) if len(fields) == 1 and verdict.get(fields[0]) is not None else None


def runners_up(step: str | None, candidates: Iterable[Evidence]) -> list[Evidence]:
    """Return the first candidate for each of the first few steps other than the one that was named."""
    others: dict[str, Evidence] = {}
    for candidate in candidates if step is not None else ():
        if str(candidate.step) not in (step, TASK):
            others.setdefault(str(candidate.step), candidate)
    return list(others.values())[:RUNNERS_UP]


def most_cited_first(findings: Iterable[Finding]) -> list[Evidence]:
    """Return all the judges' candidates, beginning with those for the step that is cited most."""
    cited = [candidate for finding in findings for candidate in finding.evidence]
    votes = Counter(str(candidate.step) for candidate in cited)
    return sorted(cited, key=lambda candidate: (-votes[str(candidate.step)], not candidate.verified))


def _is_list(field: Json) -> bool:
    branches = [field, *field.get("anyOf", ()), *field.get("oneOf", ())]
    return any(isinstance(branch, dict) and "array" in branch.get("type", ()) for branch in branches)


def _choices(field: Any) -> list[str]:
    if not isinstance(field, dict):
        return []
    own = [choice for choice in field.get("enum", [field.get("const")]) if isinstance(choice, str)]
    parts = [field.get("items"), *field.get("anyOf", ()), *field.get("oneOf", ())]
    return list(dict.fromkeys([*own, *(choice for part in parts for choice in _choices(part))]))
