"""Verifying one workspace as a run, so that it has a folder, a budget, an estimate and a report."""

import json
from contextlib import closing
from dataclasses import astuple, replace
from pathlib import Path
from typing import cast

from filelock import FileLock

from autojudge.errors import InputError, TraceFailed
from autojudge.gateway import Session
from autojudge.methods import Brief, Method, Plan
from autojudge.plumbing.environment import variable
from autojudge.plumbing.files import disk_errors
from autojudge.plumbing.interrupts import stoppable
from autojudge.plumbing.text import digest
from autojudge.records import Outcome
from autojudge.trace import Trace
from autojudge.workspace.api import Verification, prepare
from autojudge.workspace.check import RequirementCheck
from autojudge.workspace.method import outcome_of
from autojudge_benchmarks import registry
from autojudge_benchmarks.base import Case
from autojudge_benchmarks.scorers.fields import field_scorer
from autojudge_tasks.ingest.references import RunState
from autojudge_tasks.ingest.source import Record, Source
from autojudge_tasks.ingest.spec import RunSpec, require_models
from autojudge_tasks.ingest.storing import dataset_of
from autojudge_tasks.judge.judge import open_judge
from autojudge_tasks.report.pages import optional_report
from autojudge_tasks.report.run import write_report
from autojudge_tasks.run.config import RunConfig
from autojudge_tasks.run.dataset import VERIFY
from autojudge_tasks.run.manifests import Summary
from autojudge_tasks.run.watcher import Watcher
from autojudge_tasks.write.files import write_files
from autojudge_tasks.write.open_run import open_run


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


def prepare_spec(
    workspace: Path,
    requirements: Path,
    trajectory: Path | None,
    config: RunConfig,
    *,
    check_models: bool = True,
) -> RunSpec:
    """Read the input and prepare its run, or raise InputError. Nothing is written inside the workspace."""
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
    # DevAI's cases get the same check, so its taxonomy and schema describe this verdict too.
    objective = registry.load("devai").objective
    source = Source(
        name=VERIFY,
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
    return RunSpec(config, source, dataset_of(source, config.results), plan).resumed()


@disk_errors()
def verify_in_turn(spec: RunSpec, watcher: Watcher) -> Summary:
    """Judge the workspace, after any other process that is verifying the same one has ended.

    It is no flow, since importing Prefect reads settings from the working folder, which may be the workspace.
    """
    spec.folder.path.mkdir(parents=True, exist_ok=True)
    with FileLock(spec.folder.path / ".turn.lock"), stoppable() as stop, stop.catching_signals():
        with closing(RunState(spec.resumed(), watcher, stop)) as state:
            state.shared(open_judge).judge(range(1))
            state.close(keeping=open_run)
            write_files(run := state.shared(open_run))
            run.bind_to_store(half_judged=False)
        with optional_report(spec.folder.path, watcher):
            write_report(spec.folder.path)
    return spec.folder.manifest().summary


def check_of(spec: RunSpec) -> RequirementCheck:
    """Return the check of a run from `prepare_spec`."""
    return cast(_CheckMethod, spec.plan.method).requirements


def verification_of(spec: RunSpec) -> Verification:
    """Return each requirement's verdict once the run has ended. The calls are in its folder, and not here."""
    check = check_of(spec)
    stored = json.loads(spec.folder.read("verdicts")["verdict"][0] or "{}")
    rulings = {ruling.pop("id"): ruling for ruling in stored.get("requirements", [])} | check.rulings
    stopped = spec.folder.manifest().summary.stopped
    unasked = {r.id: TraceFailed(stopped) for r in check.requirements} if stopped else {}
    left_out = check.left_out or stored.get("left_out", "")
    return Verification(
        replace(check, rulings=rulings, failures=unasked | check.failures, left_out=left_out), []
    )
