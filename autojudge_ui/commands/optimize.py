from contextlib import closing
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from autojudge.errors import InputError
from autojudge_tasks.run.wording import amount, counted, dollars, interval, percent
from autojudge_ui import options as shared
from autojudge_ui.commands.estimate import price_search
from autojudge_ui.launch import TerminalWatcher, interruptible, server_for
from autojudge_ui.terminal import Exit, say, show, show_json, show_table

if TYPE_CHECKING:
    from autojudge_flows.optimize.folder import SearchManifest


@shared.with_options(shared.BENCHMARK, shared.OBJECTIVE, shared.OWN_TRACES, shared.METHOD, shared.GATEWAY)
def optimize(
    targets: Annotated[
        list[str] | None,
        typer.Argument(metavar="CONFIG|BENCHMARK|PATH...", help="As for run, or for judge with --labels."),
    ] = None,
    out: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Where to write the guidelines, if they are a gain.")
    ] = None,
    rounds: Annotated[str | None, typer.Option(metavar="N", help="The most rounds of search (12).")] = None,
    rewrite: Annotated[
        bool | None, typer.Option("--rewrite", help="Try one plain rewrite, with no search.")
    ] = None,
    estimate: Annotated[bool, typer.Option("--estimate", help="Price the search, and send nothing.")] = False,
    as_json: shared.AsJson = False,
    **options: Any,
) -> None:
    """Search for guidelines that make the judge agree better with labels. The same command again resumes."""
    from autojudge_flows.optimize.config import SearchConfig
    from autojudge_flows.optimize.flow import launch_search
    from autojudge_flows.optimize.plan import Search
    from autojudge_flows.optimize.search import guidelines_file

    options |= {"rounds": rounds, "rewrite": rewrite}
    if estimate:
        price_search(targets or [], options, as_json=as_json)
        return
    if not out:
        raise InputError("say where to write the guidelines: --out FILE")
    config, out = SearchConfig.of_targets(targets or [], options), out.expanduser()
    with interruptible(), closing(TerminalWatcher()) as terminal:
        search = Search.prepare(config)
        search.check_out(out)
        manifest = launch_search(search, out, terminal, server_for(config, sum(map(len, search.splits))))
    edited = out.is_file() and out.read_text("utf-8", "replace") != guidelines_file(search, manifest)
    raise typer.Exit(_show_search(manifest, search.folder, out, edited=edited, as_json=as_json))


def _show_search(manifest: "SearchManifest", folder: Path, out: Path, *, edited: bool, as_json: bool) -> Exit:
    """Print a search's test, guidelines and cost, and return the exit code."""
    summary, test = manifest.summary, manifest.test
    if as_json:
        found = manifest.model_dump(include={"splits", "rounds", "candidates", "winner", "test", "notices"})
        result = {
            "gain": manifest.gain,
            "guidelines": manifest.guidelines,
            "out": out if manifest.gain else None,
        }
        spending = summary.model_dump(
            mode="json", exclude={"ok", "partial", "failed", "pending", "lost_to_outage"}
        )
        show_json({"name": manifest.name, "folder": folder, **result, **found, **spending})
    elif test:
        rows = [
            [
                *(side, f["subset"], f["metric"], amount(f), interval(f)),
                *(amount(f, "baseline"), percent(f["coverage"])),
            ]
            for side, figures in (("start", test.start), ("winner", test.winner))
            for f in map(asdict, figures)
        ]
        show_table(
            ["test", "subset", "metric", "value", "95% interval", "trivial", "coverage"], rows, words=3
        )
        show(f"\nThe winner fixed {counted(len(test.fixed), 'trace')} and broke {len(test.broken)}.")
    line = say if as_json else show
    line(manifest.conclusion)
    if manifest.gain and edited:
        line(f"{out} holds other text, and is left as it is. For the search's own, give another --out.")
    else:
        line(f"The guidelines are in {out}." if manifest.gain else f"{out} was not written.")
    line(f"Paid {dollars(summary.paid_usd)} for {counted(summary.calls - summary.replayed, 'call')}.")
    if summary.unconfirmed_calls:
        unanswered = counted(summary.unconfirmed_calls, "request")
        line(f"{unanswered} got no answer, and may have cost up to {dollars(summary.unconfirmed_usd)} more.")
    line(f"Report: {folder / 'report.html'}")
    for batch in summary.waiting:
        say(batch)
    if summary.stopped:
        say("Running again asks only for what is missing.")
        return Exit.UNFINISHED
    return Exit.DONE if manifest.gain else Exit.GATE_FAILED
