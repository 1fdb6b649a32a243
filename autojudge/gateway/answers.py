"""Reading a model's answer as it really comes: bare, after its thoughts, in a fence, or between sentences."""

import json
import re
from collections.abc import Iterator
from typing import Any, NoReturn

from pydantic_ai.messages import ModelResponse

from autojudge.gateway.request import ANSWER_TOOL
from autojudge.plumbing.text import all_encodable
from autojudge.schemas.json_schema import Json, restore_enums
from autojudge.schemas.output import Shape

NOT_JSON = "the answer is not a JSON object"
_SEVERAL = "the reply holds several answers that differ, so give only the one that you mean"
_LANDMARK = re.compile(r'\{\s*["}]|</?think>')
_BEFORE_A_PART = re.compile(r'(?:"\s*:|\[|\}\s*,)\s*\Z')  # what precedes a field's value or a list's item


def read_answer(response: ModelResponse, shape: Shape) -> tuple[Json, list[str]]:
    """Return the answer in a response, and its problems. Two answers that differ are a problem."""
    if response.finish_reason == "length":
        return {}, ["the answer was cut off at the token limit (max_tokens), so it must be shorter"]
    if response.finish_reason == "content_filter":
        return {}, ["the model declined to answer"]
    if calls := [call for call in response.tool_calls if call.tool_name == ANSWER_TOOL]:
        attempts = [read_object(call.args or {}, shape) for call in calls]
    else:
        objects = _objects_after_thoughts(response.text or "")
        fields = shape.checked.get("properties", {}).keys()
        attempts = [_checked(found, shape) for found in [o for o in objects if o.keys() & fields] or objects]
    fitting = [answer for answer, problems in attempts if not problems]
    if not fitting:
        return attempts[-1] if attempts else ({}, [NOT_JSON])
    # One that has every field and a flaw may be the answer that was meant, and the other an example.
    required = set(shape.checked.get("required", ()))
    rivals = (answer for answer, _ in attempts if isinstance(answer, dict) and required <= answer.keys())
    return fitting[0], [_SEVERAL] if any(rival != fitting[0] for rival in rivals) else []


def read_object(written: str | Json, shape: Shape) -> tuple[Json, list[str]]:
    """Return a tool call's arguments, and their problems."""
    try:
        return _checked(_DECODER.decode(written) if isinstance(written, str) else written, shape)
    except (ValueError, RecursionError):
        return {}, [NOT_JSON]


def _checked(value: Any, shape: Shape) -> tuple[Json, list[str]]:
    try:
        value = restore_enums(all_encodable(value), shape.checked)
        return value, shape.problems(value)
    except RecursionError:
        return {}, [NOT_JSON]


def _objects_after_thoughts(text: str) -> list[Json]:
    """Return the outermost JSON objects. Those among thoughts are drafts, and tags inside one are text."""
    objects: list[Json] = []
    thinking = False
    for item in _scan(text):
        if isinstance(item, dict):
            objects += [] if thinking else [item]
        elif item == "</think>":
            objects, thinking = [], False
        else:
            thinking = not objects
    return objects


def _scan(text: str) -> Iterator[Json | str]:
    """Yield the tags and whole objects. A part of a broken object, such as a runner-up, is no answer."""
    position, broken = 0, False
    while landmark := _LANDMARK.search(text, position):
        position = landmark.end()
        if landmark[0].startswith("<"):
            yield landmark[0]
            continue
        try:
            value, position = _DECODER.raw_decode(text, landmark.start())
        except (ValueError, RecursionError):
            broken = True
            continue
        if not (broken and _BEFORE_A_PART.search(text, max(0, landmark.start() - 200), landmark.start())):
            yield value


def _refuse(constant: str) -> NoReturn:
    raise ValueError(f"{constant} is not JSON")


# Not strict, since models write line breaks inside strings.
_DECODER = json.JSONDecoder(parse_constant=_refuse, strict=False)
