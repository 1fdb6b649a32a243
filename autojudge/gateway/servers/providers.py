"""Give pydantic-ai's providers what `.env` holds for them, since they look only in `os.environ`."""

import inspect
import os
from typing import Any, cast

from pydantic_ai.models import Model, infer_model
from pydantic_ai.providers import infer_provider_class

from autojudge.plumbing.environment import variable

# The variables for each argument of a provider, where they are not NAME_API_KEY and NAME_BASE_URL.
_VARIABLES = {
    "alibaba": {"api_key": ["ALIBABA_API_KEY", "DASHSCOPE_API_KEY"]},
    "azure": {
        "api_key": ["AZURE_OPENAI_API_KEY"],
        "azure_endpoint": ["AZURE_OPENAI_ENDPOINT"],
        "api_version": ["OPENAI_API_VERSION"],
    },
    "bedrock": {
        "api_key": ["AWS_BEARER_TOKEN_BEDROCK"],
        "aws_access_key_id": ["AWS_ACCESS_KEY_ID"],
        "aws_secret_access_key": ["AWS_SECRET_ACCESS_KEY"],
        "aws_session_token": ["AWS_SESSION_TOKEN"],
        "region_name": ["AWS_DEFAULT_REGION"],
    },
    "cloudflare": {"api_key": ["CLOUDFLARE_API_TOKEN"], "account_id": ["CLOUDFLARE_ACCOUNT_ID"]},
    "cohere": {"api_key": ["CO_API_KEY"]},
    "google": {"api_key": ["GOOGLE_API_KEY", "GEMINI_API_KEY"], "base_url": ["GOOGLE_GEMINI_BASE_URL"]},
    "heroku": {"api_key": ["HEROKU_INFERENCE_KEY"], "base_url": ["HEROKU_INFERENCE_URL"]},
    "huggingface": {"api_key": ["HF_TOKEN"]},
    "snowflake": {"token": ["SNOWFLAKE_TOKEN"], "account": ["SNOWFLAKE_ACCOUNT"]},
    "vercel": {"api_key": ["VERCEL_AI_GATEWAY_API_KEY"]},
}


def provider_model(name: str) -> Model:
    """Return the model PROVIDER:NAME, with any key or address that only `.env` holds."""
    model: Any = _with_dotenv(name)
    if name.startswith("bedrock:"):
        # boto ignores `max_retries`, and would send again what the ledger knows as one call.
        model.client.meta.events.register_first("needs-retry.bedrock-runtime", lambda **_: False)
    return cast(Model, model)


def _with_dotenv(name: str) -> Model:
    provider = name.partition(":")[0]
    if not (given := _arguments_in_dotenv(provider)):
        return infer_model(name)
    try:
        kind = infer_provider_class(provider)
    except ValueError:
        return infer_model(name)  # Its error suggests a known name.
    taken = {key: given[key] for key in given.keys() & inspect.signature(kind).parameters}
    return infer_model(name, lambda _: kind(**taken))


def _arguments_in_dotenv(provider: str) -> dict[str, str | None]:
    stem = provider.removesuffix("-chat").removesuffix("-responses")
    prefix = stem.upper().replace("-", "_")
    usual = {"api_key": [f"{prefix}_API_KEY"], "base_url": [f"{prefix}_BASE_URL"]}
    arguments = {}
    for argument, names in (usual | _VARIABLES.get(stem, {})).items():
        if (name := next(filter(variable, names), None)) and not os.environ.get(name, "").strip():
            arguments[argument] = variable(name)
    return arguments
