"""The method for benchmarks whose cases are workspaces with requirements."""

from collections.abc import Callable
from dataclasses import replace

from autojudge.errors import InputError, TraceFailed
from autojudge.gateway import Session
from autojudge.methods import Brief, Method
from autojudge.records import Evidence, Finding, Outcome
from autojudge.settings import Settings
from autojudge.trace import Trace
from autojudge.workspace.check import RequirementCheck, check_settings
from autojudge.workspace.requirements import Assignment, Requirement
from autojudge.workspace.tree import Workspace


class WorkspaceMethod(Method):
    """Judges the workspace that `assignment_of(subset, trace_id)` gives."""

    def __init__(self, assignment_of: Callable[[str, str], Assignment], box: str, settings: Settings) -> None:
        check_settings(settings)
        self.name = "single" if settings.method == "single" else "agent"
        self._assignment_of = assignment_of
        self._shows_trajectory = box == "gray"

    async def run(self, session: Session, plan: Brief, trace: Trace) -> Outcome:
        """Return the outcome of one case, with a finding for each of its requirements."""
        assignment = self._assignment_of(session.subset, session.trace_id or "")
        try:
            workspace = Workspace(assignment.workspace, assignment.hidden)
        except InputError as error:
            return Outcome(status="failed", error=str(error), cause="unreadable")
        shown = trace if self._shows_trajectory else replace(trace, steps=())
        check = RequirementCheck(workspace, assignment.requirements, shown)
        await check.run(session, plan.prompts)
        if check.stopped:
            raise check.stopped
        return outcome_of(check)


def outcome_of(check: RequirementCheck) -> Outcome:
    """Return a finished check as a run's row."""
    findings = [_finding(check, requirement) for requirement in check.requirements]
    failed = [finding for finding in findings if finding.error]
    verdict = {"requirements": [{"id": key} | ruling for key, ruling in sorted(check.rulings.items())]}
    left_out = {"left_out": check.left_out} if check.left_out else {}
    # An outage comes first: it marks the run's figures as incomplete.
    gravest = min(failed, key=lambda finding: finding.cause != "outage", default=None)
    return Outcome(
        status="ok" if not failed else "partial" if check.rulings else "failed",
        verdict=verdict | left_out if check.rulings else None,
        findings=findings,
        error=f"no verdict on {len(failed)} of {len(findings)}: {gravest.error}" if gravest else None,
        cause=gravest.cause if gravest else None,
    )


def _finding(check: RequirementCheck, requirement: Requirement) -> Finding:
    """Return a requirement's ruling as a finding, in which a file's path stands where a step's id would."""
    finding = Finding(judge=f"requirement {requirement.id}", instructions=requirement.text)
    if isinstance(failure := check.failures.get(requirement.id), TraceFailed):
        return finding.model_copy(update={"error": str(failure), "cause": failure.cause})
    ruling = check.rulings[requirement.id]
    evidence = [
        Evidence(step=item.get("file", item.get("step")), quote=item["quote"], verified=item["verified"])
        for item in ruling["evidence"]
    ]
    return finding.model_copy(
        update={"score": ruling["verdict"], "justification": ruling["reason"], "evidence": evidence}
    )
