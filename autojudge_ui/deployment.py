"""The flow that Prefect deploys, whether `autojudge schedule` serves it or a work pool runs it."""

import json
from contextlib import closing
from pathlib import Path
from typing import Any

from prefect import Flow, flow
from prefect.client.schemas.objects import FlowRun, State
from prefect.context import FlowRunContext
from prefect.states import Cancelled, Completed, Failed

from autojudge.errors import AutoJudgeError
from autojudge.plumbing.environment import load_dotenv, redact, variable
from autojudge_flows.schedule import Skipped, fire
from autojudge_flows.schedule_serving import RESUME, ask_to_resume, follow_runner, skip_backlog, skipped
from autojudge_flows.watch import watcher
from autojudge_tasks.history import Firing
from autojudge_tasks.history_plan import LAG_SECONDS, Schedule
from autojudge_tasks.wording import dollars
from autojudge_ui.launch import TerminalWatcher
from autojudge_ui.terminal import say

# Prefect keeps and shows parameters, so the command's options, which may hold passwords, are inherited.
OPTIONS = "AUTOJUDGE_SCHEDULE_OPTIONS"


def _schedule(
    config: str,
    name: str | None = None,
    results: str | None = None,
    baseline: str | None = None,
    lag: float = LAG_SECONDS,
) -> Schedule:
    load_dotenv()
    given = {key: value for key, value in {"name": name, "results": results}.items() if value}
    return Schedule.load(config, json.loads(variable(OPTIONS) or "{}") | given, baseline, lag)


async def _resume(flow: Flow[Any, Any], flow_run: FlowRun, state: State[Any]) -> None:
    firing = _schedule(**flow_run.parameters).folder.manifest().unfinished
    if firing and flow_run.deployment_id:
        await ask_to_resume(
            flow_run.deployment_id, flow_run.parameters, once=f"{firing.measurement}-{firing.attempts}"
        )


@flow(name="autojudge-schedule", persist_result=False, on_crashed=[_resume])
async def firing_flow(
    config: str,
    name: str | None = None,
    results: str | None = None,
    baseline: str | None = None,
    lag: float = LAG_SECONDS,
) -> State[Any]:
    """Judge a run, table or sweep afresh, add it to the history, and fail if it has got worse.

    Args:
        config: A TOML file's path, or the name of one that ships with AutoJudge.
        name: The schedule's folder. By default, the config's name.
        results: Where that folder is. It must outlast the flow run.
        baseline: A firing's name or a run's folder. By default, the first complete firing.
        lag: With Langfuse, the seconds for which a new trace is left for the next firing.
    """
    # Prefect pickles this function with the globals that it names, so it names only functions.
    return await _firing(config, name, results, baseline, lag)


async def _firing(*parameters: Any) -> State[Any]:
    context = FlowRunContext.get()
    assert context is not None
    assert context.flow_run is not None
    due = context.flow_run.expected_start_time if context.flow_run.auto_scheduled else None
    try:
        schedule = _schedule(*parameters)
        follow_runner(schedule.folder.path)
        with closing(TerminalWatcher()) as terminal:
            watcher.set(terminal)
            firing = await fire(schedule, due=due, resume_only=RESUME in context.flow_run.tags)
        state = _ending(firing, schedule.folder.path)
        if context.flow_run.deployment_id and firing.ended:
            await skip_backlog(context.flow_run.deployment_id)
    except Skipped as reason:
        state = skipped(reason)
    except AutoJudgeError as error:
        state = Failed(message=f"error: {redact(str(error))}")
    say(state.message)
    return state


def _ending(firing: Firing, folder: Path) -> State[Any]:
    """Failures keep the state's usual name, which is what automations listen for."""
    about = f"{folder / firing.name}"
    if firing.status == "open":
        return Cancelled(message=f"{about} was interrupted, and will be resumed.")
    if firing.status == "empty":
        return Completed(message=f"No new traces ({firing.note}).")
    about += f" paid {dollars(firing.paid_usd)}"
    if firing.regressions:
        return Failed(
            message=f"Regression against {firing.baseline}: {'; '.join(firing.regressions)}. {about}."
        )
    if firing.note:
        return Failed(message=f"{about} and is {firing.status}: {firing.note}.")
    gate = f", with no regression against {firing.baseline}" if firing.baseline else ""
    return Completed(message=f"{about} and is complete{gate}.")
