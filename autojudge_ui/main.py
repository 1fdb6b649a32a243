"""This is the `autojudge` command. Commands import what is heavy only when they run, so help is quick."""

import atexit
import gc
import logging
import os
import sys
from io import TextIOWrapper
from typing import cast

import typer

from autojudge.errors import AutoJudgeError, InputError
from autojudge.plumbing.environment import export_dotenv, redact
from autojudge_ui.commands import (
    benchmarks,
    check,
    clean,
    compare,
    estimate,
    judge,
    optimize,
    run,
    schedule,
    score,
    serve,
    show,
    spend,
    sweep,
    table,
    themes,
    verify,
)
from autojudge_ui.terminal import Exit, say

app = typer.Typer(
    help="Judge what AI agents did, at batch scale.",
    epilog="Exit codes: 0 done; 1 stopped early or some traces failed (run again to go on); "
    "2 bad usage or input; 3 a gate failed.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,  # They would print local variables, keys among them.
)
for command in (
    run.run,
    judge.judge,
    show.show,
    verify.verify,
    estimate.estimate,
    check.check,
    spend.spend,
    score.score,
    themes.themes,
    table.table,
    sweep.sweep,
    compare.compare,
    schedule.schedule,
    optimize.optimize,
    benchmarks.benchmarks,
    serve.serve,
    clean.clean,
):
    app.command()(command)


@app.callback()
def _before(context: typer.Context) -> None:
    if context.invoked_subcommand != "verify":  # It first looks at whose .env that is.
        export_dotenv()


def main() -> None:
    # NumPy's idle threads would otherwise spin on every core when it is imported.
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "16")
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")  # Its client reads this when it is imported.
    atexit.register(gc.freeze)  # Collecting garbage would only delay the exit.
    for name in ("dotenv", "pypdf"):  # They log each flaw that they meet in the files of a workspace.
        logging.getLogger(name).addHandler(logging.NullHandler())
    # A character that the terminal's encoding lacks is spelt out, as on standard error.
    cast(TextIOWrapper, sys.stdout).reconfigure(errors="backslashreplace")
    try:
        app()
    except AutoJudgeError as error:
        say(f"error: {' '.join(redact(str(error)).splitlines())}")
        sys.exit(Exit.BAD_INPUT if isinstance(error, InputError) else Exit.UNFINISHED)
