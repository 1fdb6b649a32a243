"""Strict modes of the stand-in server. Each refuses, ignores, cuts and wraps as its provider does."""

import json
from dataclasses import dataclass, field

from tests.stand_in import CHARACTERS_A_TOKEN, Error, Lenient


def keywords(schema):
    """Return every (keyword, value, subschema) in a schema."""
    if not isinstance(schema, dict):
        return []
    children = [*schema.get("properties", {}).values(), schema.get("items"), *schema.get("anyOf", [])]
    return [(key, value, schema) for key, value in schema.items()] + [
        k for c in children for k in keywords(c)
    ]


def is_forced(request):
    return request.body.get("tool_choice") not in (None, "auto", "none")


def tokens(request):
    return len(request.text) // CHARACTERS_A_TOKEN


@dataclass
class Anthropic(Lenient):
    """Stands for a recent model: no temperature, no forced tool, and thinking that is bound to the tools."""

    first_tools: dict = field(default_factory=dict)

    def refusal(self, request):
        if "temperature" in request.body:
            return self.error("`temperature` is deprecated for this model.")
        if is_forced(request):
            return self.error('tool_choice: type "tool" and "any" are not supported for this model.')
        tools = self.first_tools.setdefault(json.dumps(request.body["messages"][:2]), list(request.tools))
        if tools != list(request.tools) and any("reasoning_details" in m for m in request.body["messages"]):
            return self.error("The block is bound to a different conversation")
        refused = {"minimum", "maximum", "multipleOf", "minLength", "maxLength", "maxItems", "uniqueItems"}
        for key, value, node in keywords(request.schema) if "response_format" in request.body else ():
            if key in refused | {"oneOf", "not"} or (key == "minItems" and value > 1):
                names = ", ".join(sorted(refused & node.keys())) or key
                where = f"output_config.format.schema: For '{node.get('type')}' type"
                return self.error(f"{where}, properties {names} are not supported")
            if key == "properties" and node.get("additionalProperties") is not False:
                return self.error("For 'object' type, 'additionalProperties' must be explicitly set to false")
        return None

    def error(self, message):
        return Error(
            400, body={"type": "error", "error": {"type": "invalid_request_error", "message": message}}
        )


@dataclass
class OpenRouter(Lenient):
    """Routes by parameters, and relays the errors of the provider behind it."""

    model: str = "anthropic/claude-sonnet-5.5"
    lacks: tuple = ("temperature",)
    has_catalogue: bool = True
    behind: Lenient = field(default_factory=Anthropic)

    def page(self, path):
        names = [
            "temperature",
            "max_tokens",
            "tools",
            "tool_choice",
            "reasoning",
            "response_format",
            "structured_outputs",
        ]
        entry = {
            "id": self.model,
            "context_length": 1_000_000,
            "top_provider": {"context_length": 200_000, "max_completion_tokens": 64_000},
            "supported_parameters": [name for name in names if name not in self.lacks],
            "pricing": {"prompt": "0.0000003", "completion": "0.0000025", "input_cache_read": "0.00000003"},
        }
        return {"data": [entry]} if self.has_catalogue and path == "/v1/models" else None

    def refusal(self, request):
        strict = request.body.get("response_format", {}).get("type") == "json_schema"
        if {*request.body, *["structured_outputs"] * strict} & set(self.lacks):
            return Error(404, "No endpoints found that can handle the requested parameters.")
        if error := self.behind.refusal(request):
            metadata = {"raw": json.dumps(error.body), "provider_name": "Behind"}
            return Error(
                400, body={"error": {"code": 400, "message": "Provider returned error", "metadata": metadata}}
            )
        return None

    def finish(self, request, completion):
        thought = {
            "type": "reasoning.text",
            "text": "Hm.",
            "signature": "abc",
            "format": "anthropic-claude-v1",
        }
        completion["choices"][0]["message"]["reasoning_details"] = [thought]


@dataclass
class Gemini(Lenient):
    """Gives no reason for a refusal, and counts thinking in the total alone."""

    thinking: int = 300

    def refusal(self, request):
        if {key for key, *_ in keywords(request.schema)} & {"pattern", "minLength", "maxLength"}:
            error = {
                "code": 400,
                "message": "Request contains an invalid argument.",
                "status": "INVALID_ARGUMENT",
            }
            return Error(400, body={"error": error} if request.native else [{"error": error}])
        return None

    def finish(self, request, completion):
        completion["usage"].pop("cost", None)
        if not request.native:
            completion["usage"]["total_tokens"] += self.thinking
            request.cost += self.thinking * 2.5e-6


@dataclass
class OpenAI(Lenient):
    """Stands for a reasoning model."""

    tokens_a_minute: int = 30_000
    most_tokens: int = 128_000
    tier: str = "default"

    def refusal(self, request):
        body = request.body
        if "max_tokens" in body and not request.native:
            return Error(400, "Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens' instead.")
        if "temperature" in body:
            return Error(400, "Unsupported value: 'temperature' does not support 0.1 with this model.")
        if request.limit > self.most_tokens:
            most = f"This model supports at most {self.most_tokens} completion tokens"
            return Error(400, f"max_tokens is too large: {request.limit}. {most}.")
        if request.tools and body.get("reasoning_effort") != "none" and not request.native:
            return Error(
                400, "Function tools with reasoning_effort are not supported in /v1/chat/completions."
            )
        for key, *_ in keywords(request.schema):
            if key in ("allOf", "not", "if", "dependentRequired"):
                return Error(400, f"Invalid schema for response_format 'x': '{key}' is not permitted.")
        if (size := tokens(request) + request.limit) > self.tokens_a_minute:
            message = f"Request too large (TPM): Limit {self.tokens_a_minute}, Requested {size}."
            return Error(
                429, body={"error": {"message": message, "type": "tokens", "code": "rate_limit_exceeded"}}
            )
        return None

    def finish(self, request, completion):
        completion["usage"].pop("cost", None)
        completion["service_tier"] = self.tier


@dataclass
class SelfHosted(Lenient):
    window: int = 8192
    model: str = "any"

    def finish(self, request, completion):
        completion["usage"].pop("cost", None)


@dataclass
class Ollama(SelfHosted):
    """Cuts a long prompt in silence. `keeps` is how many tokens it then says it read."""

    tells_window: bool = True
    keeps: int | None = None
    loaded: bool = False

    def page(self, path):
        self.loaded |= path == "/api/generate"
        models = [{"name": f"{self.model}:latest", "context_length": self.window}] * self.loaded
        pages = {"/api/ps": {"models": models}, "/api/generate": {"done": True}}
        return pages.get(path) if self.tells_window else None

    def refusal(self, request):
        if request.body.get("reasoning_effort") == "minimal":
            return Error(400, "invalid reasoning value: 'minimal'")
        return Error(400, f"{self.model} does not support tools") if request.tools else None

    def finish(self, request, completion):
        super().finish(request, completion)
        if tokens(request) > self.window:
            request.fault, usage = "cut", completion["usage"]
            usage["prompt_tokens"] = self.keeps or self.window // 2 + 2
            usage |= {"total_tokens": usage["prompt_tokens"] + request.written, "prompt_tokens_details": None}


@dataclass
class LlamaCpp(SelfHosted):
    """Runs without --jinja, and so without tools."""

    def page(self, path):
        listed = {"data": [{"id": self.model, "meta": {"n_ctx_train": 131_072}}]}
        return {"/props": {"default_generation_settings": {"n_ctx": self.window}}, "/v1/models": listed}.get(
            path
        )

    def refusal(self, request):
        if request.tools:
            return Error(500, "tools param requires --jinja flag")
        if tokens(request) > self.window:
            return Error(
                400,
                f"request ({tokens(request)} tokens) exceeds the context size ({self.window} tokens)",
            )
        return None


@dataclass
class VLLM(SelfHosted):
    """Has no tool parser, and a template that opens the think tag."""

    tells_window: bool = True

    def page(self, path):
        listed = {"data": [{"id": self.model, "max_model_len": self.window}]}
        return listed if path == "/v1/models" and self.tells_window else None

    def refusal(self, request):
        if request.tools:
            return Error(400, 'tool_choice="required" requires --tool-call-parser to be set')
        if request.limit > self.window:
            most = f"max_model_len=max_total_tokens={self.window}"
            return Error(400, f"max_completion_tokens={request.limit} cannot be greater than {most}.")
        if (size := tokens(request) + request.limit) > self.window:
            message = (
                f"This model's maximum context length is {self.window} tokens. However, you requested {size}."
            )
            return Error(
                400, body={"object": "error", "message": message, "type": "BadRequestError", "code": 400}
            )
        return None

    def finish(self, request, completion):
        super().finish(request, completion)
        message = completion["choices"][0]["message"]
        message["content"] = f'Perhaps {{"step": 99}}? No, {{not that}}.</think>\n\n{message["content"]}'


@dataclass
class LMStudio(SelfHosted):
    def page(self, path):
        loaded = [{"id": self.model, "config": {"context_length": self.window}}]
        models = [{"key": self.model, "max_context_length": 131_072, "loaded_instances": loaded}]
        return {"models": models} if path == "/api/v1/models" else {"error": "Unexpected endpoint or method."}

    def refusal(self, request):
        if isinstance(request.body.get("tool_choice"), dict):
            return Error(400, body={"error": "Invalid tool_choice type: 'object'."})
        if request.body.get("response_format", {}).get("type") == "json_object":
            return Error(400, body={"error": "'response_format.type' must be 'json_schema' or 'text'"})
        if tokens(request) > self.window:
            sizes = f"(n_keep: {tokens(request)}>= n_ctx: {self.window})"
            return Error(400, body={"error": f"The prompt is greater than the context length {sizes}"})
        return None


class DeepSeek(Lenient):
    def refusal(self, request):
        kind = request.body.get("response_format", {}).get("type")
        if kind == "json_schema":
            return Error(400, "This response_format type is unavailable now")
        if kind == "json_object" and "json" not in request.prompt.lower():
            return Error(400, "Prompt must contain the word 'json' in some form.")
        return None


class OllamaCloud(Lenient):
    """Takes a schema and ignores it, so the model knows only what its prompt says."""

    def finish(self, request, completion):
        message = completion["choices"][0]["message"]
        if not request.tools:
            fenced = f"Here it is:\n```json\n{message['content']}\n```\nI hope that helps."
            message["content"] = fenced if request.prompted_schema else "It went wrong somewhere."


MODES = {
    mode.__name__.lower(): mode
    for mode in (
        OpenRouter,
        Anthropic,
        Gemini,
        OpenAI,
        Ollama,
        OllamaCloud,
        LlamaCpp,
        VLLM,
        LMStudio,
        DeepSeek,
    )
}
