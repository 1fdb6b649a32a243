"""Telling apart the ways in which a request fails: what to do next, and whether it may have been billed."""

import json
import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Literal

from pydantic_ai import exceptions as library

from autojudge.errors import ContextOverflow
from autojudge.gateway.servers.credentials import mask
from autojudge.plumbing.text import encodable, one_line

Kind = Literal[
    "transient",
    "unreachable",
    "throttled",
    "overflow",  # the prompt, or the prompt with its answer limit, is too long
    "blocked",  # moderation or a guardrail refused this request's content
    "refused",  # a 400, which may be about this request's content or about its form
    "forbidden",  # a 403, which may be about this request's content or about the key
    "unserved",  # OpenRouter has no endpoint that takes all the parameters and suits the account
    "fatal",  # no request would fare better
]


def _pattern(pattern: str) -> re.Pattern[str]:
    return re.compile(pattern, re.IGNORECASE)


_OVERFLOW = _pattern(
    r"context[ _](length|size|window)|prompt is too long|maximum number of tokens"
    r"|max(imum model length|_model_len)"
)
_WINDOW = _pattern(
    r"(?:n_ctx\W+|maximum (?:context|model) length (?:is|of) |context size \(|tokens > |allowed \("
    r"|max_model_len=(?:max_total_tokens=)?)(\d+)"
)
_RATE_LIMIT_SIZE = _pattern(r"Limit:? (\d+), Requested:? (\d+)")
_UNKNOWN_MODEL = _pattern(r"not a valid model|model_not_found|unknown model|invalid model")
_UNSERVED = _pattern(r"No endpoints found (that can handle|that support|matching your data policy)")
_BLOCKED = _pattern(
    r"moderat|flagged|guardrail|request blocked|content.(policy|filter|management)"
    r"|usage polic|prohibited|\brefusal\b"
)
_BAD_KEY = _pattern(r"api.key (is )?(not valid|invalid|expired)|(invalid|incorrect|valid) api.key|key limit")
_NO_CREDIT = _pattern(r"credit balance|insufficient.(quota|credit|balance)")


@dataclass(frozen=True)
class Fault:
    """Why a request gave no usable answer."""

    kind: Kind
    message: str
    billed: bool | None = False  # None: nobody can tell
    retry_after: float | None = None
    window: int | None = None

    def as_overflow(self) -> ContextOverflow:
        """Return the error that tells a method to try again with a shorter prompt."""
        start = "the prompt is too long for the model's context window"
        message = self.message if self.message.startswith(start) else f"{start} ({self.message})"
        return ContextOverflow(message, self.window)


def stated_error(body: Any) -> Any:
    """Return the error in a reply's body, wherever it stands. It can come with HTTP 200."""
    match body:
        case {"error": error} if error:
            return error
        case {"choices": [{"error": dict() as error}, *_]}:
            return error
        case [first, *_]:  # Gemini's compatible endpoint
            return stated_error(first)
        case {"message": str()}:  # older vLLM, and the errors that pydantic-ai has unwrapped
            return body
    return None


def diagnose(error: Exception | None, body: Any, secrets: Iterable[str]) -> Fault:
    """Sort a failure, from the exception that pydantic-ai raised, if any, and the reply's JSON body.

    All of a server's errors come in here, so this is where the `secrets` that it was sent are masked.
    """
    if isinstance(error, TimeoutError):
        return Fault("transient", "no answer before the deadline", billed=None)
    stated = stated_error(body) or stated_error(getattr(error, "body", None))
    status = _status(error, stated)
    said = _message(stated) if stated else str(error or "the provider failed in the middle of its answer")
    message = one_line(encodable(f"HTTP {status}: " * bool(status) + mask(said, secrets)), 600)
    metadata = stated.get("metadata") if isinstance(stated, dict) else None
    metadata = metadata if isinstance(metadata, dict) else {}
    # Not the flagged input, which is a piece of the trace and can say anything.
    details = f"{said} {_without(stated, 'metadata')} {_without(metadata, 'flagged_input', 'patterns')}"
    retry_after = getattr(error, "retry_after", None)

    if status in (None, 400, 403, 422) and (
        _BLOCKED.search(details) or {"reasons", "patterns"} & metadata.keys()
    ):
        return Fault("blocked", message)
    if (size := _RATE_LIMIT_SIZE.search(said)) and "token" in details and int(size[2]) > int(size[1]):
        return Fault("overflow", message, window=int(size[1]))  # No wait would let it through.
    if status == 402 or isinstance(error, library.ModelQuotaExceededError) or _NO_CREDIT.search(details):
        if retry_after is not None or "in_flight_budget" in details:
            return Fault("throttled", message, retry_after=retry_after)
        return Fault("fatal", f"the credit is spent ({message})")
    if status == 429 or isinstance(error, library.ModelRateLimitError):
        return Fault("throttled", message, retry_after=retry_after)
    if status == 403 and not _BAD_KEY.search(details):
        return Fault("forbidden", message)
    if status == 401 or isinstance(error, library.ModelAuthenticationError) or _BAD_KEY.search(details):
        return Fault("fatal", f"the key was refused ({message})")
    if _UNSERVED.search(said):
        return Fault("unserved", message)
    if status == 404 or isinstance(error, library.ModelNotFoundError) or _UNKNOWN_MODEL.search(details):
        return Fault("fatal", f"the model or URL is unknown ({message})")
    if (
        status == 413
        or isinstance(error, library.ModelContextWindowExceededError)
        or _OVERFLOW.search(details)
    ):
        window = _WINDOW.search(details)
        return Fault("overflow", message, window=int(window[1]) if window else None)
    # llama.cpp refuses tools with a 500.
    if status in (400, 422) or isinstance(error, library.ModelRequestRejectedError) or "--jinja" in said:
        return Fault("refused", message)
    if isinstance(error, library.UserError):
        return Fault("fatal", message)
    if isinstance(error, library.ModelConnectionError) and error.phase in ("connect", "pool"):
        return Fault("unreachable", message)
    # A server that states an error does not bill for it. A reply that broke off says nothing either way.
    return Fault("transient", message, billed=False if status or stated else None, retry_after=retry_after)


def _message(stated: Any) -> str:
    """Return an error's words. OpenRouter relays a provider's own as JSON text in `metadata.raw`."""
    match stated:
        case {"message": message, "metadata": {"raw": str() as raw}}:
            with suppress(ValueError):
                raw = _message(stated_error(json.loads(raw)) or raw)
            return f"{message}: {raw}"
        case {"message": message}:
            return str(message)
    return str(stated)


def _without(value: Any, *keys: str) -> Any:
    return {k: v for k, v in value.items() if k not in keys} if isinstance(value, dict) else ""


def _status(error: Exception | None, stated: Any) -> int | None:
    """Return the HTTP status. An error inside an HTTP 200 has it as its code."""
    code = stated.get("code") if isinstance(stated, dict) else None
    status = getattr(error, "status_code", None)
    return next((value for value in (status, code) if isinstance(value, int) and value >= 400), None)
