"""A request as it goes on the wire: in pydantic-ai's terms, with the server's concessions applied."""

from typing import Any, cast

from pydantic_ai.direct import model_request
from pydantic_ai.messages import (
    CachePoint,
    ModelMessage,
    ModelRequest,
    ModelResponse,
    SystemPromptPart,
    UserPromptPart,
)
from pydantic_ai.models import Model, ModelRequestParameters
from pydantic_ai.output import OutputObjectDefinition
from pydantic_ai.settings import ModelSettings
from pydantic_ai.tools import ToolDefinition

from autojudge.gateway.question import Tool
from autojudge.gateway.request import ANSWER_TOOL, Request
from autojudge.gateway.servers import concessions as conceded
from autojudge.gateway.servers.bounds import bounded
from autojudge.gateway.servers.concessions import Form, keywords_in
from autojudge.plumbing.text import to_json
from autojudge.schemas.json_schema import Json, choices_of, transform

_TYPES = {str: "string", bool: "boolean", int: "integer", float: "number", type(None): "null"}


async def send(request: Request, model: Model) -> ModelResponse:
    """Hand the request to a pydantic-ai model, and return its response."""
    return await model_request(
        model,
        messages(request),
        model_settings=model_settings(request),
        model_request_parameters=parameters(request),
        instrument=False,
    )


def form(request: Request) -> Form:
    """Describe the parts of the request that a server may object to."""
    output, options = _output(request), _options(request)
    schemas = [tool.parameters for tool in _tools(request)]
    schemas += [_schema(request)] if output in ("json_schema", "tool") else []
    return Form(
        temperature="temperature" in options,
        reasoning=str(options["thinking"]) if "thinking" in options else None,
        max_tokens=request.max_tokens,
        output=output,
        keywords=keywords_in(map(request.concessions.schema, schemas)),
    )


def changes(request: Request) -> list[str]:
    """Return the concessions that really change this request, as they are recorded with its call."""
    found = [
        change
        for change in sorted(request.concessions.changes)
        if _outline(request) != _outline(request.conceding(request.concessions.minus(change)))
    ]
    found += ["bounded strings and lists after an answer that ran on"] * request.bounded
    limit = request.max_tokens
    return [*found, f"an answer limit of {limit} tokens"] if limit < request.asked_tokens else found


def _outline(request: Request) -> Any:
    settings = _options(request), conceded.MAX_TOKENS in request.concessions
    schemas = [request.question.shape.sent, *(tool.parameters for tool in _tools(request))]
    output = _output(request)
    return (
        settings,
        output,
        output == "tool" and conceded.NO_FORCED_TOOL in request.concessions,
        output == "json_schema" and conceded.SCHEMA_IN_PROMPT in request.concessions,
        output in ("json_schema", "tool") and [request.concessions.schema(schema) for schema in schemas],
    )


def messages(request: Request) -> list[ModelMessage]:
    """Return the conversation. Notes that a concession needs go last, so that the start stays cached."""
    question, output = request.question, _output(request)
    own = [question.own]
    if question.tools and output != "tool":
        own.append(question.prompts.text("tools_missing"))
    if output in ("json_object", "text") or (
        output == "json_schema" and conceded.SCHEMA_IN_PROMPT in request.concessions
    ):
        own.append(question.prompts.text("answer_format", schema=to_json(question.shape.sent)))
    prompt = UserPromptPart("\n\n".join([question.shared, *own]))
    if request.is_marked(batch=request.endpoint.delivery.in_batches):
        prompt = UserPromptPart([question.shared, CachePoint(), "\n\n".join(own)])
    first = ModelRequest([SystemPromptPart(question.system), prompt])
    return [first, *(message for turn in request.turns for message in turn.messages())]


def parameters(request: Request) -> ModelRequestParameters:
    """Return the tools, and the way in which the answer's schema is imposed."""

    def reduced(schema: Json) -> Json:
        return request.concessions.schema(transform(schema, _with_type))

    schema = reduced(_schema(request))
    output = OutputObjectDefinition(schema, name="answer")  # The name is cached too, so it never varies.
    match _output(request):
        case "json_schema":
            return ModelRequestParameters(output_mode="native", output_object=output)
        case "json_object":
            return ModelRequestParameters(
                output_mode="prompted", output_object=output, prompted_output_template=False
            )
        case "text":
            return ModelRequestParameters()
    answer = ToolDefinition(
        name=ANSWER_TOOL, description="Give your answer.", parameters_json_schema=schema, kind="output"
    )
    tools = [
        ToolDefinition(
            name=tool.name, description=tool.description, parameters_json_schema=reduced(tool.parameters)
        )
        for tool in _tools(request)
    ]
    free = conceded.NO_FORCED_TOOL in request.concessions
    return ModelRequestParameters(
        function_tools=tools, output_mode="tool", output_tools=[answer], allow_text_output=free
    )


def model_settings(request: Request) -> ModelSettings:
    """Return the sampling settings, and those that switch off what a library or router would do unasked."""
    endpoint = request.endpoint
    settings = _options(request)
    settings |= {"max_tokens": request.max_tokens, "framing_announcement": "never"}
    extra_body = dict(settings.get("extra_body", {}))
    if conceded.MAX_TOKENS in request.concessions:
        extra_body["max_tokens"] = settings.pop("max_tokens")
    if endpoint.kind == "server" and "thinking" in settings:
        # For a name that it does not know, pydantic-ai would drop `thinking` in silence.
        settings.setdefault("openai_reasoning_effort", settings.pop("thinking") or "none")
    if endpoint.cache_rules.opt_out and not settings.keys() & {"cache", "openai_prompt_cache_options"}:
        extra_body.setdefault("prompt_cache_options", {"mode": "explicit"})
    if endpoint.kind == "provider":
        settings = {"timeout": endpoint.timeout} | settings | {"max_retries": 0}
    if endpoint.kind == "openrouter":
        if settings.get("thinking") == "minimal":  # pydantic-ai would send "low".
            settings.setdefault("openrouter_reasoning", {"effort": settings.pop("thinking"), "enabled": True})
        # By default, OpenRouter may ignore the schema, and cut the middle out of a long prompt.
        settings["openrouter_provider"] = {"require_parameters": True} | settings.get(
            "openrouter_provider", {}
        )
        uncut = {
            "session_id": request.session_id,
            "plugins": [{"id": "context-compression", "enabled": False}],
        }
        extra_body = uncut | extra_body
    return cast(ModelSettings, settings | ({"extra_body": extra_body} if extra_body else {}))


def _with_type(node: Json) -> Json:
    """Give a `const` or an `enum` the type that it implies, since OpenAI's strict mode asks for one."""
    if "type" in node:
        return node
    types = {_TYPES.get(type(choice)) for choice in choices_of(node)}
    return {"type": types.pop()} | node if len(types) == 1 and None not in types else node


def _schema(request: Request) -> Json:
    question, endpoint = request.question, request.endpoint
    imposed_apart = (endpoint.kind == "local" or endpoint.served.self_hosted) and _output(request) != "tool"
    schema = (
        question.own_schema
        if question.own_schema and (imposed_apart or request.is_corrected)
        else question.shape.sent
    )
    return bounded(schema, request.planned_tokens) if request.bounded else schema


def _options(request: Request) -> dict[str, Any]:
    options, concessions = dict(request.options), request.concessions
    if conceded.NO_TEMPERATURE in concessions:
        options.pop("temperature", None)
    if conceded.LOW_REASONING in concessions and options.get("thinking") == "minimal":
        options["thinking"] = "low"
    if conceded.NO_REASONING in concessions:
        options.pop("thinking", None)
    if conceded.NO_REASONING_WITH_TOOLS in concessions and _output(request) == "tool":
        options["thinking"] = False
    return options


def _output(request: Request) -> str:
    """Choose how the answer comes. Not every model takes a format beside tools, so then it is a tool call."""
    concessions, profile = request.concessions, request.endpoint.connect().profile
    tools = conceded.NO_TOOLS not in concessions
    if request.question.tools and tools:
        return "tool"
    if not profile.get("supports_json_schema_output"):
        if tools:
            return "tool"
    elif conceded.NO_JSON_SCHEMA not in concessions:
        return "json_schema"
    if conceded.NO_JSON_OBJECT not in concessions and profile.get("supports_json_object_output"):
        return "json_object"
    return "tool" if tools else "text"


def _tools(request: Request) -> list[Tool]:
    withdrawn = conceded.NO_TOOLS in request.concessions or not request.shows_tools
    return [] if withdrawn else list(request.question.tools)
