"""Score any verdict field by field, against labels that may leave fields out."""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from autojudge.importers.values import int_if_whole
from autojudge.schemas.json_schema import MARK, Json
from autojudge.schemas.output import OutputSchema
from autojudge_benchmarks.base import Judged, Metric, Predictor, Scorer
from autojudge_benchmarks.scorers import agreement
from autojudge_benchmarks.scorers.field_types import (
    choices,
    conclusions,
    is_list,
    is_number,
    items_of,
    keyword,
    parts_of,
    scale,
    scored_among,
)
from autojudge_benchmarks.scorers.verdicts import (
    always,
    commonest,
    part,
    speaker_key,
    step_id,
    text_key,
    value_name,
)
from autojudge_benchmarks.stats.metrics import f1, overlap, precision, recall, share

Parts = Mapping[str, "Parts"]  # the names of an object's parts, each with those of its own parts


def field_scorer(schema: OutputSchema, labels: Iterable[Mapping[str, Any]] = ()) -> Scorer:
    """Return a scorer of the fields that these labels give. Without labels, it has no headline."""
    given = {name for label in labels for name in label}
    if labelled := scored_among({name: field for name, field in schema.fields.items() if name in given}):
        return scorer_of(schema, labelled)
    return replace(scorer_of(schema, conclusions(schema.fields)), headline=())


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
            "the median rating": {k: v for field in fields for k, v in field.median(rows).items()},
        }
        return {name: always(verdict) for name, verdict in constants.items() if verdict}

    def labelled_steps(label: Mapping[str, Any]) -> list[Any]:
        values = [label.get(field.name) for field in steps]
        named = [item for value in values for item in (value if isinstance(value, list) else [value])]
        return [step for step in named if step is not None]

    return Scorer(
        metrics=lambda rows: [metric for field in fields for metric in field.metrics(rows)],
        headline=tuple(name for field in fields for name in field.headline),
        beside_headline=[f"{f.name}_{'quadratic_kappa' if scale(f.schema) else 'kappa'}" for f in fields],
        scored_fields=tuple(names),
        is_right=is_right,
        scored_part=lambda verdict: [answer_key(verdict.get(field.name), field.schema) for field in fields],
        baselines=baselines,
        labelled_steps=labelled_steps,
    )


def confusion(schema: OutputSchema, rows: Sequence[Judged]) -> dict[str, agreement.Confusion]:
    """Return the confusion matrix of each labelled yes-or-no, enum or whole-number rating field."""
    matrices = {}
    for name, field in schema.fields.items():
        scored, labelled = _Field(name, field), [row for row in rows if name in row.label]
        if labelled and scored.classes:
            matrices[name] = agreement.confusion(*scored.class_names(labelled), list(scored.classes.values()))
    return matrices


def answer_key(value: Any, field: Json, parts: Parts | None = None) -> str:
    """Return text that is equal for equal answers. Objects are compared on `parts`, and lists as sets."""
    if isinstance(value, list):
        return json.dumps(sorted({answer_key(item, items_of(field), parts) for item in value}))
    if isinstance(value, Mapping):
        known, within = parts_of(field), parts or {name: {} for name in value}
        inner = {name: known.get(name, {}) for name in within}
        names = sorted(conclusions(inner))
        return json.dumps({name: answer_key(value.get(name), inner[name], within[name]) for name in names})
    if "step" in keyword(field, MARK) and (step := step_id(value)) is not None:
        return str(step)
    if "speaker" in keyword(field, MARK) and (speaker := speaker_key(value)):
        return speaker
    return text_key(value) if isinstance(value, str) else json.dumps(int_if_whole(value))


def _given_parts(values: Iterable[Any]) -> Parts:
    """Return the parts that all the objects among these values give, those in lists included."""
    items = (item for value in values for item in (value if isinstance(value, list) else [value]))
    objects = [item for item in items if isinstance(item, Mapping)]
    names = set.intersection(*map(set, objects)) if objects else ()
    return {name: _given_parts(each[name] for each in objects) for name in names}


@dataclass(frozen=True)
class _Field:
    """Scores one top-level field of a verdict."""

    name: str
    schema: Json

    @cached_property
    def classes(self) -> dict[str, str]:
        """Return the name of each value that the field can have, by its key, if they are few and fixed."""
        values, ends = choices(self.schema), scale(self.schema)
        if not values and ends and "integer" in keyword(self.schema, "type") and ends[1] - ends[0] <= 10:
            values = list(range(int(ends[0]), int(ends[1]) + 1))
            values += [None] * ("null" in keyword(self.schema, "type"))
        return {answer_key(value, self.schema): value_name(value) for value in values}

    @property
    def headline(self) -> list[str]:
        """Return the field's main metrics. Accuracy cannot tell a rating's near miss from a wild one."""
        main = f"{self.name}_{'f1' if is_list(self.schema) else 'accuracy'}"
        return [main, f"{self.name}_mean_absolute_error"] if scale(self.schema) else [main]

    def keys(self, row: Judged, usual_parts: Parts | None = None) -> tuple[set[str] | None, set[str]]:
        """Return what the verdict says (None if nothing) and what the label says, as sets."""
        labelled = self._items(row.label.get(self.name))
        # A label that gives only some parts of an object is compared on those.
        parts = _given_parts(labelled) or usual_parts
        schema = items_of(self.schema) if is_list(self.schema) else self.schema
        truth = {answer_key(item, schema, parts) for item in labelled}
        if not isinstance(row.verdict, Mapping) or self.name not in row.verdict:
            return None, truth
        return {answer_key(item, schema, parts) for item in self._items(row.verdict[self.name])}, truth

    def _items(self, value: Any) -> list[Any]:
        if is_list(self.schema) and (value is None or isinstance(value, list)):
            return value or []
        return [value]

    def class_names(self, rows: Sequence[Judged]) -> tuple[list[str | None], list[str | None]]:
        """Return the class that each verdict names and that each label names, with None for no class."""
        pairs = [self.keys(row) for row in rows]
        return (
            [self.classes.get(min(said)) if said else None for said, _ in pairs],
            [self.classes.get(min(truth)) if truth else None for _, truth in pairs],
        )

    def metrics(self, rows: Sequence[Judged]) -> Iterator[Metric]:
        """Yield the figures that suit the field's type, over the rows whose label has it."""
        included = [self.name in row.label for row in rows]
        if not any(included):
            return
        # An empty label names no parts. Its false claims must be counted as they would be beside any other.
        usual_parts = _given_parts(row.label.get(self.name) for row in rows)
        pairs = [self.keys(row, usual_parts) for row in rows]
        yield share(f"{self.name}_accuracy", [said == truth for said, truth in pairs], included=included)
        if is_list(self.schema) or "boolean" in keyword(self.schema, "type"):
            tp, fp, fn = overlap(*self._positives(rows, pairs))
            yield f1(f"{self.name}_f1", tp, fp, fn, included=included)
            yield precision(f"{self.name}_precision", tp, fp, included=included)
            yield recall(f"{self.name}_recall", tp, fn, included=included)
        if ends := scale(self.schema):
            ratings = (
                [part(row.verdict, self.name) for row in rows],
                [row.label.get(self.name) for row in rows],
            )
            yield from agreement.rating_metrics(self.name, *ratings, ends)
        if len(self.classes) > 1:
            named, true = self.class_names(rows)
            true = [name if kept else None for name, kept in zip(true, included, strict=True)]
            yield from agreement.class_metrics(self.name, named, true, list(self.classes.values()))

    def _positives(
        self, rows: Sequence[Judged], pairs: Sequence[tuple[set[str] | None, set[str]]]
    ) -> tuple[list[set[str]], list[set[str]]]:
        """Return what each verdict and each label claims. A missing verdict claims all that is false."""
        if not is_list(self.schema):
            true = [truth & {"true"} for _, truth in pairs]
            return [{"true"} - truth if said is None else said & {"true"} for said, truth in pairs], true
        longest = max(1, *(len(keys or ()) for pair in pairs for keys in pair))
        claims = [
            self._false_items(row, truth, longest) if said is None else said
            for row, (said, truth) in zip(rows, pairs, strict=True)
        ]
        return claims, [truth for _, truth in pairs]

    def _false_items(self, row: Judged, truth: set[str], longest: int) -> set[str]:
        """Return the worst list that the schema admits or, if it sets no limit, one as long as any seen."""
        item = items_of(self.schema)
        in_trace = {"step": row.step_ids, "speaker": row.speakers}
        options = choices(item) or [value for mark in keyword(item, MARK) for value in in_trace[mark]]
        limits = [len({answer_key(value, item) for value in options} - truth)] if options else []
        size = min([*limits, *keyword(self.schema, "maxItems")], default=longest)
        return {f"False {n}" for n in range(size)}  # No key has a capital letter at its start.

    def majority(self, rows: Sequence[Judged]) -> dict[str, Any]:
        """Return the field with its commonest label."""
        values = [row.label[self.name] for row in rows if self.name in row.label]
        keys = [answer_key(value, self.schema) for value in values]
        return {self.name: values[keys.index(commonest(keys))]} if values else {}

    def median(self, rows: Sequence[Judged]) -> dict[str, Any]:
        """Return a rating with its median label, which is the constant with the least mean error."""
        values = sorted(row.label[self.name] for row in rows if is_number(row.label.get(self.name)))
        return {self.name: values[len(values) // 2]} if values and scale(self.schema) else {}

    def everything(self, rows: Sequence[Judged]) -> dict[str, Any]:
        """Return the field with the answer that has full recall."""
        if is_list(self.schema):
            items = [item for row in rows for item in self._items(row.label.get(self.name))]
            return {
                self.name: list({answer_key(item, items_of(self.schema)): item for item in items}.values())
            }
        return {self.name: True} if "boolean" in keyword(self.schema, "type") else {}
