"""Running the tools that a model calls, within the room that its window has left."""

from pydantic_ai.messages import ModelResponse, ToolCallPart

from autojudge.gateway.answers import read_object
from autojudge.gateway.question import IMAGE_TOKENS, Image, Question
from autojudge.gateway.request import ANSWER_TOOL, Request, Turn
from autojudge.plumbing.text import head
from autojudge.schemas.output import Shape

MOST_RESULT_TOKENS = 6000
LEAST_RESULT_TOKENS = 250
RETRY_TOKENS = 400  # kept free for a rejected answer and its correction


def uses_tools(response: ModelResponse) -> bool:
    """Say whether the response calls tools, and gives no answer yet."""
    names = {call.tool_name for call in response.tool_calls}
    return bool(names) and ANSWER_TOOL not in names and response.finish_reason != "length"


def run_tools(request: Request, response: ModelResponse, *, last: bool) -> Request:
    """Return the next request. The results share half of the room that is left, to allow another round."""
    calls = response.tool_calls
    tokens = 2 * MOST_RESULT_TOKENS
    if request.window:
        used = request.then(Turn(response, ("",) * len(calls))).tokens + request.planned_tokens + RETRY_TOKENS
        tokens = min(tokens, (request.window - used) // 2)
    share = min(MOST_RESULT_TOKENS, tokens // len(calls))
    results = tuple(_run_tool(request.question, call, share) for call in calls)
    last = last or tokens < 2 * LEAST_RESULT_TOKENS
    note = request.question.prompts.text("tools_closed") if last else ""
    return request.then(Turn(response, results, note), must_answer=last)


def _run_tool(question: Question, call: ToolCallPart, tokens: int) -> str | Image:
    if tokens < LEAST_RESULT_TOKENS:
        return "No room."
    if not (tool := next((tool for tool in question.tools if tool.name == call.tool_name), None)):
        return "There is no such tool."
    arguments, problems = read_object(call.args or {}, Shape.of(tool.parameters))
    if problems:
        return head(f"Invalid arguments: {'; '.join(problems)}", tokens)
    result = tool.run(arguments, tokens)
    return "No room for an image." if isinstance(result, Image) and tokens < IMAGE_TOKENS else result
