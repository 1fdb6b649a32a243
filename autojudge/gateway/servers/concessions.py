"""The changes that make a request acceptable to a server, and reading from a refusal which one it wants."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any, Self

from autojudge.plumbing.text import to_json
from autojudge.schemas.json_schema import Json, transform

# Each is stored with the calls that it changed, and shown to the user.
NO_TEMPERATURE = "no temperature"
NO_REASONING = "no reasoning setting"
LOW_REASONING = "low reasoning in place of minimal"
NO_REASONING_WITH_TOOLS = "reasoning off beside tools"
MAX_TOKENS = "max_tokens in place of max_completion_tokens"
NO_JSON_SCHEMA = "no json_schema format"
NO_JSON_OBJECT = "no json_object format"
NO_TOOLS = "no tools"
NO_FORCED_TOOL = "no forced tool choice"
SCHEMA_IN_PROMPT = "the schema repeated in the prompt"
CLOSED_OBJECTS = "no unlisted properties"
_KEYWORD = "no schema keyword "

# What a schema can lose and still describe the same kind of answer.
KEYWORDS = (
    *("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf"),
    *("minLength", "maxLength", "pattern", "format", "minItems", "maxItems", "uniqueItems"),
    *("contains", "minContains", "maxContains", "prefixItems", "unevaluatedItems", "const", "default"),
    *("minProperties", "maxProperties", "propertyNames", "patternProperties", "unevaluatedProperties"),
    *("oneOf", "allOf", "not", "if", "then", "else", "dependentRequired", "dependentSchemas", "examples"),
    "additionalProperties",
)
_EVERYDAY_WORDS = {"not", "if", "then", "else", "format", "default", "contains"}


@dataclass(frozen=True)
class Concessions:
    """The changes that one model at one server needs. They are no part of a request's hash."""

    changes: frozenset[str] = frozenset()
    most_tokens: int | None = None  # the largest answer limit that the server takes
    window: int | None = None  # what a refusal said that a prompt and its answer limit must fit in

    def __contains__(self, change: str) -> bool:
        return change in self.changes

    def plus(self, *changes: str) -> Self:
        return replace(self, changes=self.changes | set(changes))

    def minus(self, *changes: str) -> Self:
        return replace(self, changes=self.changes - set(changes))

    def without_keywords(self, keywords: Iterable[str]) -> Self:
        return self.plus(*(_KEYWORD + keyword for keyword in keywords))

    def merged(self, other: "Concessions") -> Self:
        """Return the concessions that meet both these and the others."""
        return replace(
            self.plus(*other.changes),
            most_tokens=min(filter(None, [self.most_tokens, other.most_tokens]), default=None),
            window=min(filter(None, [self.window, other.window]), default=None),
        )

    def schema(self, schema: Json) -> Json:
        """Return the schema without the refused keywords, which its descriptions spell out instead."""
        refused = [keyword for keyword in KEYWORDS if _KEYWORD + keyword in self]
        if not refused and CLOSED_OBJECTS not in self:
            return schema
        return dict(transform(schema, lambda node: _reduced(node, refused, CLOSED_OBJECTS in self)))

    def to_json(self) -> Json:
        return {"changes": sorted(self.changes), "most_tokens": self.most_tokens, "window": self.window}

    @classmethod
    def from_json(cls, plain: Json) -> Self:
        return cls(frozenset(plain["changes"]), plain["most_tokens"], plain["window"])


def keywords_in(schemas: Iterable[Json]) -> list[str]:
    """Return the keywords that these schemas use and could do without."""
    used: set[str] = set()

    def note(node: Json) -> Json:
        used.update(node)
        return node

    for schema in schemas:
        transform(schema, note)
    return [keyword for keyword in KEYWORDS if keyword in used]


def _reduced(node: Json, refused: list[str], closed: bool) -> Json:
    node = dict(node)
    if closed and ("properties" in node or node.get("type") == "object"):
        node["additionalProperties"] = False
    taken: dict[str, Any] = {keyword: node.pop(keyword) for keyword in refused if keyword in node}
    if "oneOf" in taken and "anyOf" not in node:
        node["anyOf"], taken["oneOf"] = taken["oneOf"], "exactly one of the choices"
    if "const" in taken:
        node["enum"] = [taken.pop("const")]
    if taken:
        rules = ", ".join(f"{keyword}: {to_json(value)}" for keyword, value in taken.items())
        node["description"] = f"{node.get('description', '')} ({rules})".strip()
    return node


@dataclass(frozen=True)
class Form:
    """The parts of a request, as it was sent, that a server may object to."""

    temperature: bool
    reasoning: str | None
    max_tokens: int
    output: str  # json_schema, json_object, tool or text
    keywords: list[str]


_UNWANTED = (
    r"unsupported|not support|unknown|unrecognized|extra|not permitted|not allowed|unavailable|invalid"
)
_OUTPUT_REFUSED = {"json_schema": NO_JSON_SCHEMA, "json_object": NO_JSON_OBJECT, "tool": NO_TOOLS}


def asked_for(message: str, form: Form, now: Concessions) -> Concessions | None:
    """Return `now` with the concession that a refusal's message asks for, or None if it names none."""

    def says(pattern: str) -> bool:
        return bool(re.search(pattern, message, re.IGNORECASE))

    if says(r"max_?(completion_?|output_?|new_?)?tokens"):
        numbers = [int(number) for number in re.findall(r"(?<![\w.-])\d{3,7}(?![\w-])", message)]
        if limits := [number for number in numbers if 512 <= number < form.max_tokens]:
            return replace(now, most_tokens=max(limits))
        if says("too (large|high)|exceed|(less|greater) than|range") and form.max_tokens >= 1024:
            return replace(now, most_tokens=form.max_tokens // 2)
        if says(_UNWANTED):
            return now.minus(MAX_TOKENS) if MAX_TOKENS in now else now.plus(MAX_TOKENS)
    if form.temperature and says("temperature"):
        return now.plus(NO_TEMPERATURE)
    if says("additionalProperties.*false") and CLOSED_OBJECTS not in now:
        return now.plus(CLOSED_OBJECTS)
    named = [
        k
        for k in form.keywords
        if re.search(rf"""['"`]{k}\b""" if k in _EVERYDAY_WORDS else rf"\b{k}\b", message)
    ]
    if named and says(f"schema|{_UNWANTED}"):
        return now.without_keywords(named)
    if form.output == "tool":
        if says("tool.choice") and not says("tool-call-parser") and NO_FORCED_TOOL not in now:
            return now.plus(NO_FORCED_TOOL)
        if says("tools.*reasoning") and NO_REASONING_WITH_TOOLS not in now:
            return now.plus(NO_REASONING_WITH_TOOLS)
    if says("invalid.*schema|schema.*(invalid|complex|too )") and form.keywords:
        return now.without_keywords(form.keywords)
    if form.output == "tool" and says(r"\btools\b|tool.(use|call|choice)|function.call"):
        return now.plus(NO_TOOLS)
    if form.reasoning and says("reasoning|thinking"):
        return now.plus(LOW_REASONING if form.reasoning == "minimal" else NO_REASONING)
    if form.output in _OUTPUT_REFUSED and says(
        "response.?format|schema|structured.output|json.(mode|object)|grammar"
    ):
        return now.plus(_OUTPUT_REFUSED[form.output])
    return None


def guesses(form: Form) -> list[Concessions]:
    """Return what to try, the mildest first, when a refusal does not say what it objects to."""
    none = Concessions()
    wanted = [
        (form.temperature, none.plus(NO_TEMPERATURE)),
        (form.keywords, none.without_keywords(k for k in form.keywords if k != "additionalProperties")),
        (form.max_tokens > 4096, Concessions(most_tokens=4096)),
        (form.reasoning, none.plus(NO_REASONING)),
        (form.output == "tool", none.plus(NO_FORCED_TOOL)),
        (form.output == "json_schema", none.plus(NO_JSON_SCHEMA)),
        (form.output.startswith("json"), none.plus(NO_JSON_SCHEMA, NO_JSON_OBJECT)),
        (form.output != "text", none.plus(NO_TOOLS)),
        (form.output == "tool", none.plus(NO_JSON_SCHEMA)),
        (form.output == "tool", none.plus(NO_JSON_SCHEMA, NO_JSON_OBJECT)),
        (True, none.plus(MAX_TOKENS)),
    ]
    return [guess for applies, guess in wanted if applies and guess != none]
