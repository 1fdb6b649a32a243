"""report.html: one self-contained page for a run, table, sweep or history."""

from pathlib import Path

from autojudge.files import read_json, write_text
from autojudge_tasks.folder import RunFolder
from autojudge_ui.report.pages import render_alone
from autojudge_ui.report.run import run_view
from autojudge_ui.report.traces import Listing

__all__ = ["write_report"]


def write_report(folder: Path) -> None:
    if read_json(folder / "manifest.json")["kind"] != "run":
        return
    run = RunFolder(folder)
    view = run_view(run, run.benchmark())
    write_text(folder / "report.html", render_alone("run.html", **view, listing=Listing(run)))
