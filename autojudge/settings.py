"""How to judge. Each field is a command-line option or a key of a TOML file, or both."""

import difflib
from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self
from urllib.parse import quote, urlsplit

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    SecretStr,
    ValidationError,
    field_validator,
)

from autojudge.errors import InputError
from autojudge.plumbing.environment import load_dotenv, variable

DEFAULT_MODEL = "google/gemini-3.5-flash-lite"
DEFAULT_META_MODEL = "google/gemini-3.8-flash"
SMALLEST_WINDOW = 4096

_VARIABLES = {
    "model": "AGENT_NODE_MODEL",
    "temperature": "AGENT_NODE_TEMPERATURE",
    "meta_model": "POOL_GEN_MODEL",
    "meta_temperature": "POOL_GEN_TEMPERATURE",
    "base_url": "AUTOJUDGE_BASE_URL",
}


def _not_boolean(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("Input should be a number")
    return value


Count = Annotated[int, BeforeValidator(_not_boolean), Field(ge=1)]
Amount = Annotated[float, BeforeValidator(_not_boolean), Field(ge=0, allow_inf_nan=False)]
Name = Annotated[str, Field(min_length=1)]
Method = Literal["pool", "single", "step-by-step", "binary-search", "cascade"]


class Price(BaseModel, extra="forbid", frozen=True):
    """US dollars a million tokens."""

    input: Amount
    output: Amount
    cached_input: Amount | None = None


class Settings(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, hide_input_in_errors=True)

    model: Name = DEFAULT_MODEL
    meta_model: Name = DEFAULT_META_MODEL
    summary_model: Name | None = None
    cascade_model: Name | None = None
    base_url: SecretStr | None = None
    temperature: Annotated[Amount, Field(le=2)] = 0.1
    meta_temperature: Annotated[Amount, Field(le=2)] = 0.3
    max_tokens: Count = 8192
    reasoning: Literal["off", "minimal", "low", "medium", "high"] | None = None
    provider_settings: dict[str, Any] = {}

    method: Method = "pool"
    pool: Name = "per-trace"
    graph: Literal["parallel", "generated"] = "parallel"
    max_judges: Annotated[Count, Field(le=20)] = 6
    cascade_votes: Annotated[Count, Field(ge=2, le=20)] = 3
    context: Literal["auto", "full", "summary"] = "auto"
    context_window: Annotated[Count, Field(ge=SMALLEST_WINDOW)] | None = None
    measurement: str = ""

    # The rest changes what a run may spend and how fast it goes, but not what it asks.
    store: SecretStr | None = None
    concurrency: Annotated[Count, Field(le=1000)] = 16
    budget: Amount | None = None
    prices: dict[str, Price] = {}
    timeout: Annotated[Amount, Field(gt=0)] = 300
    retry_wait: Amount = 0.25

    @field_validator("base_url")
    @classmethod
    def _is_http(cls, url: SecretStr | None) -> SecretStr | None:
        if url is not None:
            parts = urlsplit(url.get_secret_value())
            if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
                raise ValueError("Input should be a URL such as http://127.0.0.1:8000/v1")
        return url

    @property
    def uses_pool(self) -> bool:
        return self.method in ("pool", "cascade")

    @property
    def slots(self) -> int:
        """A model in this process answers one request at a time."""
        return 1 if self.model.startswith("local:") else self.concurrency

    @classmethod
    def resolve(cls, values: Mapping[str, Any], source: str = "", *, dotenv: bool = True) -> Self:
        """`values` over the environment over the defaults. Errors name `source`."""
        if dotenv:
            load_dotenv()
        given = {key: value for key, value in values.items() if value is not None}
        environment = {key: value for key, name in _VARIABLES.items() if (value := variable(name))}
        merged = _database() | _one_model_for_both(environment) | _one_model_for_both(given)
        try:
            return cls.model_validate(merged)
        except ValidationError as invalid:
            error = invalid.errors()[0]
        key = ".".join(map(str, error["loc"]))
        if error["type"] == "extra_forbidden":
            close = difflib.get_close_matches(key, cls.model_fields, n=1)
            problem = f"unknown key {key!r}" + (f"; did you mean {close[0]!r}?" if close else "")
        else:
            problem = f"{key}: {error['msg'].removeprefix('Value error, ')}"
        if key in environment and key not in given:
            source = _VARIABLES[key]
        raise InputError(f"{source}: {problem}" if source else problem)


def _one_model_for_both(values: dict[str, Any]) -> dict[str, Any]:
    return {"meta_model": values["model"]} | values if "model" in values else values


def _database() -> dict[str, Any]:
    if not (name := variable("DB_NAME")):
        return {}
    user, password = (quote(variable(key) or "", safe="") for key in ("DB_USER", "DB_PASSWORD"))
    host, port = quote(variable("DB_HOST") or "localhost"), quote(variable("DB_PORT") or "5432")
    return {"store": f"postgresql://{user}:{password}@/{quote(name)}?host={host}&port={port}"}
