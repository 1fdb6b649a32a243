from dataclasses import asdict
from typing import Annotated, Any

import typer

from autojudge_tasks.run.config import RunConfig
from autojudge_tasks.run.wording import counted
from autojudge_ui import options as shared
from autojudge_ui.terminal import say, show, show_json


@shared.with_options(["results"])
def clean(
    yes: Annotated[bool, typer.Option("--yes", help="Remove what is listed.")] = False,
    as_json: shared.AsJson = False,
    **options: Any,
) -> None:
    """List what no run needs, and with --yes remove it.

    Runs, the ledger and the Workbench's drafts are never removed.
    """
    from autojudge_flows.clean import clean

    leftovers = clean(RunConfig.resolve(options).results, remove=yes)
    size = sum(leftover.bytes for leftover in leftovers)
    if as_json:
        show_json({"removed": yes, "bytes": size, "leftovers": [asdict(leftover) for leftover in leftovers]})
    for leftover in () if as_json else leftovers:
        show(f"{leftover.path}: {leftover.reason} ({leftover.bytes / 1e6:,.1f} MB)")
    found = f"{counted(len(leftovers), 'item')}, {size / 1e6:,.1f} MB in all"
    ending = f"Removed {found}." if yes else f"Found {found}. Give --yes to remove what is listed."
    (say if as_json else show)(ending if leftovers else "There is nothing to remove.")
