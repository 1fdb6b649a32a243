"""The questions asked about one trace, each followed through its tool calls to a valid answer."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Iterable, Sequence
from contextlib import asynccontextmanager
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Self, TypeVar, cast

from pydantic_ai.messages import ModelResponse, TextPart

from autojudge.errors import ContextOverflow, TraceFailed
from autojudge.gateway.answers import read_answer
from autojudge.gateway.question import Question
from autojudge.gateway.request import Request, Turn, answer_room
from autojudge.gateway.servers.bounds import repeats_itself
from autojudge.gateway.servers.concessions import SCHEMA_IN_PROMPT
from autojudge.gateway.tool_use import run_tools, uses_tools
from autojudge.plumbing.text import one_line
from autojudge.records import Call
from autojudge.schemas.json_schema import Json

if TYPE_CHECKING:
    from autojudge.gateway.gateway import Gateway

ANSWER_ATTEMPTS = 4

T = TypeVar("T")


class Session:
    """Asks the questions about one trace, and keeps the calls that they took."""

    def __init__(
        self, gateway: "Gateway", subset: str = "", trace_id: str | None = None, repeat: int = 0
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
        """Return the smallest context window among the models, where any is known."""
        windows = [self.learned_window, *(self.gateway.endpoint(model).window for model in models)]
        return min(filter(None, windows), default=None)

    def max_tokens(self, window: int | None) -> int:
        """Return the tokens to keep for an answer in this window."""
        return answer_room(self.settings, window)

    async def ask(self, question: Question) -> Json:
        """Return an answer that fits the question's shape, or raise TraceFailed or RunStopped."""
        await self.gateway.discover([question.model])
        endpoint = self.gateway.endpoint(question.model)
        if endpoint.kind == "local":
            question = replace(question, tools=())
        window = self.window([question.model])
        request = Request(question, endpoint, self.repeat, self.settings.measurement, window)
        replies: list[str] = []
        rounds = rejections = 0
        while True:
            if window and request.tokens + request.planned_tokens > window:
                self.overflowed += replies
                raise ContextOverflow(
                    f"the prompt is too long for the context window of {question.model}: about "
                    f"{request.tokens:,} tokens, and {request.planned_tokens:,} to answer, in {window:,}",
                    window,
                )
            reply = await self.gateway.reply(request.conceding(endpoint.concessions), self)
            replies.append(reply.call.id)
            response = reply.response

            if uses_tools(response) and question.tools and not request.must_answer:
                rounds += 1
                request = run_tools(request, response, last=rounds >= question.tool_rounds)
                continue
            answer, problems = read_answer(response, question.shape)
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
            if response.finish_reason == "length":
                request = _after_cut_off(request, response, problems, last=rejections == ANSWER_ATTEMPTS - 1)
                continue
            if not question.tools and _ignores_schema(answer, question):
                # The server took the schema without imposing it, so the model may never have seen it.
                self.gateway.concede(endpoint, SCHEMA_IN_PROMPT)
            request = request.then(_correction(request, response, problems))

    def labels(self, request: Request) -> dict[str, Any]:
        """Return the fields that a call is filed under."""
        labels = {"subset": self.subset, "trace_id": self.trace_id, "repeat": self.repeat}
        return labels | {"stage": request.question.stage, "judge": request.question.judge}

    def call(self, call_id: str, request: Request, concessions: Sequence[str] = ()) -> Call:
        """Return the record of a call that is about to be made."""
        return Call(
            id=call_id, model=request.endpoint.name, concessions=list(concessions), **self.labels(request)
        )

    @asynccontextmanager
    async def warm_cache(self, request: Request) -> AsyncIterator[bool]:
        """Let one of the requests that share a start go ahead, and yield whether the cache should be warm."""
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
    """Run jobs side by side. A failure waits for the others, whose requests are already paid for."""
    results = await asyncio.gather(*jobs, return_exceptions=True)
    failures = [result for result in results if isinstance(result, BaseException)]
    if failures:
        gravest = min(
            failures, key=lambda e: (isinstance(e, TraceFailed), not isinstance(e, ContextOverflow))
        )
        raise gravest
    return cast(list[T], results)


def _ignores_schema(answer: Any, question: Question) -> bool:
    required = set(question.shape.checked.get("required", ()))
    return not (isinstance(answer, dict) and answer and answer.keys() >= required)


def _after_cut_off(request: Request, response: ModelResponse, problems: list[str], *, last: bool) -> Request:
    """Return the request with twice the answer limit or, if there is no room, with a note to be shorter."""
    before = request.conceding(request.endpoint.concessions)
    after = replace(before, doublings=request.doublings + 1)
    if full := after.max_tokens <= before.max_tokens:
        after = before.then(_correction(request, response, problems))
    # Small models run on for ever, and the servers that people host them on can hold them to bounds.
    runs_on = full or last or repeats_itself(response.text or "")
    return replace(after, bounded=True) if runs_on and request.endpoint.served.self_hosted else after


def _correction(request: Request, response: ModelResponse, problems: list[str]) -> Turn:
    note = request.question.prompts.text("rejected", problems=one_line("; ".join(problems), 600))
    if response.tool_calls and response.finish_reason != "length":
        return Turn(response, ("Rejected.",) * len(response.tool_calls), note)
    # Its start is enough to go on, and is paid for again.
    return Turn(ModelResponse([TextPart(one_line(response.text or "(nothing)", 600))]), note=note)
