import asyncio
from dataclasses import asdict
from typing import Annotated, Any

import typer

from autojudge_tasks.wording import dollars
from autojudge_ui import options as shared
from autojudge_ui.terminal import say, show, show_json, show_table


@shared.with_options(shared.BENCHMARK, shared.OBJECTIVE, shared.METHOD, shared.GATEWAY)
def estimate(
    target: Annotated[str, typer.Argument(metavar="BENCHMARK|CONFIG", help="As for run, table or sweep.")],
    as_json: shared.AsJson = False,
    **options: Any,
) -> None:
    """Price a run, table or sweep, without a key or a request."""
    from autojudge_tasks.estimate import estimate
    from autojudge_tasks.work import jobs_of, load, prepare

    work = prepare(load(target, **options), check_models=False)
    for remark in work.remarks:
        say(remark)
    jobs = jobs_of(work)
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
