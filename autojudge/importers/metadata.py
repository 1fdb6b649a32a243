"""Metadata: what a source knows about a trace, as a flat map. It is for slicing, and no judge sees it."""

import math
from collections.abc import Iterator
from datetime import UTC, datetime
from typing import Any

from autojudge.importers.imported import Metadata
from autojudge.importers.values import Json, decoded, first, int_if_whole, mapping, moment
from autojudge.plumbing.text import encodable

# Each name of ours is followed by the names that sources give the same thing.
_COMMON = {
    "session": (
        *("session", "sessionId", "session_id", "session.id", "langfuse.session.id", "thread_id"),
        *("conversation_id", "gen_ai.conversation.id", "group_id", "mlflow.trace.session"),
    ),
    "user": ("user", "userId", "user_id", "user.id", "langfuse.user.id", "enduser.id", "mlflow.trace.user"),
    "release": ("release", "langfuse.release", "revision_id"),
    "version": ("version", "langfuse.version", "service.version", "mlflow.modelId"),
    "environment": (
        *("environment", "langfuse.environment", "deployment.environment.name", "deployment.environment"),
    ),
    "tags": ("tags", "tag.tags", "langfuse.trace.tags"),
    "model": (
        *("model", "modelId", "model_name", "providedModelName", "ls_model_name", "llm.model_name"),
        "gen_ai.request.model",
    ),
    "start_time": ("start_time", "startTime", "timestamp", "created_at", "started_at", "request_time"),
}


def read_metadata(*sources: Json, own: Any = None, **named: Any) -> Metadata:
    """Return a trace's metadata.

    It holds the common keys from the first of `sources` that has each, every key of the user's `own`
    metadata object, and the `named` values.
    """
    own = mapping(decoded(own))
    common: Json = {}
    for source in (named, *sources, own):
        for name, keys in _COMMON.items():
            if name not in common and (value := first(source, *keys)) not in (None, []):
                common[name] = value
    if isinstance(tags := decoded(common.get("tags")), list):
        common["tags"] = sorted(map(str, tags))
    common["start_time"] = iso_time(common.get("start_time"))
    scalars = {name: value for name, value in common.items() if not isinstance(value, dict)}
    return {**flat_metadata(own), **flat_metadata(named | scalars)}


def flat_metadata(values: Json) -> Metadata:
    """Return an object as metadata: nested keys are joined by dots, and lists by commas."""
    return {encodable(key): value for key, value in _leaves(values, "") if value != ""}


def _leaves(values: Json, prefix: str) -> Iterator[tuple[str, str | int | float]]:
    for key, value in values.items():
        if isinstance(value, dict):
            yield from _leaves(value, f"{prefix}{key}.")
        elif isinstance(value, list):
            yield prefix + key, encodable(",".join(str(v) for v in value if isinstance(v, str | int | float)))
        elif isinstance(value, bool):
            yield prefix + key, str(value).lower()
        elif isinstance(value, str):
            yield prefix + key, encodable(value)
        elif isinstance(value, int) or (isinstance(value, float) and math.isfinite(value)):
            yield prefix + key, int_if_whole(value)


def iso_time(value: Any) -> str:
    """Return a time in ISO form and UTC, or nothing. A number's unit is told by its size."""
    if not (seconds := moment(value)) or seconds < 0:
        return ""
    while seconds > 1e11:
        seconds /= 1000
    return datetime.fromtimestamp(seconds, UTC).isoformat()
