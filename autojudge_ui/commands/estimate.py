import asyncio
from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated, Any

import typer

from autojudge_tasks.wording import dollars
from autojudge_ui import options as shared
from autojudge_ui.terminal import say, show, show_json, show_table

if TYPE_CHECKING:
    from autojudge_tasks.job import Job


@shared.with_options(shared.BENCHMARK, shared.OBJECTIVE, shared.METHOD, shared.GATEWAY)
def estimate(
    target: Annotated[str, typer.Argument(metavar="BENCHMARK|CONFIG", help="As for run, table or sweep.")],
    as_json: shared.AsJson = False,
    **options: Any,
) -> None:
    """Price a run, table or sweep, without a key or a request."""
    from autojudge_tasks.estimate import estimate

    jobs = _jobs(target, options)
    result = asyncio.run(estimate(jobs))
    if as_json:
        show_json(asdict(result) | {"runs": len(jobs)})
    else:
        rows = [
            [
                stage.stage,
                f"{stage.calls:,}"
                if stage.calls == stage.calls_low
                else f"{stage.calls_low:,} to {stage.calls:,}",
                *(f"{stage.input_tokens:,}", f"{stage.output_tokens:,}"),
                *(dollars(stage.usd_low), dollars(stage.usd_high)),
            ]
            for stage in (*result.stages, result.total)
        ]
        show_table(["stage", "calls", "tokens in", "tokens out", "low", "high"], rows)
        scope = f"{result.rows:,} traces" + (f" in {len(jobs)} runs" if len(jobs) > 1 else "")
        show(f"\nFor {scope}, leaving out {result.calls_in_ledger:,} calls that the ledger holds.")
        show("Low: short answers, a warm cache. High, and the tokens: long answers, reasoning, no cache.")
    if result.total.usd_high is None:
        say('A price is unknown. Give it in a config file: prices."NAME" = { input = USD, output = USD }')


def _jobs(target: str, options: dict[str, Any]) -> list["Job"]:
    from autojudge_tasks.config import RunConfig, config_kind
    from autojudge_tasks.job import Job
    from autojudge_tasks.sweep import Sweep
    from autojudge_tasks.table import Table

    match config_kind(target):
        case "run":
            return [Job.prepare(RunConfig.load(target, **options), check_models=False)]
        case "sweep":
            sweep = Sweep.load(target, **options)
            for notice in sweep.notices:
                say(notice)
            return sweep.prepare(check_models=False).jobs
        case "table":
            series = Table.load(target, **options).prepare(check_models=False)
            for title, reason in series.absent.items():
                say(f"Left out: {title}: {reason}")
            return series.jobs
