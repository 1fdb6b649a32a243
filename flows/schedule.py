"""One firing of a schedule: a fresh measurement, or the rest of one that crashed."""

from contextlib import ExitStack
from datetime import datetime

from autojudge.errors import AutoJudgeError, InputError
from autojudge.plumbing.environment import redact
from autojudge.plumbing.files import disk_errors
from autojudge.plumbing.text import encodable
from autojudge_flows.run import run
from autojudge_flows.sweep import run_sweep
from autojudge_flows.table import run_table
from autojudge_flows.watch import watcher
from autojudge_tasks.comparison import why_incomplete
from autojudge_tasks.config import RunConfig
from autojudge_tasks.dataset import VERSION
from autojudge_tasks.folder import Summary, in_use
from autojudge_tasks.history import Firing, History
from autojudge_tasks.history_plan import Schedule, Subject, runs_in
from autojudge_tasks.history_record import record
from autojudge_tasks.job import Job
from autojudge_tasks.source import NoTraces
from autojudge_tasks.sweep import Sweep

MOST_ATTEMPTS = 3  # What crashes so often would crash again, and must not keep later firings out.
OVERDUE = "it was due before the last firing ended"


class Skipped(AutoJudgeError):
    """There is nothing for this flow run to do."""


async def fire(schedule: Schedule, *, due: datetime | None = None, resume_only: bool = False) -> Firing:
    """Returns the firing, which is still open if it was interrupted.

    One that was `due` before the last one ended is skipped, or a backlog would be paid for run by run.
    """
    folder = schedule.folder
    with disk_errors(), ExitStack() as stack:
        # Unlike a slot in Prefect, this lock ends with the process that holds it.
        try:
            stack.enter_context(in_use(folder.path))
        except InputError:
            raise Skipped("another firing is going on") from None
        history = folder.manifest()
        history.config, history.version = encodable(str(schedule.file)), VERSION
        if not (firing := history.unfinished):
            if resume_only:
                raise Skipped("no firing is left to resume")
            if due and any(earlier.ended and due < earlier.ended for earlier in history.firings):
                raise Skipped(OVERDUE)
            history.firings.append(firing := schedule.begin(history))

        firing.attempts += 1
        folder.save(history)
        await _measure(schedule, history, firing)
        if firing.status == "open":
            firing.attempts -= 1  # Being told to stop is no crash.
            folder.save(history)
        else:
            record(schedule, history, firing)
            watcher.get().finished(folder.path)
    return firing


async def _measure(schedule: Schedule, history: History, firing: Firing) -> None:
    try:
        if firing.attempts > MOST_ATTEMPTS:
            raise AutoJudgeError(f"it crashed {MOST_ATTEMPTS} times")
        summary = await _run(schedule.subject(history, firing), f"{history.name}/{firing.name}")
    except AutoJudgeError as error:
        empty = isinstance(error, NoTraces) and schedule.config.langfuse
        firing.status, firing.note = "empty" if empty else "incomplete", encodable(redact(str(error)))
        if (schedule.folder.path / firing.name / "manifest.json").exists():
            firing.paid_usd = None  # It began, and its files may be behind the ledger.
        return
    firing.paid_usd = summary.paid_usd
    if summary.complete and runs_in(schedule.folder.path / firing.name):
        firing.status = "complete"
    elif summary.stopped != "interrupted":
        firing.status, firing.note = "incomplete", summary.stopped or why_incomplete(summary)


async def _run(subject: Subject, name: str) -> Summary:
    """Input is read first, so that having no new traces leaves no failed subflow to raise an alert."""
    if isinstance(subject, RunConfig):
        Job.prepare(subject)
        return (await run(subject, name)).manifest().summary
    subject.series.check_ready()
    folder = await (run_sweep(subject) if isinstance(subject, Sweep) else run_table(subject))
    return folder.manifest().summary
