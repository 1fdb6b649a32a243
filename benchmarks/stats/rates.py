"""Measure how often verdicts have each value, and correct those rates with a few labels."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from autojudge.schemas.json_schema import Json
from autojudge.schemas.output import OutputSchema
from autojudge_benchmarks.base import Array, Judged, Metric, Scorer
from autojudge_benchmarks.scorers.field_types import choices, is_list, items_of, parts_of
from autojudge_benchmarks.scorers.verdicts import text_key, value_name
from autojudge_benchmarks.stats import metrics
from autojudge_benchmarks.stats.intervals import ALPHA, DRAWS, SEED, Draws
from autojudge_benchmarks.stats.scoring import Figure, by_subset
from autojudge_benchmarks.stats.significance import fisher_test, holm
from autojudge_benchmarks.stats.traces import Traces

JUDGED, CORRECTED = "judged", "corrected"


@dataclass(frozen=True)
class Rate:
    """The share of verdicts that have one of these values at this place, in any item of a list."""

    path: tuple[str, ...]
    values: tuple[str, ...]

    @property
    def field(self) -> str:
        """Return the field's name, such as `errors.category`."""
        return ".".join(self.path)

    @property
    def name(self) -> str:
        """Return the rate's name, such as `success=true`."""
        return f"{self.field}={'|'.join(self.values)}"

    def holds(self, verdict: Any) -> bool:
        """Return whether the verdict or label has one of the values."""
        return any(text_key(value_name(value)) in self._wanted for value in _values_at(verdict, self.path))

    @cached_property
    def _wanted(self) -> set[str]:
        return {text_key(value) for value in self.values}

    def is_stated_by(self, label: Mapping[str, Any]) -> bool:
        """Return whether the label settles this rate. An empty list does, and one of other parts does not."""
        return _states(label, self.path)

    def metric(self, rows: Sequence[Judged]) -> Metric:
        """Return the rate over the rows that have a verdict."""
        hits, given = [self.holds(row.verdict) for row in rows], [row.verdict is not None for row in rows]
        return metrics.share(self.name, hits, included=given, better="neither")

    def shares(self, traces: Traces) -> Array:
        """Return each trace's share of verdicts that have one of the values, or NaN if it has no verdict."""
        hits, given = traces.counts(self.metric(traces.rows)).T
        return metrics.divide(hits, given)


def rates_of(schema: OutputSchema) -> list[Rate]:
    """Return a rate for each value of each yes-or-no and enum field, at any depth."""

    def within(field: Json, path: tuple[str, ...]) -> Iterator[Rate]:
        yield from (Rate(path, (value_name(value),)) for value in choices(field))
        if is_list(field):
            yield from within(items_of(field), path)
        for name, part in parts_of(field).items():
            yield from within(part, (*path, name))

    return list(dict.fromkeys(within(schema.json_schema, ())))


def rated_part(verdict: Any, paths: Collection[tuple[str, ...]]) -> Any:
    """Return the verdict without all that rates at these paths do not look at."""
    if () in paths:
        return verdict
    if isinstance(verdict, list):
        return [rated_part(item, paths) for item in verdict]
    if not isinstance(verdict, Mapping):
        return {}
    inner = {name: [path[1:] for path in paths if path[0] == name] for name in verdict}
    return {name: rated_part(verdict[name], within) for name, within in inner.items() if within}


def rates(schema: OutputSchema, rows: Sequence[Judged], *, pooled: bool = False) -> list[Figure]:
    """Return each rate as `judged`, and then as `corrected` where labels state it.

    Give every row, with `{}` as the label of an unlabelled one. A trace without a verdict is in no rate:
    it lowers `coverage`, and `n` counts the others.
    """
    figures, stated = [], correctable_rates(schema, rows)
    for subset, traces in by_subset(Scorer(metrics=lambda rows: (), pooled=pooled), rows).items():
        covered = sum(row.verdict is not None for row in traces.rows) / len(traces.rows)
        corrected = []
        for rate in rates_of(schema):
            said, true = _outcomes(rate, traces)
            figure = Figure(subset, JUDGED, rate.name, None, None, None, len(said), covered)
            if len(said):
                low, high = clopper_pearson(float(said.sum()), len(said))
                figure = replace(figure, value=float(said.mean()), ci_low=low, ci_high=high)
            figures.append(figure)
            if rate in stated and not np.isnan(true).all():
                value, low, high = corrected_rate(said, true)
                corrected.append(replace(figure, protocol=CORRECTED, value=value, ci_low=low, ci_high=high))
        figures += corrected
    return figures


def correctable_rates(schema: OutputSchema, rows: Sequence[Judged]) -> list[Rate]:
    """Return the rates that every label of their field states.

    An empty list states every rate of its items. So if some labels leave a part out, those that are left
    were picked by their own value, and are no sample of the traces.
    """
    labels = [row.label for row in rows if row.label]
    return [
        rate
        for rate in rates_of(schema)
        if all(rate.is_stated_by(label) for label in labels if rate.path[0] in label)
    ]


def uncorrected_parts(schema: OutputSchema, rows: Sequence[Judged]) -> str | None:
    """Return a sentence that names the parts of labelled fields whose rates the labels cannot correct."""
    stated = correctable_rates(schema, rows)
    parts = ", ".join(dict.fromkeys(rate.field for rate in rates_of(schema) if rate not in stated))
    return f"The rates of {parts} are not corrected, since some labels do not give that." if parts else None


def clopper_pearson(hits: float, n: int) -> tuple[float, float]:
    """Return the exact 95% interval of a share. With repeats, `hits` need not be a whole number."""
    if n and hits in (0, n):  # This needs no SciPy, whose import would slow the judging of one trace.
        sure = (ALPHA / 2) ** (1 / n)
        return (sure, 1.0) if hits else (0.0, 1 - sure)
    from scipy.special import betaincinv  # noqa: PLC0415 (slow to import)

    low = betaincinv(hits, n - hits + 1, ALPHA / 2) if hits > 0 else 0
    high = betaincinv(hits + 1, n - hits, 1 - ALPHA / 2) if hits < n else 1
    return float(low), float(high)


def corrected_rate(said: Array, true: Array) -> tuple[float, float, float]:
    """Return the rate that labelling every trace would give, and its 95% interval.

    `said` is each trace's share of yes verdicts, and `true` its label as 1 or 0, or NaN without one.
    This is prediction-powered inference by strata: the labels say how often the judge's yes, and how often
    its no, is truly a yes, and all the verdicts say how common each is.
    """
    random = np.random.default_rng(SEED)
    value, low, high, total = 0.0, np.zeros(DRAWS), np.zeros(DRAWS), np.zeros(DRAWS)
    for verdict in (False, True):
        stratum = true[(said >= 0.5) == verdict]
        yes, no = int((stratum == 1).sum()), int((stratum == 0).sum())
        # Without a label the judge's word stands, and the interval allows it to be wholly wrong.
        value += len(stratum) / len(said) * (yes / (yes + no) if yes + no else verdict)
        weight = random.standard_gamma(len(stratum), DRAWS)
        yeses, noes, unseen = (random.standard_gamma(size, DRAWS) for size in (yes, no, 1))
        low += weight * yeses / (yeses + noes + unseen)
        high += weight * (yeses + unseen) / (yeses + noes + unseen)
        total += weight
    # One more unseen trace allows for a kind of verdict that the judge never happened to give.
    rare = random.standard_exponential(DRAWS) * (len(np.unique(said >= 0.5)) == 1)
    return value, *Draws(low / (total + rare), (high + rare) / (total + rare)).bounds(value)


def uneven_labels(schema: OutputSchema, rows: Sequence[Judged]) -> str | None:
    """Return a warning if the labelled traces' verdicts differ from the others' by more than chance."""
    if not rows:
        return None
    traces, tests = Traces(rows), []
    for rate in correctable_rates(schema, rows):
        said, true = _outcomes(rate, traces)
        labelled, others = said[~np.isnan(true)], said[np.isnan(true)]
        if len(labelled) and len(others):
            tests.append((fisher_test(labelled, others), rate.name, labelled.mean(), others.mean()))
    if not tests or min(p or 0 for p in holm([test[0] for test in tests])) >= ALPHA:
        return None
    _, name, among_labelled, among_others = min(tests, key=lambda test: round(test[0], 12))
    return (
        f"The labelled traces are not a random sample: {name} in {among_labelled:.0%} of their verdicts, "
        f"and in {among_others:.0%} of the others. The corrected rates hold only if the traces were "
        "picked by their verdict alone."
    )


def _outcomes(rate: Rate, traces: Traces) -> tuple[Array, Array]:
    """Return each judged trace's share of verdicts with the value, and its label as 1, 0 or NaN."""
    said = rate.shares(traces)
    labels = [traces.rows[start].label for start in traces.starts]
    true = np.array(
        [rate.holds(label) if rate.is_stated_by(label) else np.nan for label in labels], dtype=float
    )
    return said[~np.isnan(said)], true[~np.isnan(said)]


def _values_at(value: Any, path: Sequence[str]) -> list[Any]:
    if isinstance(value, list):
        return [found for item in value for found in _values_at(item, path)]
    if not path:
        return [value]
    return _values_at(value[path[0]], path[1:]) if isinstance(value, Mapping) and path[0] in value else []


def _states(value: Any, path: Sequence[str]) -> bool:
    if isinstance(value, list):
        return all(_states(item, path) for item in value)
    if not path or value is None:
        return True
    return isinstance(value, Mapping) and path[0] in value and _states(value[path[0]], path[1:])
