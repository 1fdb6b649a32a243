"""The providers' own APIs, translated to and from Chat Completions for the stand-in server."""

import json
import re

MARKERS = {"cache_control", "prompt_cache_breakpoint"}


def dialect_of(path):
    """Return the pair of translators for a request's path, or None for Chat Completions."""
    path = path.partition("?")[0]
    if path.endswith("/messages"):
        return from_anthropic, to_anthropic
    if path.endswith("/responses"):
        return from_responses, to_responses
    if path.endswith(":generateContent"):
        model = path.rpartition("/")[2].partition(":")[0]
        return lambda body: from_gemini(body, model), to_gemini
    return None


def _chat(model, messages, *, limit, tools=(), schema=None, **rest):
    body = {"model": model, "messages": messages, "max_tokens": limit}
    if tools:
        body["tools"] = [{"function": {"name": name, "parameters": parameters}} for name, parameters in tools]
    if schema:
        body["response_format"] = {"type": "json_schema", "json_schema": {"schema": schema}}
    return body | {key: value for key, value in rest.items() if value is not None}


def _parts(completion):
    [choice], usage = completion["choices"], completion["usage"]
    calls = [
        (call["id"], call["function"]["name"], json.loads(call["function"]["arguments"]))
        for call in choice["message"].get("tool_calls", [])
    ]
    tokens = (
        usage["prompt_tokens"],
        usage["prompt_tokens_details"]["cached_tokens"],
        usage["completion_tokens"],
    )
    return choice["message"]["content"], calls, choice["finish_reason"] == "length", *tokens


def _text(content):
    return content if isinstance(content, str) else "".join(part.get("text", "") for part in content or [])


def _content(content):
    """Return a message's text, or its parts if one of them is marked for the cache."""
    marked = isinstance(content, list) and any(part.keys() & MARKERS for part in content)
    return content if marked else _text(content)


def _stored(completion):
    return completion["usage"]["prompt_tokens_details"].get("cache_write_tokens", 0)


def from_anthropic(body):
    messages = [{"role": "system", "content": _text(body.get("system"))}]
    for message in body["messages"]:
        blocks = [] if isinstance(message["content"], str) else message["content"]
        messages += [
            {"role": "tool", "content": _text(b["content"])} for b in blocks if b["type"] == "tool_result"
        ]
        messages.append({"role": message["role"], "content": _content(message["content"])})
    return _chat(
        body["model"],
        messages,
        limit=body["max_tokens"],
        tools=[(tool["name"], tool["input_schema"]) for tool in body.get("tools", [])],
        schema=body.get("output_config", {}).get("format", {}).get("schema"),
        temperature=body.get("temperature"),
        tool_choice={"any": "required", "tool": "required"}.get(body.get("tool_choice", {}).get("type")),
    )


def to_anthropic(completion):
    text, calls, cut, read, cached, written = _parts(completion)
    content = [{"type": "tool_use", "id": id, "name": name, "input": given} for id, name, given in calls]
    return {
        "id": completion["id"],
        "type": "message",
        "role": "assistant",
        "model": completion["model"],
        "content": content or [{"type": "text", "text": text}],
        "stop_reason": "max_tokens" if cut else "tool_use" if calls else "end_turn",
        "usage": {
            "input_tokens": read - cached - _stored(completion),
            "cache_read_input_tokens": cached,
            "cache_creation_input_tokens": _stored(completion),
            "output_tokens": written,
        },
    }


def from_responses(body):
    messages = [
        {"role": "tool", "content": _text(item["output"])}
        if item.get("type") == "function_call_output"
        else {"role": item.get("role", "assistant"), "content": _content(item.get("content"))}
        for item in body["input"]
    ]
    return _chat(
        body["model"],
        [{"role": "system", "content": body.get("instructions") or ""}, *messages],
        limit=body.get("max_output_tokens"),
        tools=[(tool["name"], tool["parameters"]) for tool in body.get("tools") or []],
        schema=body.get("text", {}).get("format", {}).get("schema"),
        temperature=body.get("temperature"),
        service_tier=body.get("service_tier"),
        prompt_cache_options=body.get("prompt_cache_options"),
    )


def to_responses(completion):
    text, calls, cut, read, cached, written = _parts(completion)
    output = [
        {
            "type": "function_call",
            "id": f"fc_{id}",
            "call_id": id,
            "name": name,
            "arguments": json.dumps(given),
        }
        for id, name, given in calls
    ]
    content = [{"type": "output_text", "text": text, "annotations": []}]
    message = {
        "type": "message",
        "id": "msg_1",
        "role": "assistant",
        "status": "completed",
        "content": content,
    }
    usage = {"input_tokens": read, "output_tokens": written, "total_tokens": read + written}
    usage |= {
        "input_tokens_details": {"cached_tokens": cached, "cache_write_tokens": _stored(completion)},
        "output_tokens_details": {"reasoning_tokens": 0},
    }
    return {
        "id": completion["id"],
        "object": "response",
        "created_at": completion["created"],
        "model": completion["model"],
        "status": "incomplete" if cut else "completed",
        "incomplete_details": {"reason": "max_output_tokens"} if cut else None,
        "service_tier": completion.get("service_tier"),
        "output": output or [message],
        "usage": usage,
    }


def _from_openapi(schema):
    """Return Gemini's `responseSchema` as a JSON Schema, as far as examples need it."""
    return json.loads(re.sub(r'"type": "[A-Z]+"', lambda found: found[0].lower(), json.dumps(schema)))


def from_gemini(body, model):
    messages = [{"role": "system", "content": _text(body.get("systemInstruction", {}).get("parts"))}]
    for content in body["contents"]:
        results = [part["functionResponse"] for part in content["parts"] if "functionResponse" in part]
        messages += [{"role": "tool", "content": json.dumps(result["response"])} for result in results]
        messages.append({"role": content["role"], "content": _text(content["parts"])})
    config = body.get("generationConfig", {})
    declared = [function for tool in body.get("tools", []) for function in tool["functionDeclarations"]]
    return _chat(
        model,
        messages,
        limit=config.get("maxOutputTokens"),
        tools=[(f["name"], f.get("parametersJsonSchema") or f["parameters_json_schema"]) for f in declared],
        schema=config.get("responseJsonSchema") or _from_openapi(config.get("responseSchema")),
        temperature=config.get("temperature"),
    )


def to_gemini(completion):
    text, calls, cut, read, cached, written = _parts(completion)
    parts = [{"functionCall": {"name": name, "args": given}} for _, name, given in calls] or [{"text": text}]
    usage = {"promptTokenCount": read, "cachedContentTokenCount": cached, "candidatesTokenCount": written}
    return {
        "responseId": completion["id"],
        "modelVersion": completion["model"],
        "candidates": [
            {"content": {"role": "model", "parts": parts}, "finishReason": "MAX_TOKENS" if cut else "STOP"}
        ],
        "usageMetadata": usage | {"totalTokenCount": read + written},
    }
