"""Reading a judge's finding, and showing findings to the model that weighs them."""

import re
from collections.abc import Callable, Sequence

from autojudge.errors import TraceFailed
from autojudge.evidence import TASK, check_evidence
from autojudge.methods.judging import Judging
from autojudge.plumbing.text import count_tokens, fence, one_line, to_json
from autojudge.records import Evidence, Finding
from autojudge.schemas.json_schema import Json
from autojudge.trace import Trace

QUESTION_CHARACTERS = 250
# The most characters of each text, and around each quotation, tried in turn until the findings fit.
_SIZES = ((10_000, 200), (300, 80), (120, 0), (50, 0), (20, 0))


def finding_of(
    answer: Json | TraceFailed, asked: Finding, trace: Trace, score: Callable[[Json], str]
) -> Finding:
    """Return the finding in a judge's answer, with its quotations checked, or else the judge's failure."""
    if isinstance(answer, TraceFailed):
        return asked.model_copy(update={"error": str(answer), "cause": answer.cause})
    evidence = check_evidence(answer["candidates"], trace)
    return asked.model_copy(
        update={"score": score(answer), "justification": str(answer["answer"]), "evidence": evidence}
    )


def shortfall(findings: Sequence[Finding], askers: str) -> Json:
    """Return the fields that mark an outcome as partial, or none if no judge failed."""
    if not (failed := [finding for finding in findings if finding.error]):
        return {}
    # An outage is the cause to report: it makes a run incomplete.
    first = min(failed, key=lambda finding: finding.cause != "outage")
    error = f"{len(failed)} of {len(findings)} {askers} failed: {first.error}"
    return {"status": "partial", "error": error, "cause": first.cause}


def show_findings(
    findings: Sequence[Finding], judging: Judging, *, opening_only: bool, tokens: int | None = None
) -> str:
    """Return what each judge was asked and found, fenced like the trace, which it quotes.

    To fit in `tokens`, texts are shortened, visibly. No candidate is ever left out.
    """
    for characters, around in _SIZES:
        # A reader of summaries cannot see the steps themselves.
        margin = around if judging.view.mode == "summary" else 0
        sections = [
            (
                f"{finding.judge} | {finding.score or 'failed'}",
                _body(finding, judging.trace, opening_only, characters, margin),
            )
            for finding in findings
        ]
        shown = fence("FINDINGS", sections)
        if tokens is None or count_tokens(shown) <= tokens:
            break
    return shown


def _body(finding: Finding, trace: Trace, opening_only: bool, characters: int, margin: int) -> str:
    asked = finding.instructions
    if opening_only:
        asked = one_line(re.split(r"(?<=[.?])\s+(?=[^a-z])", asked, maxsplit=1)[0], QUESTION_CHARACTERS)
    lines = [f"Asked: {one_line(asked, characters)}"]
    if finding.justification is None:
        return "\n".join([*lines, "This judge gave no finding."])
    lines += [_candidate(candidate, trace, characters, margin) for candidate in finding.evidence]
    return "\n".join([*lines, f"Answer: {one_line(finding.justification, characters)}"])


def _candidate(candidate: Evidence, trace: Trace, characters: int, margin: int) -> str:
    step = trace.step(candidate.step)
    place = f"step {candidate.step}" if step else TASK
    category = f" ({candidate.category})" if candidate.category else ""
    warning = "" if candidate.verified else " UNVERIFIED"
    quote, reason = one_line(candidate.quote, characters), one_line(candidate.reason or "", characters)
    line = f"{place}{category}{warning}: {to_json(quote)} {reason}"
    if margin and candidate.start is not None and candidate.end is not None:
        text = step.text if step else trace.task
        passage = text[
            max(0, candidate.start - margin) : min(candidate.end, candidate.start + characters) + margin
        ]
        line += f"\n  In its place: {to_json(passage)}"
    return line.rstrip()
