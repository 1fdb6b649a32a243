"""Score exact matches of step, module and failure type. There is no official scorer."""

from collections.abc import Iterator, Sequence
from typing import Any

from autojudge_benchmarks.base import Judged, Metric, Predictor, Scorer
from autojudge_benchmarks.scorers.verdicts import always, commonest, nearest_step, part, step_id
from autojudge_benchmarks.stats.metrics import share

STEP, MODULE, TYPE = "critical_failure_step", "critical_failure_module", "failure_type"
_SYNONYMS = {"plan": "planning", "plan_inefficient": "inefficient_plan"}


def canonical(name: Any) -> str | None:
    """Return the usual spelling of a module or a failure type, or None if it is blank."""
    text = name.strip().lower() if isinstance(name, str) else ""
    return _SYNONYMS.get(text, text) or None


def _parts(verdict: Any) -> tuple[Any, ...]:
    return step_id(part(verdict, STEP)), canonical(part(verdict, MODULE)), canonical(part(verdict, TYPE))


def _agree(row: Judged, parts: slice) -> bool:
    return _parts(row.verdict)[parts] == _parts(row.label)[parts]


def is_right(row: Judged) -> bool:
    """Return whether the verdict names the labelled step and module."""
    return _agree(row, slice(2))


def all_metrics(rows: Sequence[Judged]) -> Iterator[Metric]:
    """Yield the accuracy of the step, of the module, and of their combinations with the type."""
    yield share("step_accuracy", [_agree(row, slice(1)) for row in rows])
    yield share("step_module_accuracy", [is_right(row) for row in rows])
    typed = [canonical(row.label.get(TYPE)) is not None for row in rows]
    yield share("step_module_type_accuracy", [_agree(row, slice(3)) for row in rows], included=typed)
    yield share("module_accuracy", [_agree(row, slice(1, 2)) for row in rows])


def baselines(rows: Sequence[Judged]) -> dict[str, Predictor]:
    """Return the best constant answer for each metric."""
    labels = [_parts(row.label) for row in rows]
    constants = [
        (commonest(label[0] for label in labels), commonest(label[1] for label in labels)),
        commonest(label[:2] for label in labels),
    ]
    if typed := [label for label in labels if label[2]]:
        constants.append(commonest(typed))
    return {
        f"always step {', '.join(map(str, c))}": always(dict(zip((STEP, MODULE, TYPE), c, strict=False)))
        for c in constants
    }


def best_verdict(row: Judged) -> dict[str, Any]:
    """Return the label, with the nearest step that the trace has."""
    return {**row.label, STEP: nearest_step(row, row.label[STEP])}


SCORER = Scorer(
    metrics=all_metrics,
    headline=("step_accuracy", "step_module_accuracy"),
    scored_fields=(STEP, MODULE),
    is_right=is_right,
    scored_part=lambda verdict: list(_parts(verdict)[:2]),
    baselines=baselines,
    best_verdicts=[best_verdict],
    labelled_steps=lambda label: [label[STEP]],
    pooled=True,
)
