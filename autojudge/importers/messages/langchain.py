"""LangChain wraps its messages when it saves them. They are only unwrapped: no class is ever loaded."""

from typing import Any

from autojudge.importers.values import Json, decoded, listed, mapping, records, word

_ROLES = {"human": "user", "ai": "assistant", "user": "user", "assistant": "assistant"}
_ROLES |= {"system": "system", "tool": "tool", "function": "tool", "chat": "user", "remove": "system"}


def unwrapped(value: Any) -> Any:
    """Return the message inside what `dumpd` or `messages_to_dict` gives, or any other value as it is."""
    if not isinstance(value, dict) or "type" not in value:
        return value
    if value["type"] == "constructor" and "lc" in value:
        fields, kind = mapping(value.get("kwargs")), str((listed(value.get("id")) or [""])[-1])
    elif "content" in mapping(value.get("data")) and "content" not in value:
        fields, kind = value["data"], word(value, "type")
    elif word(value, "type").endswith("MessageChunk"):
        fields, kind = value, word(value, "type")
    else:
        return value
    kind = kind.removesuffix("Chunk").removesuffix("Message").lower()
    if kind not in _ROLES:
        return value
    removal = {"content": f"[message {word(fields, 'id')} is removed]"} if kind == "remove" else {}
    return {"content": None} | fields | removal | {"role": word(fields, "role") or _ROLES[kind]}


def conversation(items: list[Any]) -> list[Any]:
    """Return a list of messages, given also as LangGraph's pairs of role and text, or as a model's batch."""
    messages = []
    for item in items:
        match item:
            case [str(role), str() | list() as content] if role in _ROLES:
                messages.append({"role": role, "content": content})
            case [dict(), *_]:
                messages += item
            case _:
                messages.append(item)
    return messages


def with_extras(message: Json) -> Json:
    """Return a message with the calls, reasoning and ending that LangChain keeps in fields of its own."""
    extra, invalid = mapping(message.get("additional_kwargs")), records(message.get("invalid_tool_calls"))
    if not (extra or invalid or message.get("response_metadata")):
        return message
    # The provider's own form of the calls repeats those that LangChain parsed, or failed to.
    calls = [*listed(decoded(message.get("tool_calls"))), *invalid]
    ids = {word(call, "id") for call in records(calls)}
    calls += [
        call for call in records(extra.get("tool_calls")) if "" not in ids and word(call, "id") not in ids
    ]
    kept = {key: extra.get(key) for key in ("reasoning_content", "refusal")}
    kept["function_call"] = None if calls else extra.get("function_call")
    kept["finish_reason"] = word(mapping(message.get("response_metadata")), "finish_reason", "stop_reason")
    return message | {key: value for key, value in kept.items() if value} | {"tool_calls": calls}
