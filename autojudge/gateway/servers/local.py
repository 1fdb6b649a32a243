"""`local:HF_ID`: a model that runs in this process, on mistralrs."""

import asyncio
import importlib.util
import json
import os
import threading
from functools import cache, partial
from pathlib import Path
from typing import Any

from pydantic_ai.exceptions import ModelRequestRejectedError
from pydantic_ai.messages import ModelMessage, ModelResponse, SystemPromptPart, TextPart, UserPromptPart
from pydantic_ai.models import Model
from pydantic_ai.models.function import AgentInfo, FunctionModel
from pydantic_ai.usage import RequestUsage

from autojudge.errors import InputError, RunStopped
from autojudge.plumbing.files import read_json
from autojudge.plumbing.text import one_line
from autojudge.schemas.json_schema import Json, transform

# (characters a string, items a list), tried in turn until the longest answer fits the token limit.
_BOUNDS = ((1200, 8), (600, 4), (240, 3), (120, 2), (60, 2), (30, 1))
_SHORT_FIELDS = {"name": 24, "quote": 60}
_TOKENS_A_CHARACTER = 2
_one_at_a_time = threading.Lock()


def check(model_id: str) -> None:
    if not importlib.util.find_spec("mistralrs"):
        raise InputError(f'local:{model_id} needs the "local" extra: pip install ".[local]"')
    window(model_id)


@cache
def window(model_id: str) -> int | None:
    size: int | None = read_json(_download(model_id, "config.json") / "config.json").get(
        "max_position_embeddings"
    )
    return size


def model(model_id: str) -> Model:
    async def answer(messages: list[ModelMessage], info: AgentInfo) -> ModelResponse:
        return await asyncio.to_thread(_answer, model_id, messages, info)

    return FunctionModel(answer, model_name=model_id)


def _download(model_id: str, *patterns: str) -> Path:
    if Path(model_id).is_dir():
        return Path(model_id)
    from huggingface_hub import constants, snapshot_download
    from huggingface_hub.utils import disable_progress_bars  # type: ignore[attr-defined]

    constants.HF_HUB_DISABLE_TELEMETRY = True
    disable_progress_bars()
    try:
        return Path(snapshot_download(model_id, allow_patterns=list(patterns), ignore_patterns=["*/*"]))
    except Exception as error:  # The hub's client raises its own, httpx's and the system's.
        raise InputError(
            f"local:{model_id}: not a folder, and not downloaded: {one_line(error, 200)}"
        ) from None


@cache
def _runner(model_id: str) -> Any:
    from mistralrs import ModelDType, Runner, Which

    folder = _download(model_id, "*.json", "*.safetensors", "*.jinja")
    try:
        return Runner(which=Which.Plain(model_id=str(folder), dtype=ModelDType.F32), token_source="none")
    except ValueError as error:
        raise RunStopped(f"local:{model_id}: could not be loaded: {one_line(error)}") from None


def _answer(model_id: str, messages: list[ModelMessage], info: AgentInfo) -> ModelResponse:
    os.environ.setdefault("RUST_LOG", "off")  # It logs to standard output, where --json writes.
    from mistralrs import ChatCompletionRequest

    settings = info.model_settings or {}
    output = info.model_request_parameters.output_object
    assert output is not None, "the gateway offers a local model no tools"
    roles = {SystemPromptPart: "system", UserPromptPart: "user", TextPart: "assistant"}
    request = ChatCompletionRequest(
        model="default",
        messages=[
            {"role": roles[type(part)], "content": part.content}
            for message in messages
            for part in message.parts
            if isinstance(part, SystemPromptPart | UserPromptPart | TextPart)
        ],
        max_tokens=settings["max_tokens"],
        temperature=settings.get("temperature"),
        grammar_type="json_schema",
        grammar=json.dumps(bounded(output.json_schema, settings["max_tokens"])),
    )
    with _one_at_a_time:
        runner = _runner(model_id)
        try:
            reply = runner.send_chat_completion_request(request)
        except ValueError as error:
            raise ModelRequestRejectedError(model_id, str(error)) from None
    return ModelResponse(
        parts=[TextPart(reply.choices[0].message.content or "")],
        usage=RequestUsage(
            input_tokens=reply.usage.prompt_tokens, output_tokens=reply.usage.completion_tokens
        ),
        finish_reason="length" if reply.choices[0].finish_reason == "length" else "stop",
    )


def bounded(schema: Json, max_tokens: int) -> Json:
    """Bound every string, list and number: left free, a small model writes until the token limit."""
    for characters, items in _BOUNDS:
        result: Json = transform(schema, partial(_bound, characters=characters, items=items))
        if _longest(result) * _TOKENS_A_CHARACTER <= max_tokens:
            break
    return result | {"x-guidance": {"whitespace_flexible": False}}


def _bound(node: Json, characters: int, items: int) -> Json:
    if not {"type", "enum", "const", "anyOf", "oneOf", "allOf", "properties"} & node.keys():
        node = node | {"type": "string"}
    kinds = node.get("type", "object" if "properties" in node else ())
    limits: Json = {}
    if "string" in kinds and not {"enum", "const", "format"} & node.keys():
        limits["maxLength"] = max(
            min(characters, node.get("maxLength", characters)), node.get("minLength", 0)
        )
    if "array" in kinds:
        limits["items"] = node.get("items", {})
        limits["maxItems"] = node.get("maxItems", max(items, node.get("minItems", 0)))
    if "integer" in kinds or "number" in kinds:
        limits |= {"minimum": node.get("minimum", -(10**9)), "maximum": node.get("maximum", 10**9)}
        limits["multipleOf"] = node.get("multipleOf", 1 if "integer" in kinds else 0.01)
    if "object" in kinds:
        limits["additionalProperties"] = False
        limits["properties"] = {
            name: {"maxLength": _SHORT_FIELDS[name]} | field if name in _SHORT_FIELDS else field
            for name, field in node.get("properties", {}).items()
        }
    return {key: value for key, value in node.items() if key != "uniqueItems"} | limits


def _longest(node: Any) -> int:
    """Return the most characters that the model is free to choose. Keys and punctuation take few tokens."""
    if not isinstance(node, dict):
        return 0
    fields = sum(4 + _longest(field) for field in node.get("properties", {}).values())
    branches = max(map(_longest, node.get("anyOf", [])), default=0)
    return int(
        fields + branches + node.get("maxLength", 0) + node.get("maxItems", 0) * _longest(node.get("items"))
    )
