"""The parts of a run that differ when a benchmark's cases are workspaces with requirements."""

from dataclasses import astuple, replace
from pathlib import Path

from autojudge.errors import InputError, TraceFailed
from autojudge.gateway import Session
from autojudge.plumbing.text import digest
from autojudge.records import Evidence, Finding, Outcome
from autojudge.trace import Trace
from autojudge.workspace.inquiry import Inquiry, check_settings
from autojudge.workspace.requirements import Assignment, Requirement
from autojudge.workspace.tree import Workspace
from autojudge_benchmarks.base import Benchmark
from autojudge_tasks.config import RunConfig


def survey(benchmark: Benchmark, data: Path, config: RunConfig) -> tuple[str, str]:
    """The data's signature, and a notice of how much of it can be judged.

    The signature comes from the cases and not from a walk of the files, which would follow
    the workspaces' links.
    """
    check_settings(config)
    if config.objective or config.taxonomy or config.output_schema or config.cluster:
        raise InputError(
            f"{benchmark.name} judges workspaces, and takes no objective, taxonomy, schema or cluster"
        )
    subsets = config.subset or None
    present = [digest(astuple(case)) for case in benchmark.read(data, subsets)]
    labelled = sum(1 for _ in (benchmark.read_labels or benchmark.read)(data, subsets))
    notice = (
        f"Of the {labelled} runs that people judged, {len(present)} had a workspace and can be judged here."
    )
    return digest(present), notice


def fingerprint(assignment: Assignment) -> str:
    workspace = Workspace(assignment.workspace, assignment.hidden)
    return digest([workspace.fingerprint, [astuple(requirement) for requirement in assignment.requirements]])


async def judge_workspace(session: Session, assignment: Assignment, trace: Trace, box: str) -> Outcome:
    """A finding for each requirement. Only RunStopped is raised."""
    try:
        workspace = Workspace(assignment.workspace, assignment.hidden)
    except InputError as error:
        return Outcome(status="failed", error=str(error), cause="unreadable")
    inquiry = Inquiry(
        workspace, assignment.requirements, trace if box == "gray" else replace(trace, steps=())
    )
    await inquiry.hold(session)
    if inquiry.stopped:
        raise inquiry.stopped

    findings = [_finding(inquiry, requirement) for requirement in inquiry.requirements]
    failed = [finding for finding in findings if finding.error]
    verdict = {"requirements": [{"id": key} | ruling for key, ruling in sorted(inquiry.rulings.items())]}
    # An outage comes first: it marks the run's figures as incomplete.
    gravest = min(failed, key=lambda finding: finding.cause != "outage", default=None)
    return Outcome(
        status="ok" if not failed else "partial" if inquiry.rulings else "failed",
        verdict=verdict | ({"left_out": inquiry.left_out} if inquiry.left_out else {})
        if inquiry.rulings
        else None,
        findings=findings,
        error=f"no verdict on {len(failed)} of {len(findings)}: {gravest.error}" if gravest else None,
        cause=gravest.cause if gravest else None,
        calls=session.calls,
    )


def _finding(inquiry: Inquiry, requirement: Requirement) -> Finding:
    """A file's path stands where a step's id would."""
    finding = Finding(judge=f"requirement {requirement.id}", instructions=requirement.text)
    if isinstance(failure := inquiry.failures.get(requirement.id), TraceFailed):
        return finding.model_copy(update={"error": str(failure), "cause": failure.cause})
    ruling = inquiry.rulings[requirement.id]
    evidence = [
        Evidence(step=item.get("file", item.get("step")), quote=item["quote"], verified=item["verified"])
        for item in ruling["evidence"]
    ]
    return finding.model_copy(
        update={"score": ruling["verdict"], "justification": ruling["reason"], "evidence": evidence}
    )
