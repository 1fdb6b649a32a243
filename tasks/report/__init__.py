"""This package writes report.html, one self-contained page for a run, table, sweep or history."""

from pathlib import Path

from autojudge.plumbing.files import write_text
from autojudge_tasks.manifests import kind_of
from autojudge_tasks.report.pages import render_alone
from autojudge_tasks.report.run import report_view
from autojudge_tasks.report.traces import Listing
from autojudge_tasks.runs.folder import RunFolder

__all__ = ["write_report"]

_PLOT_FILES = {"sweep": "frontier.svg", "history": "trend.svg"}


def write_report(folder: Path) -> None:
    """Write the folder's report.html, and a sweep's or history's plots as a file of their own."""
    if (kind := kind_of(folder)) == "run":
        run = RunFolder(folder)
        view = report_view(Listing(run, run.scorer(), light=True))
    else:
        from autojudge_tasks.report.groups import group_view

        view = group_view(folder)
    write_text(folder / "report.html", render_alone(f"{kind}.html", **view))
    if kind in _PLOT_FILES:
        write_text(folder / _PLOT_FILES[kind], render_alone("plots.svg", **view))
