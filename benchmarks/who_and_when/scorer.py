"""Strict scoring, and the benchmark's own, which takes a label that is part of the answer as a hit."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

from autojudge_benchmarks.base import Judged, Metric
from autojudge_benchmarks.scorers import attribution
from autojudge_benchmarks.scorers.verdicts import commonest, part
from autojudge_benchmarks.stats.metrics import share


def scorer(rows: Sequence[Judged]) -> Iterator[Metric]:
    yield from attribution.strict(rows)
    hits = [_official_hits(row) for row in rows]
    yield share("agent_accuracy", [agent for agent, _ in hits], protocol="official")
    yield share("step_accuracy", [step for _, step in hits], protocol="official")


def _official_hits(row: Judged) -> tuple[bool, bool]:
    """It reads a word and a number from a log. Without either, it drops both."""
    agent, step = _leading(r"\w+", part(row.verdict, "agent")), _leading(r"\d+", part(row.verdict, "step"))
    if not agent or not step:
        return False, False
    return row.label["agent"] in agent, str(row.label["step"]) in step


def _leading(pattern: str, value: Any) -> str:
    found = None if value is None else re.match(pattern, str(value).lstrip())
    return found[0] if found else ""


def baselines(rows: Sequence[Judged]) -> dict[str, list[Any]]:
    """Adds the step below 200 that does best by the official rule: 105 is a hit for 0, 1, 5 and 10."""
    labels = Counter(str(row.label["step"]) for row in rows)
    step = max(range(200), key=lambda step: sum(n for label, n in labels.items() if label in str(step)))
    agent = commonest(row.label["agent"] for row in rows)
    constant = {f"always {agent}, step {step}": [{"agent": agent, "step": step}] * len(rows)}
    return attribution.baselines(rows) | constant


SCORING: dict[str, Any] = {**attribution.SCORING, "scorer": scorer, "baselines": baselines}
