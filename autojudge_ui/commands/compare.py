from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from autojudge_tasks.wording import NOTHING, p_value
from autojudge_ui import options as shared
from autojudge_ui.terminal import Exit, say, show, show_json, show_table

if TYPE_CHECKING:
    from autojudge_benchmarks.stats.paired import Difference
    from autojudge_tasks.runs.comparison import Comparison

FLIPS_SHOWN = 50


def compare(
    baseline: Annotated[Path, typer.Argument(metavar="BASELINE_DIR")],
    candidate: Annotated[Path, typer.Argument(metavar="CANDIDATE_DIR")],
    metric: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="A strict metric, in place of the headline ones. May be repeated."),
    ] = None,
    gate: Annotated[
        bool, typer.Option("--fail-on-regression", help="Exit 3 if the candidate is really worse.")
    ] = False,
    as_json: shared.AsJson = False,
) -> None:
    """Say which differences between two runs are real."""
    from autojudge_tasks.runs.comparison import compare_runs
    from autojudge_tasks.runs.folder import RunFolder

    comparison = compare_runs(RunFolder(baseline), RunFolder(candidate), metric)
    if as_json:
        folders = {"baseline": baseline, "candidate": candidate}
        show_json(folders | {"regressed": comparison.regressed} | asdict(comparison))
    else:
        _show(comparison)

    for reason in comparison.incomplete:
        say(f"{reason}. Its missing verdicts count as wrong; run it again to finish it.")
    if gate and comparison.incomplete:
        say("The gate cannot pass with an incomplete run.")
        raise typer.Exit(Exit.UNFINISHED)
    if gate and comparison.regressed:
        worse = [f"{d.metric} ({d.subset})" for d in comparison.differences if d.regression]
        say(f"The gate failed: the candidate is worse in {', '.join(worse)}.")
        raise typer.Exit(Exit.GATE_FAILED)


def _show(comparison: "Comparison") -> None:
    columns = ["subset", "metric", "baseline", "candidate", "difference", "95% interval", "n"]
    show_table(
        [*columns, "fixed", "broke", "p", "adjusted p", "verdict"],
        [[*_figures(found), _verdict(found, comparison)] for found in comparison.differences],
        words=2,
    )
    show("\nFractions are in percent. A difference is real when its adjusted p (Holm's) is under 0.05.")
    flips = comparison.flips
    show(f"\n{len(flips)} trace{'s' * (len(flips) != 1)} flipped{':' if flips else '.'}")
    for flip in sorted(flips, key=lambda flip: flip.candidate - flip.baseline)[:FLIPS_SHOWN]:
        change = "fixed" if flip.candidate > flip.baseline else "broke"
        shares = f" (right in {flip.baseline:.0%} of repeats, now {flip.candidate:.0%})"
        whole = abs(flip.candidate - flip.baseline) == 1
        show(f"  {change}  {flip.subset}/{flip.trace_id}{'' if whole else shares}")
    if len(flips) > FLIPS_SHOWN:
        show(f"  and {len(flips) - FLIPS_SHOWN} more, which --json lists")


def _figures(found: "Difference") -> list[object]:
    scale, decimals = (100 if found.unit == "fraction" else 1), (2 if found.unit == "number" else 1)

    def number(value: float | None, sign: str = "") -> str:
        return NOTHING if value is None else f"{scale * value:{sign}.{decimals}f}"

    interval = f"{number(found.ci_low, '+')} to {number(found.ci_high, '+')}"
    return [
        *(found.subset, found.metric, number(found.baseline), number(found.candidate)),
        *(number(found.difference, "+"), NOTHING if found.ci_low is None else interval, found.n),
        *(NOTHING if count is None else count for count in (found.fixed, found.broke)),
        *(p_value(found.p_value), p_value(found.p_adjusted)),
    ]


def _verdict(found: "Difference", comparison: "Comparison") -> str:
    if comparison.incomplete:
        return "incomplete"
    return "worse" if found.regression else "better" if found.improvement else "no clear change"
