from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Annotated, Any

import typer

from autojudge_tasks.run.wording import NOTHING, amount, dollars, interval, p_value, percent
from autojudge_ui import options as shared
from autojudge_ui.launch import launch
from autojudge_ui.terminal import show, show_table

if TYPE_CHECKING:
    from autojudge_flows.series.cells import SeriesManifest

Row = Mapping[str, Any]


@shared.with_options(shared.BENCHMARK, shared.OBJECTIVE, shared.METHOD, shared.GATEWAY, shared.SWEEP)
def sweep(
    target: Annotated[str, typer.Argument(metavar="CONFIG", help="A TOML file with a [grid].")],
    as_json: shared.AsJson = False,
    **options: Any,
) -> None:
    """Run a grid of settings, and set cost against accuracy.

    One budget covers all cells. An option that names a key of the grid fixes that key.
    The same command again resumes.
    """
    from autojudge_flows.sweep import Sweep
    from autojudge_ui.summaries import show_series

    folder = launch(Sweep.load(target, **options))
    raise typer.Exit(show_series(folder, _show, as_json=as_json))


def _show(rows: Sequence[Row], manifest: "SeriesManifest") -> None:
    """Print what each cell used, its headline figures, and the sweep's answer."""
    show_table(
        ["cell", "status", "cost alone", "paid here", "tokens", "seconds"],
        [
            [
                *(run.label, run.state),
                NOTHING if run.status == "not run" else dollars(run.summary.cost_usd),
                dollars(run.summary.paid_usd),
                *(NOTHING if used is None else f"{used:,.0f}" for used in (run.tokens, run.seconds)),
            ]
            for run in manifest.runs
        ],
        words=2,
    )
    show("The cost alone counts only a cell's own caching, so the order of the cells does not change it.")
    for choice in manifest.choices:
        keys = ("benchmark", "data", "subset", "protocol", "metric")
        group = [
            row for row in rows if row["status"] == "complete" and all(row[k] == choice[k] for k in keys)
        ]
        first = group[0]
        show(
            f"\n{choice['benchmark']}, {choice['subset']}, {choice['metric']} "
            f"({first['n']} traces; the best trivial predictor gets {amount(first, 'baseline')})"
        )
        group.sort(key=lambda row: (row[manifest.cost_axis] or 0, row["cell"]))
        show_table(
            ["cell", "value", "95% interval", "coverage", "points/$", "frontier", "p against best"],
            map(_figures, group),
        )
    show()
    for notice in manifest.notices:
        if notice not in manifest.announced:
            show(notice)
    show(f"{manifest.answer}\n")


def _figures(row: Row) -> list[str]:
    """Return a cell's line in the table of one metric."""
    points = row["points_per_dollar"]
    return [
        *(row["label"], amount(row), interval(row), percent(row["coverage"])),
        NOTHING if points is None else f"{points:,.1f}",
        "yes" if row["on_frontier"] else "no",
        p_value(row["p_value"]),
    ]
