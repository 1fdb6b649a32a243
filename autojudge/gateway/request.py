"""One request in a question's conversation: what is sent, its size, and its key in the ledger."""

import hashlib
import json
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

from pydantic_ai.messages import (
    BinaryContent,
    CachePoint,
    ModelMessage,
    ModelRequest,
    ModelRequestPart,
    ModelResponse,
    SystemPromptPart,
    ToolCallPart,
    ToolReturnPart,
    UserPromptPart,
)
from pydantic_ai.models import ModelRequestParameters
from pydantic_ai.output import OutputObjectDefinition
from pydantic_ai.tools import ToolDefinition

from autojudge.gateway.question import Image, Question
from autojudge.gateway.servers.endpoint import Endpoint
from autojudge.plumbing.text import BYTES_PER_TOKEN, digest, to_json

ANSWER_TOOL = "final_result"
IMAGE_TOKENS = 2000
_FRAMING_BYTES = 150  # roles and separators, for each message


@dataclass(frozen=True)
class Turn:
    """A reply, and what goes back: a result for each of its tool calls, then a note."""

    response: ModelResponse
    results: tuple[str | Image, ...] = ()
    note: str = ""

    @property
    def calls(self) -> list[ToolCallPart]:
        return self.response.tool_calls

    def content(self) -> list[Any]:
        """Without timestamps and the like, which would defeat replay."""
        calls = [(call.tool_name, call.args, call.tool_call_id) for call in self.calls]
        results = [r if isinstance(r, str) else hashlib.sha256(r.data).hexdigest() for r in self.results]
        return [self.response.text, self.response.thinking, calls, results, self.note]

    def messages(self) -> list[ModelMessage]:
        parts: list[ModelRequestPart] = [
            ToolReturnPart(
                call.tool_name, result if isinstance(result, str) else result.caption, call.tool_call_id
            )
            for call, result in zip(self.calls, self.results, strict=True)
        ]
        for image in self.results:
            if isinstance(image, Image):
                parts.append(UserPromptPart([BinaryContent(image.data, media_type=image.media_type)]))
        if self.note:
            parts.append(UserPromptPart(self.note))
        return [self.response, ModelRequest(parts)]


@dataclass(frozen=True)
class Request:
    question: Question
    endpoint: Endpoint
    max_tokens: int
    repeat: int
    measurement: str
    turns: tuple[Turn, ...] = ()
    must_answer: bool = False  # the tools are withdrawn

    def then(self, turn: Turn, *, must_answer: bool = False) -> Self:
        return replace(self, turns=(*self.turns, turn), must_answer=self.must_answer or must_answer)

    @property
    def options(self) -> dict[str, Any]:
        return self.endpoint.options(self.question.temperature, self.max_tokens)

    @cached_property
    def _prefix(self) -> bytes:
        question = self.question
        tools = [(tool.name, tool.description, tool.parameters) for tool in question.tools]
        return (to_json([tools, question.shape.sent, question.system]) + question.shared).encode()

    @cached_property
    def _tail(self) -> str:
        return to_json([self.question.own, self.must_answer, [turn.content() for turn in self.turns]])

    @cached_property
    def prefix_key(self) -> str:
        """The same for requests that a provider can serve from one cached start."""
        return digest([self.endpoint.url, self.endpoint.name, hashlib.sha256(self._prefix).hexdigest()])

    @property
    def session_id(self) -> str:
        """Sends all requests about one trace to the same provider, and so to the same cache."""
        return hashlib.sha256(self.question.shared.encode()).hexdigest()[:32]

    @cached_property
    def key(self) -> str:
        options = json.dumps(self.options, sort_keys=True, default=str)
        return digest(
            [self.prefix_key, self._tail, options, self.repeat, self.question.draw, self.measurement]
        )

    @cached_property
    def size(self) -> int:
        """In bytes. No tokenizer makes more tokens of a text than it has bytes."""
        images = sum(isinstance(result, Image) for turn in self.turns for result in turn.results)
        framing = _FRAMING_BYTES * (2 + 2 * len(self.turns))
        return (
            len(self._prefix) + len(self._tail.encode()) + framing + images * IMAGE_TOKENS * BYTES_PER_TOKEN
        )

    @property
    def tokens(self) -> int:
        return self.size // BYTES_PER_TOKEN

    def messages(self) -> list[ModelMessage]:
        question = self.question
        prompt = UserPromptPart(f"{question.shared}\n\n{question.own}")
        # Writing to a cache can cost extra, so only a start that will be read again is marked.
        if (question.reused or question.tools) and self.endpoint.kind in ("openrouter", "provider"):
            prompt = UserPromptPart([question.shared, CachePoint(), question.own])
        first = ModelRequest([SystemPromptPart(question.system), prompt])
        return [first, *(message for turn in self.turns for message in turn.messages())]

    def parameters(self) -> ModelRequestParameters:
        schema = self.question.shape.sent
        if not self.question.tools and self.endpoint.connect().profile.get("supports_json_schema_output"):
            output = OutputObjectDefinition(schema, name=self.question.stage)
            return ModelRequestParameters(output_mode="native", output_object=output)
        # Not every model takes a response format beside tools, so the answer is a tool call too.
        answer = ToolDefinition(
            name=ANSWER_TOOL, description="Give your answer.", parameters_json_schema=schema, kind="output"
        )
        tools = [
            ToolDefinition(
                name=tool.name, description=tool.description, parameters_json_schema=tool.parameters
            )
            for tool in (() if self.must_answer else self.question.tools)
        ]
        return ModelRequestParameters(
            function_tools=tools, output_mode="tool", output_tools=[answer], allow_text_output=False
        )
