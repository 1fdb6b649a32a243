"""Verifying one workspace as a run, so that it has a folder, a budget, an estimate and a report."""

import json
from dataclasses import astuple, replace
from pathlib import Path
from typing import cast

from filelock import FileLock

from autojudge.errors import InputError, TraceFailed
from autojudge.gateway import Session
from autojudge.methods import Brief, Method, Plan
from autojudge.objective import Objective
from autojudge.plumbing.environment import variable
from autojudge.plumbing.files import disk_errors
from autojudge.plumbing.text import digest
from autojudge.records import Outcome
from autojudge.schemas.json_schema import record
from autojudge.trace import Trace
from autojudge.workspace.api import Verification, prepare
from autojudge.workspace.check import RequirementCheck
from autojudge.workspace.method import outcome_of
from autojudge_benchmarks.base import Case
from autojudge_benchmarks.scorers.fields import field_scorer
from autojudge_tasks.config import RunConfig
from autojudge_tasks.data.dataset import Dataset
from autojudge_tasks.data.source import Record, Source
from autojudge_tasks.execute import execute
from autojudge_tasks.manifests import Summary
from autojudge_tasks.runs.job import Job, require_models
from autojudge_tasks.watcher import Watcher

NAME = "verify"


class _CheckMethod(Method):
    """Runs a check that is already prepared, and keeps it, with whatever it found before a stop."""

    version = ""

    def __init__(self, check: RequirementCheck, config: RunConfig) -> None:
        self.name = "single" if config.method == "single" else "agent"
        self.requirements = check

    async def run(self, session: Session, plan: Brief, trace: Trace) -> Outcome:
        check = self.requirements = replace(self.requirements, rulings={}, failures={})
        await check.run(session, plan.prompts)
        if check.stopped:
            raise check.stopped
        return outcome_of(check)


def prepare_job(
    workspace: Path,
    requirements: Path,
    trajectory: Path | None,
    config: RunConfig,
    *,
    check_models: bool = True,
) -> Job:
    """Read the input and return its job, or raise InputError. Nothing is written inside the workspace."""
    check = prepare(workspace, requirements, trajectory, config)
    if check.workspace.holds(config.results) and "results" not in config.model_fields_set:
        config = config.model_copy(
            update={
                "results": Path(variable("XDG_STATE_HOME") or Path.home() / ".local" / "state") / "autojudge"
            }
        )
    if check.workspace.holds(config.results):
        raise InputError(
            f"{config.results}: is inside the workspace, which is never written to; give other --results"
        )
    if check_models:
        require_models(config, [config.model])

    content = digest(
        [check.workspace.fingerprint, list(map(astuple, check.requirements)), check.trace.to_dict()]
    )
    # The judges have prompts of their own, so this only describes the run.
    objective = Objective.of("Is each requirement met?", record(requirements={"type": "array"}))
    source = Source(
        name=NAME,
        objective=objective,
        scorer=field_scorer(objective.schema, []),
        # Known by its content: a changed workspace is another trace, and a moved one is the same.
        records=lambda: [Record(Case("all", f"workspace-{content[:12]}", check.trace, None))],
        signature=content,
        origin=str(workspace),
        notice="; ".join(f"Out of scope, and not judged: {item}" for item in check.out_of_scope),
        filters=[content],
    )
    plan = Plan.of(objective, config, method=_CheckMethod(check, config))
    return Job(config, source, Dataset.ingest(source, config.results), plan).resumed()


async def execute_in_turn(job: Job, watcher: Watcher) -> Summary:
    """Carry out the job, after any other process that is verifying the same workspace has ended."""
    with disk_errors():
        job.folder.path.mkdir(parents=True, exist_ok=True)
        with FileLock(job.folder.path / ".turn.lock"):
            return await execute(job.resumed(), watcher)


def check_of(job: Job) -> RequirementCheck:
    """Return the check that a job from `prepare_job` runs."""
    return cast(_CheckMethod, job.plan.method).requirements


def verification_of(job: Job) -> Verification:
    """Return each requirement's verdict once the job has run. The calls are in its folder, and not here."""
    check = check_of(job)
    stored = json.loads(job.folder.read("verdicts")["verdict"][0] or "{}")
    rulings = {ruling.pop("id"): ruling for ruling in stored.get("requirements", [])} | check.rulings
    stopped = job.folder.manifest().summary.stopped
    unasked = {r.id: TraceFailed(stopped) for r in check.requirements} if stopped else {}
    left_out = check.left_out or stored.get("left_out", "")
    return Verification(
        replace(check, rulings=rulings, failures=unasked | check.failures, left_out=left_out), []
    )
