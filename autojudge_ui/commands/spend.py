from dataclasses import asdict
from typing import Annotated, Any, Literal

import typer

from autojudge_tasks.run.config import RunConfig
from autojudge_tasks.run.wording import counted, dollars
from autojudge_ui import options as shared
from autojudge_ui.terminal import show, show_json, show_table


@shared.with_options(["results", "store"])
def spend(
    since: Annotated[
        str | None, typer.Option(metavar="DATE", help="From this ISO date or time on (UTC).")
    ] = None,
    by: Annotated[Literal["model", "run", "day"], typer.Option(help="What to add up by.")] = "model",
    as_json: shared.AsJson = False,
    **options: Any,
) -> None:
    """Show what the ledger says was paid."""
    from autojudge_flows.spending import spending

    config = RunConfig.resolve(options | {"since": since})
    groups, in_all = spending(config, by, config.since)
    if as_json:
        *rows, total = (asdict(spent) | {"cost_usd": spent.cost_usd} for spent in (*groups, in_all))
        show_json({"by": by, "rows": rows, "total": total})
        return
    show_table(
        [by, "calls", "tokens in", "tokens out", "paid"],
        [
            [s.name, f"{s.calls:,}", f"{s.input_tokens:,}", f"{s.output_tokens:,}", dollars(s.cost_usd)]
            for s in (*groups, in_all)
        ],
    )
    if in_all.unpriced_calls:
        show(
            f"No price is known for {counted(in_all.unpriced_calls, 'call')}. "
            f"The others cost {dollars(in_all.priced_usd)}."
        )
    if in_all.unconfirmed_calls:
        most = f", for {dollars(in_all.unconfirmed_usd)} at most" if in_all.unconfirmed_usd else ""
        show(f"{counted(in_all.unconfirmed_calls, 'unanswered request')} may also have been billed{most}.")
    if in_all.waiting_calls:
        most = f", and {dollars(in_all.reserved_usd)} is reserved for them" if in_all.reserved_usd else ""
        show(f"Batches that are not collected yet hold {counted(in_all.waiting_calls, 'request')}{most}.")
