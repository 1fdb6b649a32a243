"""What is printed when a sweep or table ends."""

from collections.abc import Callable, Sequence
from typing import Any

from autojudge_tasks.parquet import read_table
from autojudge_tasks.series import SeriesFolder, SeriesManifest
from autojudge_tasks.wording import dollars
from autojudge_ui.closing import unanswered
from autojudge_ui.terminal import Exit, say, show, show_json


def close_series(
    folder: SeriesFolder,
    show_rows: Callable[[Sequence[dict[str, Any]], SeriesManifest], None],
    *,
    as_json: bool,
) -> Exit:
    manifest = folder.manifest()
    summary, kind = manifest.summary, manifest.kind
    rows = read_table(folder.path / f"{kind}.parquet").to_dicts()
    if as_json:
        results = manifest.model_dump(include={"runs", "notices", "choices" if kind == "sweep" else "wins"})
        show_json(
            {"name": manifest.name, "folder": folder.path, **summary.model_dump(), **results, "rows": rows}
        )
        for notice in manifest.notices:
            say(notice)
    else:
        show_rows(rows, manifest)

    line = say if as_json else show
    complete = sum(run.status == "complete" for run in manifest.runs)
    line(
        f"{complete} of {len(manifest.runs)} runs complete: {summary.ok} ok, {summary.partial} partial, "
        f"{summary.failed} failed, {summary.pending} pending."
    )
    line(
        f"This {kind} paid {dollars(summary.paid_usd)}. "
        f"Each alone, its runs would cost {dollars(summary.cost_usd)} in all."
    )
    if summary.unconfirmed_calls:
        line(unanswered(summary))
    line(f"Results: {folder.path}")
    if summary.stopped:
        say(f"Stopped early: {summary.stopped}.")
    if not summary.clean and manifest.runs:
        say("Running again asks only for what is missing.")
    return Exit.DONE if summary.clean else Exit.UNFINISHED
