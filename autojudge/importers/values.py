"""Looking into JSON of unknown shape: a value of the wrong type reads as an absent one."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from autojudge.errors import InputError
from autojudge.plumbing.files import parse_json
from autojudge.plumbing.text import to_json
from autojudge.trace import Trace

Json = dict[str, Any]

TASK_KEYS = ("task", "question", "query")
_LABEL_KEYS = frozenset(
    {
        *("ground_truth", "groundtruth", "expected_output", "expected_answer", "reference_answer"),
        *("correct_answer", "true_answer", "gold_answer", "is_correct", "is_corrected", "annotation"),
        *("label", "labels", "target", "reward", "reward_info", "score", "scores"),
        *("mistake_agent", "mistake_step", "mistake_reason"),
    }
)


@dataclass(frozen=True)
class Found:
    """A trace that was recognised but not yet read, so that a fault in it spares its neighbours."""

    own_id: str
    read: Callable[[], Trace]
    refers_to: Sequence[Path] = ()


def refused(problem: str) -> Found:
    def read() -> Trace:
        raise InputError(problem)

    return Found("", read)


def mapping(value: Any) -> Json:
    return value if isinstance(value, dict) else {}


def listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else []


def records(value: Any) -> list[Json]:
    return [item for item in listed(value) if isinstance(item, dict)]


def first(record: Json, *keys: str) -> Any:
    """The value of the first of `keys` that has one."""
    return next((record[key] for key in keys if record.get(key) not in (None, "")), None)


def whole(value: Any) -> Any:
    """Data frames write the id 3 as 3.0."""
    return int(value) if isinstance(value, float) and value.is_integer() else value


def word(record: Json, *keys: str) -> str:
    """A name or an id."""
    value = whole(first(record, *keys))
    return str(value) if isinstance(value, str | int) and not isinstance(value, bool) else ""


def as_text(value: Any) -> str:
    return "" if value is None else value if isinstance(value, str) else to_json(value)


def decoded(value: Any) -> Any:
    """What JSON text stands for, though it be encoded more than once. Other text stays as it is."""
    while isinstance(value, str) and value.lstrip()[:1] in ("{", "[", '"'):
        try:
            value = parse_json(value, "")
        except InputError:
            break
    return value


def unquoted(value: Any) -> Any:
    """Text that was JSON-encoded for storage, as it was written. Other values stay as they are."""
    while isinstance(value, str) and value[:1] == '"' == value[-1:]:
        try:
            value = parse_json(value, "")
        except InputError:
            break
    return value


def moment(value: Any) -> float | None:
    """A time to sort by: a number as it is, or an ISO date in nanoseconds."""
    if isinstance(value, int | float):
        return value if 0 < value < 1e30 else None
    try:
        if str(value).isdecimal():
            return moment(int(value))
        time = datetime.fromisoformat(str(value))
        return round(time.replace(tzinfo=time.tzinfo or UTC).timestamp() * 1e6) * 1000
    except (ValueError, OverflowError):
        return None


def without_labels(value: Any) -> Any:
    """Free-form data, less the fields that would give the answer away."""
    if isinstance(value, list):
        return [without_labels(item) for item in value]
    if isinstance(value, dict):
        return {key: without_labels(item) for key, item in value.items() if key.lower() not in _LABEL_KEYS}
    return value


def stated_task(record: Any) -> str:
    task = first(mapping(record), *TASK_KEYS)
    return task if isinstance(task, str) else ""


def not_judgeable(advice: str) -> InputError:
    return InputError(f"not judgeable: the trace has no text; {advice}")
