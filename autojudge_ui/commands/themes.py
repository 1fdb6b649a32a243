import asyncio
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from autojudge.plumbing.text import one_line
from autojudge_tasks.run.wording import cost_of_calls, counted, percent
from autojudge_ui import options as shared
from autojudge_ui.launch import interruptible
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
    from autojudge_flows.themes.flow import find_themes, themes_config
    from autojudge_tasks.report.run import write_report
    from autojudge_tasks.report.themes import NOT_ASSIGNED, read_themes
    from autojudge_tasks.run.folder import RunFolder

    folder = RunFolder(run.expanduser())
    with interruptible():
        outcome = asyncio.run(find_themes(folder, themes_config(folder, options), say))
    found = None if outcome.stopped else read_themes(folder)
    line, listed = say if as_json else show, found.themes if found else []
    if as_json:
        document = {"folder": folder.path, **asdict(outcome), "failed_traces": found and found.failed}
        show_json(document | {"themes": list(map(_as_json, listed))})
    summary = folder.manifest().summary
    if found:
        write_report(folder.path)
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
