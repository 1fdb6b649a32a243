"""Scoring any verdict field by field, against labels of the same shape. A label may leave fields out."""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from autojudge.schemas.json_schema import MARK, Json
from autojudge.schemas.output import OutputSchema
from autojudge_benchmarks.base import Judged, Metric, Predictor, Scorer
from autojudge_benchmarks.scorers.verdicts import always, commonest, speaker_key, step_id, text_key
from autojudge_benchmarks.stats.metrics import f1, overlap, precision, recall, share

# Free text under these names explains a conclusion, and two right explanations are never equal.
EXPLANATIONS = frozenset(
    {"reason", "reasoning", "rationale", "justification", "explanation", "evidence", "summary", "analysis"}
    | {"description", "comment", "comments", "note", "notes", "quote"}
)


def branches(field: Json) -> list[Json]:
    """A field's schema and its alternatives, as in a field that may be null."""
    others = [b for key in ("anyOf", "oneOf", "allOf") for b in field.get(key, ()) if isinstance(b, dict)]
    return [field, *(branch for other in others for branch in branches(other))]


def keyword(field: Json, name: str) -> list[Any]:
    """The values of a keyword such as "type" or "enum", over all of a field's alternatives."""
    found = [branch[name] for branch in branches(field) if name in branch]
    return [item for value in found for item in (value if isinstance(value, list) else [value])]


def items_of(field: Json) -> Json:
    items = next((item for item in keyword(field, "items") if isinstance(item, dict)), {})
    return items | {MARK: marks[0]} if (marks := keyword(field, MARK)) else items


def conclusions(fields: Mapping[str, Json]) -> list[str]:
    """The fields that can be scored."""

    def explains(name: str, field: Json) -> bool:
        closed = keyword(field, "enum") or {"boolean", "integer", "number"} & {*keyword(field, "type")}
        return name.casefold() in EXPLANATIONS and not closed

    return [name for name, field in fields.items() if not explains(name, field)]


def _key(value: Any, field: Json, parts: Sequence[str] | None = None) -> str:
    """Text that is equal for equal answers. Objects are compared on `parts`, and lists as sets."""
    if isinstance(value, list):
        return json.dumps(sorted({_key(item, items_of(field), parts) for item in value}))
    if isinstance(value, Mapping):
        known: Json = next(iter(keyword(field, "properties")), {})
        inner: Json = {
            name: known[name] if isinstance(known.get(name), dict) else {} for name in parts or value
        }
        return json.dumps({name: _key(value.get(name), inner[name]) for name in sorted(conclusions(inner))})
    if "step" in keyword(field, MARK) and (step := step_id(value)) is not None:
        return str(step)
    if "speaker" in keyword(field, MARK) and (speaker := speaker_key(value)):
        return speaker
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    return text_key(value) if isinstance(value, str) else json.dumps(value)


@dataclass(frozen=True)
class _Field:
    name: str
    schema: Json

    @property
    def is_list(self) -> bool:
        return "array" in keyword(self.schema, "type")

    def keys(self, row: Judged) -> tuple[set[str] | None, set[str]]:
        """What the verdict says (None if nothing) and what the label says, as sets."""
        labelled = self._items(row.label.get(self.name))
        # A label that gives only some parts of an object is compared on those.
        parts = [name for item in labelled if isinstance(item, Mapping) for name in item]
        schema = items_of(self.schema) if self.is_list else self.schema
        truth = {_key(item, schema, parts) for item in labelled}
        if not isinstance(row.verdict, Mapping) or self.name not in row.verdict:
            return None, truth
        return {_key(item, schema, parts) for item in self._items(row.verdict[self.name])}, truth

    def _items(self, value: Any) -> list[Any]:
        if self.is_list and (value is None or isinstance(value, list)):
            return value or []
        return [value]

    def metrics(self, rows: Sequence[Judged]) -> Iterator[Metric]:
        included = [self.name in row.label for row in rows]
        if not any(included):
            return
        pairs = [self.keys(row) for row in rows]
        yield share(f"{self.name}_accuracy", [said == truth for said, truth in pairs], included=included)
        if "boolean" in keyword(self.schema, "type"):
            pairs = [((said or set()) & {"true"}, truth & {"true"}) for said, truth in pairs]
        elif not self.is_list:
            return
        tp, fp, fn = overlap([said or set() for said, _ in pairs], [truth for _, truth in pairs])
        yield f1(f"{self.name}_f1", tp, fp, fn, included=included)
        yield precision(f"{self.name}_precision", tp, fp, included=included)
        yield recall(f"{self.name}_recall", tp, fn, included=included)

    def majority(self, rows: Sequence[Judged]) -> dict[str, Any]:
        values = [row.label[self.name] for row in rows if self.name in row.label]
        by_key = {_key(value, self.schema): value for value in values}
        return {self.name: by_key[commonest(_key(value, self.schema) for value in values)]} if values else {}

    def everything(self, rows: Sequence[Judged]) -> dict[str, Any]:
        """The answer with full recall."""
        if self.is_list:
            items = [item for row in rows for item in self._items(row.label.get(self.name))]
            return {self.name: list({_key(item, items_of(self.schema)): item for item in items}.values())}
        return {self.name: True} if "boolean" in keyword(self.schema, "type") else {}


def field_scorer(schema: OutputSchema, labels: Iterable[Mapping[str, Any]] = ()) -> Scorer:
    """Return a scorer of the fields that these labels give. Without labels, it has no headline."""
    scorable, given = conclusions(schema.fields), {name for label in labels for name in label}
    if labelled := [name for name in scorable if name in given]:
        return scorer_of(schema, labelled)
    return replace(scorer_of(schema, scorable or list(schema.fields)), headline=())


def scorer_of(schema: OutputSchema, names: Sequence[str]) -> Scorer:
    """Return a scorer of the named fields of the schema."""
    fields = [_Field(name, schema.fields[name]) for name in names]
    steps = [field for field in fields if "step" in keyword(field.schema, MARK)]

    def is_right(row: Judged) -> bool:
        pairs = [field.keys(row) for field in fields if field.name in row.label]
        return row.verdict is not None and all(said == truth for said, truth in pairs)

    def baselines(rows: Sequence[Judged]) -> dict[str, Predictor]:
        constants = {
            "the commonest label": {k: v for field in fields for k, v in field.majority(rows).items()},
            "yes to everything": {k: v for field in fields for k, v in field.everything(rows).items()},
        }
        return {name: always(verdict) for name, verdict in constants.items() if verdict}

    def labelled_steps(label: Mapping[str, Any]) -> list[Any]:
        values = [label.get(field.name) for field in steps]
        named = [item for value in values for item in (value if isinstance(value, list) else [value])]
        return [step for step in named if step is not None]

    return Scorer(
        metrics=lambda rows: [metric for field in fields for metric in field.metrics(rows)],
        headline=tuple(f"{field.name}_{'f1' if field.is_list else 'accuracy'}" for field in fields),
        scored_fields=tuple(names),
        is_right=is_right,
        scored_part=lambda verdict: [_key(verdict.get(field.name), field.schema) for field in fields],
        baselines=baselines,
        labelled_steps=labelled_steps,
    )
