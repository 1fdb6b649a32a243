"""Check one workspace from Python."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any, Unpack

from autojudge.errors import InputError
from autojudge.importers import as_trace
from autojudge.methods.plan import prompts_for
from autojudge.plumbing.environment import reading_dotenv
from autojudge.plumbing.interrupts import blocking
from autojudge.records import Call
from autojudge.schemas.json_schema import Json
from autojudge.settings import Settings, SettingsKeywords
from autojudge.standalone import Metered, in_session
from autojudge.trace import Trace
from autojudge.workspace.check import RequirementCheck, check_settings
from autojudge.workspace.requirements import Requirement, read_requirements
from autojudge.workspace.tree import Workspace

Requirements = str | Path | Sequence[str]


class Verification(dict[str, Any], Metered):
    """Each requirement's verdict, or its error if it was not judged, and the totals."""

    def __init__(self, check: RequirementCheck, calls: list[Call]) -> None:
        rows = [_row(check, requirement) for requirement in check.requirements]
        met = {row["id"] for row in rows if row["verdict"] == "met"}
        super().__init__(
            requirements=rows,
            all_met=len(met) == len(rows),
            met=len(met),
            met_with_prerequisites=sum(met >= {row["id"], *row["prerequisites"]} for row in rows),
            pass_rate=len(met) / len(rows),
            coverage=sum(row["verdict"] in ("met", "not_met") for row in rows) / len(rows),
            out_of_scope=list(check.out_of_scope),
            left_out=check.left_out or None,
        )
        self.calls = calls


def _row(check: RequirementCheck, requirement: Requirement) -> Json:
    ruling = check.rulings.get(requirement.id)
    return {
        "id": requirement.id,
        "text": requirement.text,
        "prerequisites": list(requirement.prerequisites),
        **(ruling or {"verdict": None, "reason": None, "evidence": []}),
        "error": None if ruling else str(check.failures.get(requirement.id, "interrupted")),
    }


def prepare(
    workspace: str | Path, requirements: Requirements, trajectory: Any, settings: Settings
) -> RequirementCheck:
    """Read the input and return a check that is ready to run, or raise InputError. This costs nothing."""
    check_settings(settings)
    requirements, trajectory = _as_path(requirements), _as_path(trajectory)
    spec = read_requirements(requirements)
    trace = Trace("", ()) if trajectory is None else as_trace(trajectory)
    # Where these lie in the workspace, quoting them would pass for evidence from it.
    hidden = [source for source in (requirements, trajectory) if isinstance(source, Path)]
    opened = Workspace(_as_path(workspace), hidden)
    store = settings.store.get_secret_value().removeprefix("sqlite:///") if settings.store else "://"
    if "://" not in store and opened.holds(Path(store)):
        raise InputError(f"{store}: the ledger must be outside the workspace, which is never written to")
    trace = Trace(spec.task or trace.task, trace.steps)
    return RequirementCheck(
        opened, spec.requirements, trace, out_of_scope=spec.out_of_scope, background=spec.background
    )


def dotenv_is_ours(workspace: str | Path) -> bool:
    """Return whether ./.env may be read. One in the workspace is the agent's, and could name any server."""
    return not Path.cwd().is_relative_to(_as_path(workspace).resolve())


def _as_path(value: Any) -> Any:
    return Path(value).expanduser() if isinstance(value, str | Path) else value


async def averify(
    workspace: str | Path,
    requirements: Requirements,
    trajectory: Any = None,
    **settings: Unpack[SettingsKeywords],
) -> Verification:
    """Judge each requirement of a workspace.

    Args:
        workspace: The folder that the agent left. It is only read.
        requirements: The path of a Markdown or DevAI file, or a list of texts.
        trajectory: What the agent did, as a trace or the path of one, if judges should see it.
        settings: The keys of a config file.
    """
    with reading_dotenv(dotenv_is_ours(workspace)):
        resolved = Settings.resolve(settings)
        check = prepare(workspace, requirements, trajectory, resolved)
        meter = Metered()
        await in_session(meter, resolved, [resolved.model], partial(check.run, prompts=prompts_for(resolved)))
    if check.stopped:
        raise check.stopped
    return Verification(check, meter.calls)


def verify(
    workspace: str | Path,
    requirements: Requirements,
    trajectory: Any = None,
    **settings: Unpack[SettingsKeywords],
) -> Verification:
    """Do what `averify` does, with the same arguments, from code that is not async."""
    return blocking(averify(workspace, requirements, trajectory, **settings))
