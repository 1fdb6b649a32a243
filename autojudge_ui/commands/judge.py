from pathlib import Path
from typing import Annotated, Any

import typer

from autojudge.errors import InputError
from autojudge_tasks.run.config import RunConfig
from autojudge_ui import options as shared
from autojudge_ui.commands.run import run_and_show


@shared.with_options(shared.OBJECTIVE, shared.OWN_TRACES, shared.METHOD, shared.GATEWAY)
def judge(
    paths: Annotated[
        list[Path] | None, typer.Argument(metavar="PATH...", help="Files, folders or JSON Lines.")
    ] = None,
    as_json: shared.AsJson = False,
    **options: Any,
) -> None:
    """Judge your own traces. The same command again judges only what is new."""
    if not paths and not options["langfuse"]:
        raise InputError("give the traces to judge: files, folders, or --langfuse")
    run_and_show(RunConfig.resolve(options | {"traces": paths}), as_json=as_json)
