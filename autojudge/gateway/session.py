"""The questions asked about one trace, each followed through its tool calls to a valid answer."""

import asyncio
import json
import re
from collections.abc import AsyncIterator, Awaitable, Iterable
from contextlib import asynccontextmanager
from dataclasses import replace
from typing import Any, NoReturn, Self, TypeVar, cast

from pydantic_ai.messages import ModelResponse, TextPart, ToolCallPart

from autojudge.errors import ContextOverflow, TraceFailed
from autojudge.gateway.gateway import Gateway
from autojudge.gateway.question import Image, Question
from autojudge.gateway.request import ANSWER_TOOL, IMAGE_TOKENS, Request, Turn
from autojudge.plumbing.text import all_encodable, head, one_line
from autojudge.records import Call
from autojudge.schemas.json_schema import Json, restore_enums
from autojudge.schemas.output import Shape

ANSWER_ATTEMPTS = 4
MOST_RESULT_TOKENS = 6000
LEAST_RESULT_TOKENS = 250
RETRY_TOKENS = 400  # kept free for a rejected answer and its correction

T = TypeVar("T")


class Session:
    def __init__(
        self, gateway: Gateway, subset: str = "", trace_id: str | None = None, repeat: int = 0
    ) -> None:
        self.gateway = gateway
        self.settings = gateway.settings
        self.subset, self.trace_id, self.repeat = subset, trace_id, repeat
        self.rank = next(gateway.ranks)
        self.expected_calls = 1  # how much the budget keeps for this trace once it is begun
        self.calls: list[Call] = []
        self.learned_window: int | None = None  # from a provider's refusal
        self._warming: dict[str, asyncio.Event] = {}
        self.overflowed: list[str] = []  # calls that led to an overflow

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.gateway.budget.release(self)

    def window(self, models: Iterable[str]) -> int | None:
        """The smallest context window among the models, where any is known."""
        windows = [self.learned_window, *(self.gateway.endpoint(model).window for model in models)]
        return min(filter(None, windows), default=None)

    def max_tokens(self, window: int | None) -> int:
        return min(self.settings.max_tokens, window // 4) if window else self.settings.max_tokens

    async def ask(self, question: Question) -> Json:
        """An answer that fits the question's shape. Raises TraceFailed or RunStopped."""
        endpoint = self.gateway.endpoint(question.model)
        if endpoint.kind == "local":
            question = replace(question, tools=())
        window = self.window([question.model])
        request = Request(question, endpoint, self.max_tokens(window), self.repeat, self.settings.measurement)
        replies: list[str] = []
        rounds = rejections = 0
        while True:
            if window and request.tokens + request.max_tokens > window:
                self.overflowed += replies
                raise ContextOverflow(
                    f"the prompt is too long for the context window of {question.model}: about "
                    f"{request.tokens:,} tokens, and {request.max_tokens:,} to answer, in {window:,}",
                    window,
                )
            response = await self.gateway.reply(request, self)
            replies.append(self.calls[-1].id)

            if _uses_tools(response) and question.tools and not request.must_answer:
                rounds += 1
                request = _run_tools(request, response, window, last=rounds >= question.tool_rounds)
                continue
            answer, problems = _read_answer(response, question.shape)
            if not problems:
                return answer
            rejections += 1
            refused = response.finish_reason == "content_filter"
            if refused or rejections >= ANSWER_ATTEMPTS:
                self.gateway.forget(replies)
                who = question.judge or question.stage
                raise TraceFailed(
                    f"{who}: {one_line('; '.join(problems))}", "refused" if refused else "invalid_answer"
                )
            request = request.then(_correction(response, problems))

    def labels(self, request: Request) -> dict[str, Any]:
        """What a call is filed under."""
        labels = {"subset": self.subset, "trace_id": self.trace_id, "repeat": self.repeat}
        return labels | {"stage": request.question.stage, "judge": request.question.judge}

    @asynccontextmanager
    async def warm_cache(self, request: Request) -> AsyncIterator[bool]:
        """Of the requests that share a start, one goes ahead. Yields whether the cache should be warm."""
        if not request.question.reused:
            yield bool(request.turns)
        elif warmed := self._warming.get(request.prefix_key):
            await warmed.wait()
            yield True
        else:
            warmed = self._warming[request.prefix_key] = asyncio.Event()
            try:
                yield False
            finally:
                warmed.set()


async def all_of(jobs: Iterable[Awaitable[T]]) -> list[T]:
    """Run side by side. A failure waits for the others, whose requests are already paid for."""
    results = await asyncio.gather(*jobs, return_exceptions=True)
    failures = [result for result in results if isinstance(result, BaseException)]
    if failures:
        gravest = min(
            failures, key=lambda e: (isinstance(e, TraceFailed), not isinstance(e, ContextOverflow))
        )
        raise gravest
    return cast(list[T], results)


def _uses_tools(response: ModelResponse) -> bool:
    names = {call.tool_name for call in response.tool_calls}
    return bool(names) and ANSWER_TOOL not in names and response.finish_reason != "length"


def _run_tools(request: Request, response: ModelResponse, window: int | None, *, last: bool) -> Request:
    """The results share half of the room that is left, so that there is room for another round."""
    calls = response.tool_calls
    tokens = 2 * MOST_RESULT_TOKENS
    if window:
        used = request.then(Turn(response, ("",) * len(calls))).tokens + request.max_tokens + RETRY_TOKENS
        tokens = min(tokens, (window - used) // 2)
    share = min(MOST_RESULT_TOKENS, tokens // len(calls))
    results = tuple(_run_tool(request.question, call, share) for call in calls)
    last = last or tokens < 2 * LEAST_RESULT_TOKENS
    note = "No more tools can be called. Give your answer now." if last else ""
    return request.then(Turn(response, results, note), must_answer=last)


def _run_tool(question: Question, call: ToolCallPart, tokens: int) -> str | Image:
    if tokens < LEAST_RESULT_TOKENS:
        return "No room."
    if not (tool := next((tool for tool in question.tools if tool.name == call.tool_name), None)):
        return "There is no such tool."
    arguments, problems = _parse(call.args or {}, Shape.of(tool.parameters))
    if problems:
        return head(f"Invalid arguments: {'; '.join(problems)}", tokens)
    result = tool.run(arguments, tokens)
    return "No room for an image." if isinstance(result, Image) and tokens < IMAGE_TOKENS else result


def _read_answer(response: ModelResponse, shape: Shape) -> tuple[Json, list[str]]:
    if response.finish_reason == "length":
        return {}, ["the answer was cut off at the token limit (max_tokens), so it must be shorter"]
    if response.finish_reason == "content_filter":
        return {}, ["the model declined to answer"]
    call = next((call for call in response.tool_calls if call.tool_name == ANSWER_TOOL), None)
    text = re.sub(r"\A```\w*|```\Z", "", (response.text or "").strip())
    return _parse(call.args or {} if call else text, shape)


def _parse(written: str | Json, shape: Shape) -> tuple[Json, list[str]]:
    try:
        value = json.loads(written, parse_constant=_refuse) if isinstance(written, str) else written
        value = restore_enums(all_encodable(value), shape.checked)
    except (ValueError, RecursionError):
        return {}, ["the answer is not a JSON object"]
    return value, shape.problems(value)


def _refuse(constant: str) -> NoReturn:
    raise ValueError(f"{constant} is not JSON")


def _correction(response: ModelResponse, problems: list[str]) -> Turn:
    note = f"That was rejected: {one_line('; '.join(problems), 600)}\nAnswer again, in the required form."
    if response.tool_calls and response.finish_reason != "length":
        return Turn(response, ("Rejected.",) * len(response.tool_calls), note)
    # Its start is enough to go on, and is paid for again.
    return Turn(ModelResponse([TextPart(one_line(response.text or "(nothing)", 600))]), note=note)
