import asyncio
from dataclasses import astuple
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from autojudge.errors import InputError
from autojudge.plumbing.text import digest, one_line
from autojudge_tasks.config import RunConfig
from autojudge_tasks.wording import dollars, percent
from autojudge_ui import options as shared
from autojudge_ui.terminal import Exit, say, show, show_json

if TYPE_CHECKING:
    from autojudge.workspace.api import Verification
    from autojudge.workspace.check import RequirementCheck
    from autojudge.workspace.tree import Workspace

# The same command, for the budget's sake, is one that asks the same questions.
_ASKED = {"model", "method", "temperature", "max_tokens", "reasoning", "context_window", "measurement"}


@shared.with_options(shared.GATEWAY, without=("name",))
def verify(
    workspace: Annotated[Path, typer.Argument(metavar="WORKSPACE", help="The folder that an agent left.")],
    requirements: Annotated[Path, typer.Option(metavar="FILE", help="A Markdown list, or a DevAI task.")],
    trajectory: Annotated[
        Path | None, typer.Option(metavar="FILE", help="The agent's trace, in any format that judge reads.")
    ] = None,
    method: Annotated[
        str | None,
        typer.Option(
            "--method", metavar="single", help="One call without tools, in place of the agent judge."
        ),
    ] = None,
    config: Annotated[Path | None, typer.Option(metavar="FILE", help="Settings and prices, as TOML.")] = None,
    as_json: shared.AsJson = False,
    **options: Any,
) -> None:
    """Check a workspace against requirements. Exits 3 unless all are met."""
    from autojudge.plumbing.files import disk_errors, read_toml
    from autojudge.workspace.api import dotenv_is_ours, prepare

    if not (dotenv := dotenv_is_ours(workspace)) and Path(".env").exists():
        say("./.env is part of the workspace, so no key or setting is taken from it.")
    values = read_toml(config) if config else {}
    settings = RunConfig.of(values, options | {"method": method}, str(config), dotenv=dotenv)
    check = prepare(workspace, requirements, trajectory, settings)
    say(check.spec.summary())
    with disk_errors():
        result, stopped = asyncio.run(_judge(check, _with_ledger(settings, check.workspace)))

    replayed = sum(call.replayed for call in result.calls)
    if as_json:
        bill = {"calls": len(result.calls), "replayed": replayed, "cost_usd": result.cost}
        show_json(result | bill | {"stopped": stopped})
    else:
        _show(result)
    (say if as_json else show)(
        f"Cost: {dollars(result.cost)} for {len(result.calls):,} calls ({replayed:,} replayed)."
    )
    if unjudged := sum(row["verdict"] is None for row in result["requirements"]):
        if stopped:
            say(f"Stopped early: {stopped}.")
        say(f"{unjudged} could not be judged. Running again asks only for what is missing.")
    raise typer.Exit(Exit.UNFINISHED if unjudged else Exit.DONE if result["all_met"] else Exit.GATE_FAILED)


def _with_ledger(config: RunConfig, workspace: "Workspace") -> RunConfig:
    from pydantic import SecretStr

    from autojudge.plumbing.environment import variable

    if config.store:
        return config
    results = config.results
    if workspace.holds(results) and "results" not in config.model_fields_set:
        results = Path(variable("XDG_STATE_HOME") or Path.home() / ".local" / "state") / "autojudge"
        say(f"The ledger is in {results}, to keep it out of the workspace.")
    if workspace.holds(results):
        raise InputError(
            f"{results}: is inside the workspace, which is never written to; give other --results"
        )
    return config.model_copy(update={"store": SecretStr(str(results / "ledger.sqlite"))})


async def _judge(check: "RequirementCheck", config: RunConfig) -> tuple["Verification", str | None]:
    """Return the result so far, and why it stopped early, if it did."""
    from autojudge.methods.plan import prompts_for
    from autojudge.plumbing.interrupts import gently
    from autojudge.standalone import open_session
    from autojudge.workspace.api import Verification

    asked = [
        list(map(astuple, check.requirements)),
        check.trace.to_dict(),
        config.model_dump(include=_ASKED),
    ]
    prompts = prompts_for(config)
    account = f"verify-{digest([check.workspace.fingerprint, *asked])[:32]}"
    async with open_session(config, [config.model], account, say) as session:
        work = await gently(check.run(session, prompts), session.gateway.stop, say)
        if not work.cancelled():
            work.result()
    stopped = check.stopped or ("interrupted" if work.cancelled() else None)
    return Verification(check, session.calls), stopped and str(stopped)


def _show(result: "Verification") -> None:
    for row in result["requirements"]:
        show(f"{row['id']}. {row['verdict'] or 'not judged'}: {one_line(row['text'])}")
        show(f"  {one_line(row['error'] or row['reason'], 1500)}")
        for item in row["evidence"]:
            place = item["file"] if "file" in item else f"step {item['step']}"
            line = f":{item['line']}" if item.get("line") else ""
            quote = f': "{one_line(item["quote"])}"' if item["quote"] else ""
            show(f"  {one_line(place)}{line} ({item['check']}){quote}")
    total = len(result["requirements"])
    show(f"\nPass rate: {percent(result['pass_rate'])} ({result['met']} of {total} met).")
    show(f"Coverage: {percent(result['coverage'])} are met or not met.")
    show(f"Met with their direct prerequisites: {result['met_with_prerequisites']} of {total}.")
    if result["left_out"]:
        show(f"Left out of the prompt: {result['left_out']}.")
