"""What judging leaves behind. These are stored, so a change here is a change of format."""

from collections.abc import Iterable
from typing import Any, Literal

from pydantic import BaseModel

from autojudge.errors import Cause
from autojudge.trace import StepId


class Call(BaseModel):
    """One request that a provider answered, and may have billed."""

    id: str
    subset: str = ""
    trace_id: str | None = None  # None for a call that serves many traces
    repeat: int = 0
    stage: str
    judge: str = ""
    model: str
    served_model: str | None = None
    input_tokens: int = 0  # the cached ones included
    cached_tokens: int = 0
    output_tokens: int = 0  # reasoning included
    cost_usd: float | None = None
    saved_usd: float | None = None  # what the provider's cache took off the list price
    replayed: bool = False
    started: float = 0
    seconds: float = 0
    fault: str | None = None  # why the reply was of no use


class Evidence(BaseModel):
    """A quotation, and where in the step code found it."""

    step: StepId
    quote: str
    verified: bool
    start: int | None = None
    end: int | None = None


class Finding(BaseModel):
    judge: str
    instructions: str = ""
    score: str | None = None
    justification: str | None = None
    evidence: list[Evidence] = []
    error: str | None = None  # why this judge gave none
    cause: Cause | None = None


class Outcome(BaseModel):
    """Everything about one trace in one repeat."""

    status: Literal["ok", "partial", "failed"]
    verdict: dict[str, Any] | None = None
    evidence: list[Evidence] = []
    findings: list[Finding] = []
    pool: dict[str, Any] | None = None  # in the form of a pool file
    graph: dict[str, list[str]] | None = None
    context: Literal["full", "summary"] | None = None
    agreement: float | None = None
    escalated: bool | None = None
    error: str | None = None
    cause: Cause | None = None
    calls: list[Call] = []


def total(amounts: Iterable[float | None]) -> float | None:
    """Unknown if any part is: a sum that left one out would pass for the whole."""
    every = list(amounts)
    known = [amount for amount in every if amount is not None]
    return float(sum(known)) if len(known) == len(every) else None
