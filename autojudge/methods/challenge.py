"""The challenge method: propose a step, test it, and answer the objections.

The idea of testing a candidate against separate criteria is from RAFFLES (arXiv:2509.06822).
"""

from typing import TYPE_CHECKING

from autojudge.errors import ContextOverflow, TraceFailed
from autojudge.gateway import all_of
from autojudge.methods.base import Method
from autojudge.methods.baselines import step_field
from autojudge.methods.candidates import named_step
from autojudge.methods.findings import finding_of, show_findings
from autojudge.methods.judging import Judging
from autojudge.plumbing.text import count_tokens
from autojudge.records import Evidence, Finding, Outcome
from autojudge.schemas.json_schema import Json
from autojudge.trace import Trace

if TYPE_CHECKING:
    from autojudge.methods.plan import Plan

ROUNDS = 3
CHECKS = {
    "is_a_fault": "Is there a fault in step {}?",
    "is_the_first": "Did an earlier fault cause step {}?",
    "is_unrecovered": "Was step {} recovered?",
}


class Challenge(Method):
    """Has one judge propose a step and three checks test it, until a step stands or the rounds are over."""

    name = "challenge"

    def check(self, plan: "Plan") -> None:
        step_field(plan)

    def calls(self, plan: "Plan", trace: Trace) -> int:
        return 1 + 2 * (len(CHECKS) + 1)

    async def judge(self, judging: Judging) -> Outcome:
        schema = judging.plan.objective.schema
        proposal = await _propose(judging, None, [], 0)
        findings: list[Finding] = []
        tested: list[str] = []
        dropped: list[Evidence] = []
        while (
            (step := named_step(schema, proposal["verdict"])) and step not in tested and len(tested) < ROUNDS
        ):
            tested.append(step)
            checks = await all_of(_test(judging, check, step) for check in CHECKS)
            findings += checks
            if not any(finding.score == "refuted" for finding in checks):
                break
            dropped[:0] = judging.conclusion(proposal).evidence
            proposal = await _propose(judging, step, findings, len(tested))

        outcome = judging.conclusion(proposal, dropped).model_copy(update={"findings": findings})
        if failed := [finding for finding in findings if finding.error]:
            # An outage is the cause to report: it makes a run incomplete.
            first = min(failed, key=lambda finding: finding.cause != "outage")
            error = f"{len(failed)} of {len(findings)} checks failed: {first.error}"
            return outcome.model_copy(update={"status": "partial", "error": error, "cause": first.cause})
        return outcome


async def _propose(judging: Judging, step: str | None, findings: list[Finding], round_number: int) -> Json:
    def prompt(objections: str) -> str:
        return judging.prompt("challenge_propose", step=step, objections=objections, earlier=round_number > 1)

    shown = ""
    if findings:
        room = judging.tokens_left(judging.settings.model)
        shown = show_findings(
            findings, judging, opening_only=False, tokens=room and room - count_tokens(prompt("-"))
        )
    return await judging.ask_in_role(
        prompt(shown), "challenge", concludes=True, stage="proposal", reused=True, draw=round_number
    )


async def _test(judging: Judging, check: str, step: str) -> Finding:
    """Return one check's finding. It is not told the proposer's reasons, so that it looks for itself."""
    finding = Finding(judge=f"{check} (step {step})", instructions=CHECKS[check].format(step))
    text = judging.prompt("challenge_check", step=step, check=check)
    try:
        answer = await judging.ask_in_role(
            text, "challenge", concludes=False, stage="check", judge=finding.judge, reused=True
        )
    except ContextOverflow:
        raise
    except TraceFailed as failure:
        return finding.model_copy(update={"error": str(failure), "cause": failure.cause})
    return finding_of(answer, finding, judging.trace, score="upheld" if answer["upheld"] else "refuted")
