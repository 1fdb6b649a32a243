"""Read the parts of a verdict, which may have any shape if it was made elsewhere."""

import json
import re
import unicodedata
from collections import Counter
from collections.abc import Hashable, Iterable, Mapping
from typing import Any, TypeVar

from autojudge.importers.values import int_if_whole
from autojudge.trace import StepId
from autojudge_benchmarks.base import Judged, Predictor

Value = TypeVar("Value", bound=Hashable)


def part(verdict: Any, *names: str) -> Any:
    """Return the field that these names lead to, one inside the other, or None if there is none."""
    for name in names:
        verdict = verdict.get(name) if isinstance(verdict, Mapping) else None
    return verdict


def step_id(value: Any) -> StepId | None:
    """Return a step as a whole number from 0 up, however JSON spells it, or else as text or None."""
    if isinstance(value, str):
        text = value.strip()
        return int(text) if re.fullmatch(r"[0-9]{1,18}", text) else text or None
    if type(value) is int or (isinstance(value, float) and value.is_integer()):
        return int(value) if value >= 0 else None
    return None


def text_key(text: str) -> str:
    """Return the text without its case, its spacing, or the way that its accents are stored."""
    return unicodedata.normalize("NFC", " ".join(text.split()).casefold())


def speaker_key(value: Any) -> str | None:
    """Return the name without its case, its spaces, or a trailing note such as (thought)."""
    if not isinstance(value, str):
        return None
    return re.sub(r"\([^()]*\)$", "", text_key(value).replace(" ", "")) or None


def nearest_step(row: Judged, labelled: StepId) -> StepId | None:
    """Return the step of the trace that is closest to the labelled one."""
    steps = [step_id(step) for step in row.step_ids]
    if not steps or labelled in steps:
        return labelled
    if not isinstance(labelled, int):
        return None
    return min((s for s in steps if isinstance(s, int)), key=lambda s: abs(s - labelled), default=None)


def commonest(values: Iterable[Value]) -> Value:
    """Return the commonest value. Ties go by the values' text, so that their order does not matter."""
    counts = Counter(values)
    return min(counts, key=lambda value: (-counts[value], str(value)))


def always(verdict: Any) -> Predictor:
    """Return a predictor that gives this verdict for every trace."""
    return lambda row: verdict


def value_name(value: Any) -> str:
    """Return text as it is, and any other value as JSON, with 3.0 as 3."""
    return (
        value if isinstance(value, str) else json.dumps(int_if_whole(value), ensure_ascii=False, default=str)
    )
