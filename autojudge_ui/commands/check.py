import asyncio
from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated, Any

import typer

from autojudge_tasks.run.wording import counted, dollars
from autojudge_ui import options as shared
from autojudge_ui.terminal import Exit, show, show_json

if TYPE_CHECKING:
    from autojudge.checkup import ModelReport

_OUTPUT_MODES = {
    "json_schema": "the server is given the schema (json_schema)",
    "json_object": "JSON mode, with the schema in the prompt (json_object)",
    "tool": "a tool call",
    "text": "plain text, with the schema in the prompt",
}


@shared.with_options(
    shared.OBJECTIVE, ["method", "meta_model", "pool"], shared.GATEWAY, without=("name", "measurement")
)
def check(
    target: Annotated[
        str | None, typer.Argument(metavar="[CONFIG]", help="As for run, table or sweep.")
    ] = None,
    as_json: shared.AsJson = False,
    **options: Any,
) -> None:
    """Try each model with a few small requests.

    It shows each one's window, price and output mode, whether it takes tools, and what it refuses.
    """
    from autojudge_flows.checking import check_models

    reports = asyncio.run(check_models(target, options))
    if as_json:
        show_json({"ok": not any(report.error for report in reports), "models": list(map(asdict, reports))})
    for report in () if as_json else reports:
        _show(report)
    raise typer.Exit(Exit.UNFINISHED if any(report.error for report in reports) else Exit.DONE)


def _show(report: "ModelReport") -> None:
    show(f"{report.model}: {f'does not work: {report.error}' if report.error else 'works'}")
    prices = ", ".join(f"${usd:g} {kind.replace('_', ' ')}" for kind, usd in (report.price or {}).items())
    facts = {
        "server": report.server,
        "answers as": report.served_model if report.served_model != report.model else None,
        "window": f"{report.window:,} tokens" if report.window else "unknown; --context-window can give it",
        "price": f"{prices}, a million tokens" if prices else "unknown, so no budget can be kept",
        "output": _OUTPUT_MODES.get(report.output_mode or ""),
        "tools": {True: "yes", False: "no; judges of long traces see only summaries", None: None}[
            report.tools
        ],
        "refuses": ", ".join(report.refuses),
        "ignores": ", ".join(report.ignores),
        "this check": f"{counted(report.calls, 'call')}, cost {dollars(report.cost_usd)}",
    }
    for name, fact in facts.items():
        if fact:
            show(f"  {name:<11} {fact}")
