"""The flow that Prefect deploys, whether `autojudge schedule` serves it or a work pool runs it."""

import json
from pathlib import Path
from typing import Any, cast

from prefect import Flow, flow
from prefect.client.schemas.objects import FlowRun, State
from prefect.context import get_run_context
from prefect.states import Cancelled, Completed, Failed

from autojudge.errors import AutoJudgeError
from autojudge.plumbing.environment import redact, variable
from autojudge_flows.schedule.firing import Skipped, run_firing
from autojudge_flows.schedule.history import Firing
from autojudge_flows.schedule.messages import describe, post
from autojudge_flows.schedule.plan import LAG_SECONDS, Schedule
from autojudge_flows.schedule.serving import RESUME, ask_to_resume, follow_runner, skip_backlog, skipped
from autojudge_tasks.run.watcher import Watcher

# Prefect keeps and shows parameters, so the command's options, which may hold passwords, are inherited.
OPTIONS = "AUTOJUDGE_SCHEDULE_OPTIONS"


def _schedule(
    config: str,
    name: str | None = None,
    results: str | None = None,
    baseline: str | None = None,
    lag: float = LAG_SECONDS,
) -> Schedule:
    """Return the schedule that a flow run's parameters name."""
    given = {key: value for key, value in {"name": name, "results": results}.items() if value}
    return Schedule.load(config, _inherited() | given, baseline, lag)


def _inherited() -> dict[str, Any]:
    """Return the options of the command that serves the schedule."""
    return dict(json.loads(variable(OPTIONS) or "{}"))


async def _resume(flow: Flow[Any, Any], flow_run: FlowRun, state: State[Any]) -> None:
    """Ask for a flow run that finishes the firing that this one crashed in."""
    firing = _schedule(**flow_run.parameters).folder.manifest().unfinished
    if firing and flow_run.deployment_id:
        await ask_to_resume(
            flow_run.deployment_id,
            flow_run.parameters,
            once=f"{firing.measurement}-{firing.name}-{firing.attempts}",
        )


@flow(name="autojudge-schedule", persist_result=False, on_crashed=[_resume])
def firing_flow(
    config: str,
    name: str | None = None,
    results: str | None = None,
    baseline: str | None = None,
    lag: float = LAG_SECONDS,
) -> State[Any]:
    """Judge labelled traces afresh, or else the new ones, and fail if the figures have got worse.

    Args:
        config: A TOML file's path, or the name of one that ships with AutoJudge.
        name: The schedule's folder. By default, the config's name.
        results: Where that folder is. It must outlast the flow run.
        baseline: A scheduled run's name or a run's folder. By default, the first complete scheduled run.
        lag: With Langfuse, the seconds for which a new trace is left for the next scheduled run.
    """
    # Prefect pickles this function with the globals that it names, so it names only functions.
    return _firing(config, name, results, baseline, lag)


def _firing(*parameters: Any) -> State[Any]:
    """Carry out a firing, and return the flow run's last state."""
    webhook = _inherited().get("notify")
    flow_run: FlowRun = cast(Any, get_run_context()).flow_run
    watcher = Watcher()
    due = flow_run.expected_start_time if flow_run.auto_scheduled else None
    try:
        schedule = _schedule(*parameters)
        webhook = schedule.config.notify and schedule.config.notify.get_secret_value()
        follow_runner(schedule.folder.path)
        firing = run_firing(schedule, watcher, due=due, resume_only=RESUME in flow_run.tags)
        state = _ending(firing, schedule.folder.path)
        if flow_run.deployment_id and firing.ended:
            skip_backlog(flow_run.deployment_id)
    except Skipped as reason:
        state = skipped(reason)
    except AutoJudgeError as error:
        message = f"error: {redact(str(error))}"
        if webhook and (problem := post(webhook, f"{parameters[0]}: {message}", {"status": "error"})):
            message += f". The notification was not delivered: {problem}."
        state = Failed(message=message)
    watcher.warn(str(state.message))
    return state


def _ending(firing: Firing, folder: Path) -> State[Any]:
    """Return the flow run's last state. A failure keeps its usual name, which automations listen for."""
    message = describe(firing, folder)
    if firing.status == "open" and not firing.waiting:
        return Cancelled(message=message)
    return Failed(message=message) if firing.failed else Completed(message=message)
