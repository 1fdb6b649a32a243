"""Telling apart the ways in which a request fails: what to do next, and whether it may have been billed."""

import re
from dataclasses import dataclass
from typing import Any, Literal

from pydantic_ai import exceptions as library

from autojudge.gateway.servers.endpoint import RawReply
from autojudge.plumbing.environment import redact
from autojudge.plumbing.text import encodable, one_line

Kind = Literal["transient", "unreachable", "throttled", "overflow", "refused", "fatal"]

_OVERFLOW = re.compile(
    r"context[ _](length|size|window)|prompt is too long|maximum number of tokens|maximum model length",
    re.IGNORECASE,
)
_WINDOW = re.compile(
    r"(?:n_ctx\W+|maximum (?:context|model) length (?:is|of) |context size \(|tokens > |allowed \()(\d+)"
)
_UNKNOWN_MODEL = re.compile(r"not a valid model|model_not_found|unknown model|invalid model", re.IGNORECASE)


@dataclass(frozen=True)
class Fault:
    kind: Kind
    message: str
    billed: bool | None = False  # None: nobody can tell
    retry_after: float | None = None
    window: int | None = None


def diagnose(error: Exception, raw: RawReply) -> Fault:
    if isinstance(error, TimeoutError):
        return Fault("transient", "no answer before the deadline", billed=None)
    stated = raw.body.get("error") if isinstance(raw.body, dict) else None
    details = f"{error} {stated or ''}"
    status = _status(error, stated)
    said = stated.get("message", stated) if isinstance(stated, dict) else stated or error
    message = one_line(encodable(redact(f"HTTP {status}: {said}" if status else str(said))))
    retry_after = getattr(error, "retry_after", None)

    if status == 402 or isinstance(error, library.ModelQuotaExceededError):
        if retry_after is not None or "in_flight_budget" in details:
            return Fault("throttled", message, retry_after=retry_after)
        return Fault("fatal", f"the credit is spent ({message})")
    if status == 429 or isinstance(error, library.ModelRateLimitError):
        return Fault("throttled", message, retry_after=retry_after)
    if status == 401 or isinstance(error, library.ModelAuthenticationError):
        return Fault("fatal", f"the key was refused ({message})")
    if status == 404 or isinstance(error, library.ModelNotFoundError) or _UNKNOWN_MODEL.search(details):
        return Fault("fatal", f"the model or URL is unknown ({message})")
    if (
        status == 413
        or isinstance(error, library.ModelContextWindowExceededError)
        or _OVERFLOW.search(details)
    ):
        window = _WINDOW.search(details)
        return Fault("overflow", message, window=int(window[1]) if window else None)
    if isinstance(error, library.UserError):
        return Fault("fatal", message)
    if status in (400, 403, 422) or isinstance(error, library.ModelRequestRejectedError):
        return Fault("refused", message)
    if isinstance(error, library.ModelConnectionError) and error.phase in ("connect", "pool"):
        return Fault("unreachable", message)
    # A server that states an error does not bill for it. A reply that broke off says nothing either way.
    return Fault("transient", message, billed=False if status or stated else None, retry_after=retry_after)


def _status(error: Exception, stated: Any) -> int | None:
    """Errors also arrive inside an HTTP 200, with their status as their code."""
    code = stated.get("code") if isinstance(stated, dict) else None
    status = getattr(error, "status_code", None)
    return next((value for value in (status, code) if isinstance(value, int) and value >= 400), None)
