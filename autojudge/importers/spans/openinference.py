"""OpenInference flattens lists into attributes such as `llm.input_messages.0.message.role`.

Put them together again. The older GenAI attributes are flattened in the same way.
"""

from collections.abc import Mapping
from typing import Any

from autojudge.importers.values import Json, as_text, first, word

KIND = "openinference.span.kind"

_NAMESPACES = {"llm", "input", "output", "tool", "retrieval", "reranker", "openinference", "gen_ai", "agent"}
_NAMESPACES |= {"graph", "session", "user", "tag", "exception", "pydantic_ai"}
# What these hold is content, which stays whole however it is nested.
_VALUES = {"value", "arguments", "result", "metadata", "content", "messages", "all_messages", "json_schema"}
_VALUES |= {"system_instructions", "parameters", "definitions", "invocation_parameters"}


def flattened(attributes: Json) -> Json:
    """Return attributes as the specification has them, given the nested ones that Phoenix exports."""
    flat: Json = {}
    waiting = list(attributes.items())[::-1]
    while waiting:
        key, value = waiting.pop()
        is_whole = key.partition(".")[0] not in _NAMESPACES or key.rpartition(".")[2] in _VALUES
        is_whole |= key in ("gen_ai.prompt", "gen_ai.completion", "gen_ai.retrieval.documents")
        if isinstance(value, dict) and not is_whole:
            waiting += [(f"{key}.{name}", item) for name, item in value.items()][::-1]
        elif isinstance(value, list) and any(isinstance(item, dict) for item in value) and not is_whole:
            waiting += [(f"{key}.{index}", item) for index, item in enumerate(value)][::-1]
        elif value is not None and value == value:  # A data frame has NaN in its empty cells.
            flat[key] = value
    return flat


def indexed(attributes: Mapping[str, Any], prefix: str) -> list[Json]:
    """Return the records of a list that was flattened into PREFIX.N.FIELD, in order."""
    items: dict[int, Json] = {}
    start = f"{prefix}."
    for key, value in attributes.items():
        if key.startswith(start):
            index, _, name = key[len(start) :].partition(".")
            if index.isdecimal() and len(index) < 10:
                items.setdefault(int(index), {})[name] = value
    return [items[index] for index in sorted(items)]


def flattened_messages(attributes: Mapping[str, Any], prefix: str) -> list[Json]:
    """Return the messages under a prefix such as `llm.input_messages`.

    Each has its own fields (`role`, `content`, `name`), its parts under `contents`, and its
    `tool_calls`, each with an `id`, a `name` and `arguments` as far as they were recorded.
    """
    return [_message(_without_prefix(fields, "message.")) for fields in indexed(attributes, prefix)]


def offered_tools(attributes: Mapping[str, Any]) -> list[str]:
    """Return the definition of each tool that a model was offered, as JSON text."""
    return [as_text(tool.get("tool.json_schema")) for tool in indexed(attributes, "llm.tools")]


def _message(fields: Json) -> Json:
    parts: list[Any] = [_without_prefix(part, "message_content.") for part in indexed(fields, "contents")]
    parts += [part.get("") for part in indexed(fields, "content")]
    calls = [
        {key.rpartition(".")[2]: value for key, value in call.items()}
        for call in indexed(fields, "tool_calls")
    ]
    if name := word(fields, "function_call_name", "function_call.name"):
        arguments = first(fields, "function_call_arguments_json", "function_call.arguments")
        calls.append({"name": name, "arguments": arguments})
    lists = ("contents.", "content.", "tool_calls.", "function_call_", "function_call.")
    own = {key: value for key, value in fields.items() if not key.startswith(lists)}
    return own | {"contents": parts, "tool_calls": calls}


def _without_prefix(fields: Json, prefix: str) -> Json:
    return {key.removeprefix(prefix): value for key, value in fields.items()}
