"""Running a `local:` model in this process, on mistralrs."""

import asyncio
import json
import threading
from functools import cache
from typing import Any

import mistralrs
from pydantic_ai.exceptions import ModelRequestRejectedError
from pydantic_ai.messages import ModelMessage, ModelResponse, SystemPromptPart, TextPart, UserPromptPart
from pydantic_ai.models import Model
from pydantic_ai.models.function import AgentInfo, FunctionModel
from pydantic_ai.usage import RequestUsage

from autojudge.errors import RunStopped
from autojudge.gateway.servers.bounds import bounded
from autojudge.gateway.servers.local import download
from autojudge.plumbing.text import one_line

_NO_FREE_WHITESPACE = {"x-guidance": {"whitespace_flexible": False}}
_one_at_a_time = threading.Lock()


def model(model_id: str) -> Model:
    async def answer(messages: list[ModelMessage], info: AgentInfo) -> ModelResponse:
        return await asyncio.to_thread(_answer, model_id, messages, info)

    return FunctionModel(answer, model_name=model_id)


@cache
def _runner(model_id: str) -> Any:
    folder = download(model_id, "*.json", "*.safetensors", "*.jinja")
    try:
        which = mistralrs.Which.Plain(model_id=str(folder), dtype=mistralrs.ModelDType.F32)
        return mistralrs.Runner(which=which, token_source="none")
    except ValueError as error:
        raise RunStopped(f"local:{model_id}: could not be loaded: {one_line(error)}") from None


def _answer(model_id: str, messages: list[ModelMessage], info: AgentInfo) -> ModelResponse:
    settings = info.model_settings or {}
    output = info.model_request_parameters.output_object
    assert output is not None, "the gateway offers a local model no tools"
    roles = {SystemPromptPart: "system", UserPromptPart: "user", TextPart: "assistant"}
    request = mistralrs.ChatCompletionRequest(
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
        grammar=json.dumps(bounded(output.json_schema, settings["max_tokens"]) | _NO_FREE_WHITESPACE),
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
