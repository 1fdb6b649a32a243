"""Take labels out of free-form data, so that no judge sees the answer. An agent's own data stays."""

from typing import Any

from autojudge.importers.values import Json

_ALWAYS = frozenset(
    {
        *("ground_truth", "groundtruth", "expected_output", "expected_answer", "reference_answer"),
        *("correct_answer", "true_answer", "gold_answer", "is_correct", "is_corrected", "reward"),
        *("reward_info", "mistake_agent", "mistake_step", "mistake_reason", "kto_tag"),
    }
)
# Agents use these words too: a click has a target, a button a label, and a search hit a score.
_SOMETIMES = frozenset({"label", "labels", "target", "score", "scores", "annotation"})
# Beside one of these they are the columns of a data set, or the arguments of a grader.
_ROW_KEYS = _ALWAYS | {"question", "task", "prediction", "predicted", "response", "answer", "output"}
_TOOL_DATA = frozenset({"args", "arguments", "parameters", "params", "tool_input", "action_input"})
_TOOL_DATA |= {"tool_args", "tool_call", "tool_output", "tool_result", "observation"}


def is_label(key: str) -> bool:
    """Return whether a field of a message or a step, as opposed to one inside its data, is a label."""
    return key.lower() in _ALWAYS | _SOMETIMES


def without_labels(value: Any, *, strict: bool = False) -> Any:
    """Return the data without its labels. With `strict`, whatever is named like a label is one."""
    if isinstance(value, list):
        return [without_labels(item, strict=strict) for item in value]
    if not isinstance(value, dict):
        return value
    is_row = strict or any(key.lower() in _ROW_KEYS for key in value)
    hidden = _ALWAYS | _SOMETIMES if is_row else _ALWAYS
    return {key: without_labels(v, strict=strict) for key, v in value.items() if key.lower() not in hidden}


def input_without_labels(value: Any) -> Any:
    """Return what a whole run was given, without labels. It is often a data set's row, labels and all."""
    return without_labels(value, strict=True) or without_labels(value)


def step_without_labels(fields: Json) -> Json:
    """Return a step's fields without the labels put on it. A tool's arguments and result stay whole."""
    kept = without_labels(fields)
    return {
        key: fields[key] if key.lower() in _TOOL_DATA else value
        for key, value in kept.items()
        if key.lower() == "target" or not is_label(key)
    }
