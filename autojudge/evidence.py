"""Quotations: the form in which models give them, and the check that they are really there."""

import re
from collections.abc import Iterable

from autojudge.records import Evidence
from autojudge.schemas.json_schema import MARK, Json, record
from autojudge.trace import Trace

EVIDENCE: Json = {"type": "array", "items": record(step={MARK: "step"}, quote={"type": "string"})}


def locate(quote: str, text: str) -> tuple[int, int] | None:
    """Where the quotation stands. Only white space, and quote marks or dots around it, may differ."""
    for candidate in (quote.strip(), re.sub(r"""\A(\.\.\.|[…"“”'\s])+|(\.\.\.|[…"“”'\s])+\Z""", "", quote)):
        if not (words := candidate.split()):
            return None
        if (start := text.find(candidate)) >= 0:
            return start, start + len(candidate)
        if all(word in text for word in words) and (
            found := re.search(r"\s+".join(map(re.escape, words)), text)
        ):
            return found.span()
    return None


def check_evidence(cited: Iterable[Json], trace: Trace) -> list[Evidence]:
    checked = []
    for item in cited:
        step = trace.step(item["step"])
        span = locate(item["quote"], step.text) if step else None
        start, end = span or (None, None)
        checked.append(Evidence(**item, verified=span is not None, start=start, end=end))
    return checked
