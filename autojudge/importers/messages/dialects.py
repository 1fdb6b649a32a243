"""One message type for every dialect: OpenAI, Anthropic, Gemini, OTel, pydantic-ai and Inspect.

Dialects mix freely inside envelopes, so each part is recognised by its own shape.
"""

from dataclasses import dataclass, replace
from itertools import groupby
from typing import Any, Literal

from autojudge.importers.values import Json, as_text, decoded, first, listed, mapping, records, word
from autojudge.plumbing.text import to_json

REDACTED = "__REDACTED__"

_ROLES = {"developer": "system", "human": "user", "model": "assistant", "ai": "assistant", "function": "tool"}
_ROLES |= {role: role for role in ("system", "user", "assistant", "tool")}
_TEXTS = {"text", "input_text", "output_text", "summary_text", "reasoning_text"}
_CALLS = ("_call", "tool_use")
_RESULTS = ("_call_output", "_call_response", "tool_result", "tool_return")
_CUT_SHORT = {"length", "max_tokens", "content_filter", "error", "refusal", "safety"}
_CUT_SHORT |= {"model_length", "model_context_window_exceeded", "max_output_tokens"}
_CONVERSATION_KEYS = (
    *("messages", "traj", "trajectory", "conversation", "history", "chat_history"),
    *("all_messages", "contents", "input", "items"),
)


@dataclass(frozen=True)
class Part:
    """`text` is a call's arguments or a result's output; `name` is their tool."""

    kind: Literal["text", "reasoning", "call", "result", "placeholder"]
    text: str
    name: str = ""
    call_id: str = ""
    failed: bool = False

    @property
    def has_text(self) -> bool:
        return self.kind != "placeholder" and self.text.strip() not in ("", "{}", REDACTED)


@dataclass(frozen=True)
class Message:
    role: str
    parts: list[Part]
    name: str = ""
    note: str = ""


def said(role: str, content: Any, name: str = "", note: str = "") -> Message:
    return Message(role, read_parts(content), name, note)


def is_message(value: Any) -> bool:
    if not isinstance(value, dict):
        return False
    if word(value, "kind") in ("request", "response"):
        return isinstance(value.get("parts"), list)
    if word(value, "role") or word(value, "type") in _ROLES:
        keys = ("content", "contents", "parts", "tool_calls", "function_call", "refusal", "text")
        return any(key in value for key in keys) or value.keys() <= {"role", "name", "finish_reason"}
    kind = word(value, "type")
    return kind == "reasoning" or kind.endswith(_CALLS + _RESULTS) or isinstance(value.get("parts"), list)


def conversation_in(record: Json) -> list[Any] | None:
    """The list of messages that a request or a record of a run holds."""
    held = (listed(decoded(record.get(key))) for key in _CONVERSATION_KEYS)
    return next((items for items in held if any(map(is_message, items))), None)


def system_prompt(request: Json) -> list[Message]:
    keys = ("system", "system_prompt", "instructions", "system_instruction", "systemInstruction")
    prompt = first(request, *keys) or first(mapping(request.get("config")), *keys)
    return [said("system", mapping(prompt).get("parts", prompt))] if prompt else []


def read_messages(value: Any, role: str) -> list[Message]:
    """The messages in a request, a reply or a list; none if `value` is something else.

    `role` is for messages that name none.
    """
    value = decoded(value)
    if isinstance(value, list):
        if any(map(is_message, value)):
            return [message for item in value for message in read_message(item, role)]
        return [message for item in records(value) if "message" in item for message in _reply(item)]
    if is_message(value):
        return read_message(value, role)
    record = mapping(value)
    if (conversation := conversation_in(record)) is not None:
        return system_prompt(record) + read_messages(conversation, role)
    if is_message(record.get("new_message")):
        return read_message(record["new_message"], role)
    return _reply(record)


def _reply(reply: Json) -> list[Message]:
    if any(map(is_message, listed(reply.get("output")))):
        return read_messages(reply["output"], "assistant")
    choice = next(iter(records(first(reply, "choices", "candidates"))), reply)
    message = first(choice, "message", "content")
    if not is_message(message):
        return []
    return [replace(one, note=_ending(choice) or one.note) for one in read_message(message, "assistant")]


def _ending(record: Json) -> str:
    reason = word(record, "finish_reason", "finishReason", "stop_reason").lower()
    return f"stopped: {reason}" if reason in _CUT_SHORT else ""


def read_message(item: Any, role: str) -> list[Message]:
    """Usually one message; a pydantic-ai request holds those of several roles."""
    if not is_message(item):
        return [said(role, item)]
    if word(item, "kind") == "request":
        return _pydantic_request(item)
    kind = word(item, "type")
    if not word(item, "role") and kind not in _ROLES and "parts" not in item:
        return [said("assistant", item)]
    role = "assistant" if item.get("kind") == "response" else word(item, "role") or _ROLES.get(kind, role)
    role = _ROLES.get(role.strip().lower(), role)
    content = next((item[key] for key in ("parts", "contents", "content", "text") if _given(item, key)), None)
    if role == "tool" and mapping(content).get("type") == "function":
        return []  # LangChain lists the tools on offer as if they were messages.
    parts = read_parts(content)
    if role == "tool" and not any(part.kind == "result" for part in parts):
        return [Message(role, [_result(item, content)])]
    if thought := first(item, "reasoning_content", "reasoning"):
        parts.insert(0, Part("reasoning", as_text(thought)))
    if item.get("refusal"):
        parts.append(Part("text", f"[refusal] {as_text(item['refusal'])}"))
    in_content = {part.call_id for part in parts if part.call_id}
    calls = map(_call, records([*listed(decoded(item.get("tool_calls"))), item.get("function_call") or None]))
    parts += [call for call in calls if call.call_id not in in_content]
    return [Message(role, parts, word(item, "name"), _ending(item))]


def _given(item: Json, key: str) -> bool:
    return item.get(key) not in (None, [])


def _pydantic_request(request: Json) -> list[Message]:
    messages = system_prompt(request)
    for part in records(request["parts"]):
        kind, content = part.get("part_kind"), part.get("content")
        if kind in ("system-prompt", "user-prompt"):
            messages.append(said(kind.removesuffix("-prompt"), content))
        elif kind == "retry-prompt" and part.get("tool_name"):
            messages.append(Message("tool", [replace(_result(part, content), failed=True)]))
        elif kind == "retry-prompt":
            messages.append(said("system", as_text(content), note="output rejected"))
        else:
            messages.append(said("user", part))
    return messages


def read_parts(content: Any) -> list[Part]:
    """Runs of text are joined, as some producers split what others keep whole."""
    parts = [part for item in (content if isinstance(content, list) else [content]) for part in _parts(item)]
    joined: list[Part] = []
    for kind, group in groupby(parts, key=lambda part: part.kind):
        run = list(group)
        joined += [Part("text", "\n".join(part.text for part in run))] if kind == "text" else run
    return joined


def _parts(item: Any) -> list[Part]:
    if item is None or item == "":
        return []
    if not isinstance(item, dict):
        return [Part("placeholder", "[redacted]") if item == REDACTED else Part("text", as_text(item))]
    kind = word(item, "type", "part_kind", "kind").replace("-", "_")
    if kind in ("thinking", "reasoning") or item.get("thought") is True:
        hidden = item.get("redacted") is True
        thought = first(item, *(() if hidden else ("thinking", "reasoning", "text", "content")), "summary")
        return [replace(part, kind="reasoning") for part in read_parts(thought) if part.has_text]
    if kind in _TEXTS or (not kind and "text" in item):
        return _parts(as_text(first(item, "text", "content")))
    if kind == "refusal":
        return [Part("text", f"[refusal] {as_text(item.get('refusal'))}")]
    if kind.endswith(_RESULTS):
        return [_result(item, first(item, "response", "result", "output", "content"))]
    if kind == "function" and "function" in item:
        return [_call(item)]
    if kind.endswith(_CALLS):
        # A tool that the provider ran itself carries its outcome along.
        outcome = first(item, "result", "output", "results", "outputs", "error")
        if kind == "image_generation_call":
            outcome = "[image]"
        call = _call(item)
        return [call, *([replace(_result(item, outcome), name=call.name)] if outcome else [])]
    if call_record := mapping(first(item, "function_call", "functionCall", "toolUse")):
        return [_call(call_record)]
    if response := mapping(first(item, "function_response", "functionResponse", "toolResult")):
        return [_result(response, first(response, "response", "content"))]
    if first(item, "inline_data", "inlineData", "file_data", "fileData"):
        return [Part("placeholder", "[file]")]
    if not kind:
        return [Part("text", to_json(item))]
    text = first(item, "text", "content") if kind != "blob" else None
    if isinstance(text, str):
        return [Part("text", f"[{kind}] {text}")]
    media = ("image", "audio", "video", "file", "document", "blob", "binary", "uri", "redacted", "cache")
    if any(name in kind for name in media) or item.keys() <= {"type", "part_kind", "id"}:
        return [Part("placeholder", f"[{kind}]")]
    return [Part("text", f"[{kind}] {to_json(item)}")]


def _call(call: Json) -> Part:
    call = mapping(call.get("tool_call")) or call
    inner = call | mapping(first(call, "function", "custom", "server_tool_call"))
    name = word(inner, "name", "tool_name", "function_name", "function", "type")
    arguments = first(inner, "arguments", "input", "args", "action", "code", "queries")
    return Part("call", as_text(arguments), name, word(call, "call_id", "tool_call_id", "toolUseId", "id"))


def _result(record: Json, output: Any) -> Part:
    output = record.get("server_tool_call_response", output)
    error = record.get("error")
    problem = as_text(mapping(error).get("message", error)) if error else ""
    text = output_text(output)
    return Part(
        "result",
        text if problem in text else f"{text}\n{problem}".lstrip("\n"),
        word(record, "name", "tool_name", "function"),
        word(record, "tool_call_id", "tool_use_id", "call_id", "toolUseId", "id"),
        failed=bool(error or record.get("is_error"))
        or word(record, "outcome", "status") in ("failed", "denied", "interrupted", "error"),
    )


def output_text(output: Any) -> str:
    """A tool's output is content blocks, or else data that is shown whole."""
    blocks = {*_TEXTS, "image", "image_url", "input_image", "document"}
    keys = {"type", "text", "content", "source", "image", "image_url", "detail", "cache_control"}
    keys |= {"citations", "annotations", "refusal", "internal"}
    items = listed(output)
    if items and all(word(mapping(item), "type") in blocks and item.keys() <= keys for item in items):
        return "\n".join(part.text for part in read_parts(items))
    return as_text(output)
