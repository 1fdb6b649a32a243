"""The challenge method: propose a step, test it, and answer the objections.

The idea of testing a candidate against separate criteria is from RAFFLES (arXiv:2509.06822).
"""

from autojudge.gateway import all_of
from autojudge.methods.baselines import StepSearch
from autojudge.methods.brief import Brief
from autojudge.methods.candidates import named_step
from autojudge.methods.findings import finding_of, shortfall, show_findings
from autojudge.methods.judging import Judging, or_failure
from autojudge.plumbing.text import count_tokens
from autojudge.records import Evidence, Finding, Outcome
from autojudge.schemas.json_schema import Json
from autojudge.trace import Trace

ROUNDS = 3
CHECKS = {
    "is_a_fault": "Is there a fault in step {}?",
    "is_the_first": "Did an earlier fault cause step {}?",
    "is_unrecovered": "Was step {} recovered?",
}


class Challenge(StepSearch):
    """Has one judge propose a step and three checks test it, until a step stands or the rounds are over."""

    name = "challenge"

    def calls(self, plan: Brief, trace: Trace) -> int:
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

        details = {"findings": findings} | shortfall(findings, "checks")
        return judging.conclusion(proposal, dropped).model_copy(update=details)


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
    answer = await or_failure(
        judging.ask_in_role(
            text, "challenge", concludes=False, stage="check", judge=finding.judge, reused=True
        )
    )
    return finding_of(
        answer, finding, judging.trace, lambda given: "upheld" if given["upheld"] else "refuted"
    )
