from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from autojudge.plumbing.environment import export_dotenv, reading_dotenv
from autojudge.plumbing.text import one_line
from autojudge_tasks.run.config import RunConfig
from autojudge_tasks.run.wording import cost_of_calls, percent
from autojudge_ui import options as shared
from autojudge_ui.terminal import Exit, say, show, show_json

if TYPE_CHECKING:
    from autojudge.workspace.api import Verification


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
    from autojudge.plumbing.files import read_toml
    from autojudge.workspace.api import dotenv_is_ours
    from autojudge_flows.verifying import check_of, prepare_spec, verification_of, verify_in_turn
    from autojudge_ui.launch import TerminalWatcher, interruptible

    if not (dotenv := dotenv_is_ours(workspace)) and Path(".env").exists():
        say("./.env is part of the workspace, so no key or setting is taken from it.")
    values = read_toml(config) if config else {}
    with reading_dotenv(dotenv), interruptible(), closing(TerminalWatcher()) as terminal:
        export_dotenv()
        settings = RunConfig.of(values, options | {"method": method}, str(config))
        spec = prepare_spec(workspace, requirements, trajectory, settings)
        say(check_of(spec).spec.summary())
        summary = verify_in_turn(spec, terminal)
    result, stopped = verification_of(spec), summary.stopped

    if as_json:
        about = summary.model_dump(include={"calls", "replayed", "cost_usd", "stopped"})
        show_json(result | about | {"folder": spec.folder.path})
    else:
        _show(result)
    line = say if as_json else show
    line(cost_of_calls(summary.cost_usd, summary.calls, summary.replayed))
    line(f"Results: {spec.folder.path}")
    if unjudged := sum(row["verdict"] is None for row in result["requirements"]):
        if stopped:
            say(f"Stopped early: {stopped}.")
        say(f"{unjudged} could not be judged. Running again asks only for what is missing.")
    raise typer.Exit(Exit.UNFINISHED if unjudged else Exit.DONE if result["all_met"] else Exit.GATE_FAILED)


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
