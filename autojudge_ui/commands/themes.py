from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from autojudge.plumbing.text import one_line
from autojudge_tasks.run.wording import cost_of_calls, counted, percent
from autojudge_ui import options as shared
from autojudge_ui.launch import TerminalWatcher, interruptible
from autojudge_ui.terminal import Exit, say, show, show_json

if TYPE_CHECKING:
    from autojudge_tasks.report.themes import Theme

QUOTATIONS_SHOWN = 2


@shared.with_options(["good"], shared.GATEWAY, without=("name", "prompts"))
def themes(
    run: Annotated[Path, typer.Argument(metavar="RUN_DIR")],
    as_json: shared.AsJson = False,
    **options: Any,
) -> None:
    """Name a run's commonest failures, and count them.

    It asks the run's own model unless you give another. The same command again resumes.
    """
    from autojudge_flows.launch import start
    from autojudge_flows.server import users_server
    from autojudge_flows.themes.flow import themes_config, themes_flow
    from autojudge_tasks.report.themes import NOT_ASSIGNED, read_themes
    from autojudge_tasks.run.folder import RunFolder
    from autojudge_tasks.run.parameters import as_parameter
    from autojudge_tasks.tracking.calls import Caller

    folder = RunFolder(run.expanduser())
    with interruptible():
        config = themes_config(folder, options)
        parameters = [folder.path, as_parameter(config)]
        outcome = start(themes_flow, parameters, Caller(TerminalWatcher(), config), users_server())
    found = None if outcome.stopped else read_themes(folder)
    line, listed = say if as_json else show, found.themes if found else []
    if as_json:
        document = outcome.model_dump(include={"calls", "replayed", "cost_usd", "stopped"})
        document |= {"folder": folder.path, "failed_traces": found and found.failed}
        show_json(document | {"themes": list(map(_as_json, listed))})
    summary = folder.manifest().summary
    if found:
        for theme in () if as_json else listed:
            _show(theme, found.failed)
        line(f"{counted(found.failed, 'trace')} failed, by the judge's verdicts.")
        if unjudged := summary.failed + summary.pending:
            line(f"No theme counts the {counted(unjudged, 'row')} without a verdict.")
    line(cost_of_calls(outcome.cost_usd, outcome.calls, outcome.replayed))
    if found:
        line(f"Results: {folder.file('themes')}")
    else:
        say(f"Stopped early: {outcome.stopped}. Nothing was written. Running again pays only for the rest.")
    # No failures among no verdicts is not good news.
    whole = found and summary.ok + summary.partial and all(theme.name != NOT_ASSIGNED for theme in listed)
    raise typer.Exit(Exit.DONE if whole else Exit.UNFINISHED)


def _as_json(theme: "Theme") -> dict[str, Any]:
    traces = [{key: row[key] for key in ("subset", "trace_id", "step", "quote")} for row in theme.traces]
    return {"theme": theme.name, "description": theme.description, "count": theme.count, "traces": traces}


def _show(theme: "Theme", failed: int) -> None:
    show(f"{theme.name}: {counted(theme.count, 'trace')} ({percent(theme.count / failed)})")
    show(f"  {theme.description}")
    for row in theme.traces[:QUOTATIONS_SHOWN]:
        if row["quote"]:
            show(f'  {row["trace_id"]}, step {row["step"]}: "{one_line(row["quote"], 200)}"')
    show()
