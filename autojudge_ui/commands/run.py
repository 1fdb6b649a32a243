from typing import Annotated, Any

import typer

from autojudge_tasks.run.config import RunConfig
from autojudge_ui import options as shared
from autojudge_ui.launch import launch


@shared.with_options(shared.BENCHMARK, shared.OBJECTIVE, shared.METHOD, shared.GATEWAY)
def run(
    target: Annotated[
        str, typer.Argument(metavar="BENCHMARK|CONFIG", help="A name, a folder or a TOML file.")
    ],
    as_json: shared.AsJson = False,
    **options: Any,
) -> None:
    """Judge and score a benchmark. The same command again resumes."""
    run_and_show(RunConfig.load(target, **options), as_json=as_json)


def run_and_show(config: RunConfig, *, as_json: bool) -> None:
    """Carry out a run, print its results, and exit with the code that they call for."""
    folder = launch(config)

    from autojudge_ui.summaries import show_run

    raise typer.Exit(show_run(folder, as_json=as_json, verdicts=not config.benchmark))
