"""Carry out one scheduled run: a new one, or the rest of one that crashed."""

from contextlib import ExitStack
from datetime import datetime

from autojudge.errors import AutoJudgeError, BudgetReached, InputError, NoTraces
from autojudge.plumbing.environment import redact
from autojudge.plumbing.files import disk_errors
from autojudge.plumbing.text import encodable
from autojudge_flows.launch import launch
from autojudge_flows.reports import write_report
from autojudge_flows.schedule.baseline import runs_in, too_few_verdicts
from autojudge_flows.schedule.history import Firing, History
from autojudge_flows.schedule.messages import describe, post
from autojudge_flows.schedule.plan import Schedule
from autojudge_flows.schedule.record import record
from autojudge_tasks.report.pages import optional_report
from autojudge_tasks.run.manifests import VERSION, has_manifest, locked
from autojudge_tasks.run.watcher import Watcher

MOST_ATTEMPTS = 3  # What crashes so often would crash again, and must not keep later firings out.
OVERDUE = "it was due before the last scheduled run ended"


class Skipped(AutoJudgeError):
    """There is nothing for this firing to do."""


def run_firing(
    schedule: Schedule, watcher: Watcher, *, due: datetime | None = None, resume_only: bool = False
) -> Firing:
    """Carry out a firing and return it. It is still open if it was interrupted, or waits for a batch.

    One that was `due` before the last one ended is skipped, or a backlog would be paid for run by run.
    """
    folder = schedule.folder
    with disk_errors(), ExitStack() as stack:
        # Unlike a slot in Prefect, this lock ends with the process that holds it.
        try:
            stack.enter_context(locked(folder.path))
        except InputError:
            raise Skipped("another scheduled run is going on") from None
        history = folder.manifest()
        history.config, history.version = encodable(str(schedule.file)), VERSION
        if not (firing := history.unfinished):
            if resume_only:
                raise Skipped("no scheduled run is left to resume")
            if due and any(earlier.ended and due < earlier.ended for earlier in history.firings):
                raise Skipped(OVERDUE)
            history.firings.append(firing := schedule.begin(history))

        firing.attempts, firing.waiting = firing.attempts + 1, False
        folder.save(history)
        _measure(schedule, history, firing, watcher)
        if firing.status == "open":
            firing.attempts -= 1  # Being told to stop is no crash.
            folder.save(history)
        else:
            record(schedule, history, firing)
        if firing.failed and (url := schedule.config.notify):
            details = firing.model_dump(mode="json", include={"status", "baseline", "regressions", "note"})
            details |= {
                "schedule": history.name,
                "firing": firing.name,
                "folder": str(folder.path / firing.name),
            }
            firing.notify_error = post(url.get_secret_value(), describe(firing, folder.path), details)
            folder.save(history)
    if firing.ended:
        with optional_report(folder.path, watcher):
            write_report(folder.path)
    return firing


def _measure(schedule: Schedule, history: History, firing: Firing, watcher: Watcher) -> None:
    """Judge the firing's traces, and set its status, cost and note."""
    path, month_left = schedule.folder.path / firing.name, None
    month_reached = f"the monthly budget of ${schedule.config.monthly_budget or 0:g} is reached"
    try:
        if firing.attempts > MOST_ATTEMPTS:
            raise AutoJudgeError(f"it crashed {MOST_ATTEMPTS} times")
        if (month_left := schedule.monthly_cap(history, firing)) is not None and month_left <= 0:
            raise BudgetReached(month_reached)
        work = schedule.work_of(history, firing, budget=month_left)
        summary = launch(work, watcher, server=None).summary
    except AutoJudgeError as error:
        empty = isinstance(error, NoTraces) and schedule.watches
        firing.status, firing.note = "empty" if empty else "incomplete", encodable(redact(str(error)))
        if has_manifest(path):
            firing.paid_usd = None  # It began, and its files may be behind the ledger.
        return

    firing.paid_usd = summary.paid_usd
    if summary.complete and (runs := runs_in(path)):
        firing.note = too_few_verdicts(runs)
        firing.status = "incomplete" if firing.note else "complete"
    elif summary.waiting and not summary.stopped:
        firing.waiting = True
    elif summary.stopped != "interrupted":
        firing.status, firing.note = "incomplete", summary.stopped or summary.why_incomplete
        if month_left is not None and (summary.stopped or "").startswith("the budget"):
            firing.note = f"{month_reached}, having left ${month_left:.4f} for this scheduled run"
