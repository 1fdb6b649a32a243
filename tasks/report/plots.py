"""Say what is plotted: figures against cost for a sweep, and over time for a history."""

from collections.abc import Sequence

from autojudge_tasks.report.drawing import Plot, Point
from autojudge_tasks.report.run import Row
from autojudge_tasks.run.wording import amount, dollars, interval

WIDE_RANGE = 15  # If the dearest costs this many times the cheapest, the axis is logarithmic.
_AXIS_TITLES = {
    "cost_usd": "Cost if run alone",
    "tokens": "Tokens read and written",
    "seconds": "Seconds of all requests",
}


def frontier_plot(rows: Sequence[Row], axis: str = "cost_usd", *, ranked: bool = True) -> Plot:
    """Plot the rows of sweep.parquet that are ranked together against a column, where that is known.

    `ranked` says that this is the column that their frontier is on.
    """
    known = sorted((row for row in rows if row[axis] is not None), key=lambda row: row[axis])
    log = bool(known) and 0 < known[0][axis] < known[-1][axis] / WIDE_RANGE
    left_out = len(rows) - len(known)

    def point(row: Row) -> Point:
        spent = dollars(row[axis]) if axis == "cost_usd" else f"{row[axis]:,.0f} {axis}"
        return Point(
            row[axis],
            row["value"],
            row["ci_low"],
            row["ci_high"],
            f"{row['label']}: {_described(row)}, {spent}",
            label=str(row["number"]),
            hollow=ranked and not row["on_frontier"],
            ringed=row["chosen"],
        )

    return Plot(
        title=_title(rows[0]),
        x_title=_AXIS_TITLES[axis] + ", log scale" * log + f" ({left_out} unknown)" * bool(left_out),
        points=[point(row) for row in known],
        line=[point(row) for row in known if ranked and row["on_frontier"]],
        steps=True,  # Money between two cells buys no more than the cheaper one does.
        levels={"trivial": rows[0]["baseline"]},
        percent=rows[0]["unit"] == "fraction",
        log=log,
        dollars=axis == "cost_usd",
    )


def trend_plot(rows: Sequence[Row]) -> Plot:
    """Plot the rows of history.parquet for one figure, oldest first."""
    points = [
        Point(
            position,
            row["value"],
            row["ci_low"],
            row["ci_high"],
            f"{row['firing']}: {_described(row)}",
            hollow=not row["complete"],
            ringed=bool(row["regression"]),
        )
        for position, row in enumerate(rows)
        if row["value"] is not None
    ]
    last = len(rows) - 1
    references = [row["reference"] for row in rows if row["reference"] is not None]
    return Plot(
        title=_title(rows[0]),
        x_title="Scheduled runs in order, by start (UTC)",
        x_names={x: f"{rows[x]['started']:%b %d %H:%M}" for x in (0, last // 2 * (last > 3), last)},
        points=points,
        line=[point for point in points if not point.hollow],
        levels={"trivial": rows[-1]["baseline"], "baseline": references[-1] if references else None},
        percent=rows[0]["unit"] == "fraction",
    )


def _title(row: Row) -> str:
    run = row["run"] if "firing" in row else None  # In a sweep, each row has a run of its own.
    corrected = "corrected" if row.get("protocol") == "corrected" else None
    return " · ".join(filter(None, [run, row["benchmark"], row["subset"], row["metric"], corrected]))


def _described(row: Row) -> str:
    return f"{amount(row)} ({interval(row)})"
