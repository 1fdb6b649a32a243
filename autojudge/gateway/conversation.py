"""One question, followed through its tool calls and corrections to a valid answer."""

from collections.abc import Awaitable, Callable
from dataclasses import replace
from typing import Any

from pydantic_ai.messages import ModelResponse, TextPart

from autojudge.errors import ContextOverflow, TraceFailed
from autojudge.gateway.answers import read_answer
from autojudge.gateway.exchange import Reply
from autojudge.gateway.question import Question
from autojudge.gateway.request import Request, Turn
from autojudge.gateway.servers.bounds import repeats_itself
from autojudge.gateway.servers.concessions import SCHEMA_IN_PROMPT
from autojudge.gateway.servers.endpoint import Endpoint
from autojudge.gateway.session import Session
from autojudge.gateway.tool_use import run_tools, uses_tools
from autojudge.plumbing.text import one_line
from autojudge.schemas.json_schema import Json
from autojudge.schemas.validation import explain

ANSWER_ATTEMPTS = 4


async def converse(
    question: Question,
    session: Session,
    reply_to: Callable[[Request, Session], Awaitable[Reply]],
    concede: Callable[[Endpoint, str], None],
) -> Json:
    """Return an answer that fits the question's shape, or raise TraceFailed or RunStopped."""
    endpoint = session.gateway.endpoint(question.model)
    if endpoint.kind == "local":
        question = replace(question, tools=())
    window = session.window([question.model])
    request = Request(question, endpoint, session.repeat, session.settings.measurement, window)
    replies: list[str] = []
    rounds = rejections = 0
    while True:
        if window and request.tokens + request.planned_tokens > window:
            session.overflowed += replies
            raise ContextOverflow(
                f"the prompt is too long for the context window of {question.model}: about "
                f"{request.tokens:,} tokens, and {request.planned_tokens:,} to answer, in {window:,}",
                window,
            )
        reply = await reply_to(request.conceding(endpoint.concessions), session)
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
            session.gateway.forget(replies)
            who = question.judge or question.stage
            raise TraceFailed(f"{who}: {explain(problems)}", "refused" if refused else "invalid_answer")
        if response.finish_reason == "length":
            request = _after_cut_off(request, response, problems, last=rejections == ANSWER_ATTEMPTS - 1)
            continue
        if not question.tools and endpoint.kind != "local" and _ignores_schema(answer, question):
            # The server took the schema without imposing it, so the model may never have seen it.
            concede(endpoint, SCHEMA_IN_PROMPT)
        request = request.then(_correction(request, response, problems))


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
