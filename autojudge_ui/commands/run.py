from typing import TYPE_CHECKING, Annotated, Any

import typer

from autojudge_ui import options as shared

if TYPE_CHECKING:
    from autojudge_tasks.config import RunConfig


@shared.with_options(shared.BENCHMARK, shared.OBJECTIVE, shared.METHOD, shared.GATEWAY)
def run(
    target: Annotated[
        str, typer.Argument(metavar="BENCHMARK|CONFIG", help="A name, a folder or a TOML file.")
    ],
    as_json: shared.AsJson = False,
    **options: Any,
) -> None:
    """Judge and score a benchmark. The same command again resumes."""
    from autojudge_tasks.config import RunConfig

    carry_out(RunConfig.load(target, **options), as_json=as_json)


def carry_out(config: "RunConfig", *, as_json: bool) -> None:
    from autojudge_ui.launch import launcher

    with launcher() as launch:
        from autojudge_tasks.job import Job
        from autojudge_tasks.run import check_ready

        job = Job.prepare(config)
        check_ready(job)

        from autojudge_flows.run import run as run_flow
        from autojudge_ui.closing import close_run

        folder = launch(lambda: run_flow(config, job.folder.path.name))
        raise typer.Exit(close_run(folder, as_json=as_json, verdicts=not config.benchmark))
