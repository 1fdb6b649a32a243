"""Score DevAI's agreement with people, pooled over requirements. A row is a task."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from autojudge_benchmarks.base import Array, Judged, Metric, Predictor, Scorer
from autojudge_benchmarks.stats import metrics
from autojudge_benchmarks.stats.metrics import Options, divide

_MEANINGS = {"met": True, "not_met": False, "unverified": None}


@dataclass(frozen=True)
class _Requirement:
    category: str
    has_prerequisites: bool
    true: bool
    said: bool | None
    # Whether it and its direct prerequisites are all met. The paper does not follow them further.
    true_with_prerequisites: bool
    said_with_prerequisites: bool


def all_metrics(rows: Sequence[Judged]) -> Iterator[Metric]:
    """Yield the metrics over all requirements, by category and by prerequisites, and the official one."""
    tasks = [_requirements(row) for row in rows]
    yield from _metrics(tasks)
    yield metrics.count("tasks_solved", [all(r.said for r in task) for task in tasks], better="neither")
    yield metrics.count("human_tasks_solved", [all(r.true for r in task) for task in tasks], better="neither")
    for category in sorted({r.category for task in tasks for r in task}):
        yield from _metrics(
            [[r for r in t if r.category == category] for t in tasks], f"/category:{category}"
        )
    for name, has in (("yes", True), ("no", False)):
        yield from _metrics(
            [[r for r in t if r.has_prerequisites == has] for t in tasks], f"/prerequisites:{name}"
        )
    yield _official(rows)


def is_right(row: Judged) -> bool:
    """Return whether every requirement has the verdict that people gave it."""
    return all(requirement.said == requirement.true for requirement in _requirements(row))


def scored_part(verdict: Mapping[str, Any]) -> Any:
    """Return whether each requirement that has a verdict is met."""
    return {key: said for key, said in sorted(_answers(verdict).items()) if isinstance(said, bool)}


def answered(row: Judged) -> tuple[int, int]:
    """Return how many of the task's requirements have a verdict, and how many it has."""
    if not row.label:
        return int(row.verdict is not None), 1
    requirements = _requirements(row)
    return sum(requirement.said is not None for requirement in requirements), len(requirements)


def baselines(rows: Sequence[Judged]) -> dict[str, Predictor]:
    """Return the predictors that give every requirement the same verdict."""

    def saying(word: str) -> Predictor:
        return lambda row: {
            "requirements": [{"id": r["id"], "verdict": word} for r in row.label["requirements"]]
        }

    return {"always not met": saying("not_met"), "always met": saying("met")}


def _answers(verdict: Any) -> dict[str, Any]:
    """Return each id's answer, with our three words as True, False and None. Bare ones go by position."""
    entries = verdict.get("requirements") if isinstance(verdict, Mapping) else verdict
    answers: dict[str, Any] = {}
    for position, entry in enumerate(entries if isinstance(entries, list) else ()):
        fields = entry if isinstance(entry, Mapping) else {"verdict": entry}
        key, answer = str(fields.get("id", position)), fields.get("verdict")
        answer = _MEANINGS.get(answer, answer) if isinstance(answer, str) else answer
        answers[key] = answer if answers.get(key, answer) == answer else None  # Both ways is no answer.
    return answers


def _requirements(row: Judged) -> list[_Requirement]:
    true = _answers(row.label)
    said = {key: answer for key, answer in _answers(row.verdict).items() if isinstance(answer, bool)}
    requirements = []
    for item in row.label["requirements"]:
        key = str(item["id"])
        needed = {key, *map(str, item["prerequisites"])} & true.keys()
        requirements.append(
            _Requirement(
                category=item["category"],
                has_prerequisites=bool(item["prerequisites"]),
                true=true[key],
                said=said.get(key),
                true_with_prerequisites=all(true[other] for other in needed),
                said_with_prerequisites=all(said.get(other) for other in needed),
            )
        )
    return requirements


def _metrics(tasks: Sequence[Sequence[_Requirement]], suffix: str = "") -> Iterator[Metric]:
    def tally(holds: Callable[[_Requirement], object]) -> Array:
        return np.array([sum(bool(holds(r)) for r in task) for task in tasks], dtype=float)

    total = tally(lambda r: True)
    both_met, neither = tally(lambda r: r.said and r.true), tally(lambda r: r.said is False and not r.true)
    met, human_met = tally(lambda r: r.said), tally(lambda r: r.true)
    unanswered = tally(lambda r: r.said is None)
    # No verdict counts as the wrong one, or leaving a hard requirement out would lower the errors.
    false_met, false_not_met = total - human_met - neither, human_met - both_met
    higher: Options = {"included": total > 0}
    lower: Options = {"included": total > 0, "better": "lower"}
    plain: Options = {"included": total > 0, "better": "neither"}

    yield metrics.ratio(f"agreement{suffix}", both_met + neither, total, **higher)
    said, true = [met, total - met - unanswered], [human_met, total - human_met]
    yield metrics.kappa(f"kappa{suffix}", both_met + neither, said, true, **higher)
    yield metrics.count(f"false_met{suffix}", false_met, **lower)
    yield metrics.count(f"false_not_met{suffix}", false_not_met, **lower)
    yield metrics.count(f"no_verdict{suffix}", unanswered, **lower)
    yield metrics.precision(f"met_confirmed{suffix}", both_met, false_met, **higher)
    yield metrics.ratio(f"pass_rate{suffix}", met, total, **plain)
    yield metrics.ratio(f"requirement_coverage{suffix}", total - unanswered, total, **plain)
    yield metrics.from_counts(f"judge_shift{suffix}", [met - human_met, unanswered, total], _shift, **lower)
    for name, values in {
        "met": met,
        "human_met": human_met,
        "met_with_prerequisites": tally(lambda r: r.said_with_prerequisites),
        "human_met_with_prerequisites": tally(lambda r: r.true_with_prerequisites),
    }.items():
        yield metrics.count(f"{name}{suffix}", values, **plain)


def _shift(sums: Array) -> Array:
    """Return the gap between the two pass rates, with what has no verdict on the side that widens it."""
    gap, unanswered, total = np.moveaxis(sums, -1, 0)
    return divide(np.maximum(np.abs(gap), np.abs(gap + unanswered)), total)


def _official(rows: Sequence[Judged]) -> Metric:
    """Return the official agreement, which drops what has no verdict and takes any text as met."""
    outcomes = []
    for row in rows:
        said = _answers(row.verdict)
        outcomes.append(
            [bool(said[k]) == true for k, true in _answers(row.label).items() if said.get(k) is not None]
        )
    return metrics.ratio(
        "agreement",
        [sum(task) for task in outcomes],
        [len(task) for task in outcomes],
        protocol="official",
        included=[bool(task) for task in outcomes],
    )


SCORER = Scorer(
    metrics=all_metrics,
    headline=("agreement", "kappa", "false_met", "false_not_met"),
    scored_fields=("requirements",),
    is_right=is_right,
    scored_part=scored_part,
    answered=answered,
    baselines=baselines,
)
