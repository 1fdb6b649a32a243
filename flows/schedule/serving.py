"""Serve a schedule: its deployment, and the runner that starts a process for each scheduled run."""

import asyncio
import multiprocessing
import os
import signal
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import Any
from uuid import UUID
from zoneinfo import ZoneInfo, available_timezones

from cronsim import CronSim, CronSimError
from filelock import FileLock, Timeout
from prefect import Flow, get_client
from prefect.client.schemas.filters import DeploymentFilter, FlowRunFilter
from prefect.client.schemas.objects import State
from prefect.client.schemas.schedules import CronSchedule
from prefect.runner import Runner
from prefect.settings import PREFECT_UI_URL
from prefect.states import Completed
from prefect.types.entrypoint import EntrypointType

from autojudge.errors import InputError
from autojudge.plumbing.environment import public_url
from autojudge.plumbing.files import disk_errors
from autojudge.plumbing.interrupts import GRACE_SECONDS
from autojudge.plumbing.text import digest
from autojudge_flows.schedule.firing import OVERDUE
from autojudge_flows.schedule.plan import SERVED_LOCK, Schedule
from autojudge_flows.series.cells import slug

RESUME = "resume"  # the tag of a flow run that may only finish a firing, and not begin one


def timetable(cron: str, timezone: str) -> tuple[CronSchedule, datetime]:
    """Return the cron schedule and the next time that it names."""
    if timezone not in available_timezones():
        raise InputError(f"--timezone: no zone is called {timezone!r}; try Europe/Paris or UTC")
    fields = cron.split()
    try:
        # Prefect takes seconds as a sixth field, and cronsim as the first.
        first = next(CronSim(" ".join(fields[5:] + fields[:5]), datetime.now(ZoneInfo(timezone))))
        return CronSchedule(cron=cron, timezone=timezone), first
    except (CronSimError, ValueError, StopIteration):
        raise InputError(f"--cron: {cron!r} names no time; '0 2 * * *' is daily at 2:00") from None


def deployment_name(schedule: Schedule) -> str:
    """Return a name that differs by folder: two projects may each have a "nightly", and one server."""
    return (
        f"{slug(schedule.folder.path.name) or 'schedule'}-{digest(str(schedule.folder.path.resolve()))[:6]}"
    )


@contextmanager
def sole_server(folder: Path) -> Iterator[None]:
    """Keep other processes from serving the schedule in this folder."""
    with disk_errors():
        folder.mkdir(parents=True, exist_ok=True)
        try:
            lock = FileLock(folder / SERVED_LOCK, timeout=0).acquire()
        except Timeout:
            raise InputError(f"{folder} is served by another process; choose another --name") from None
    with lock:
        yield


async def serve(
    flow: Flow[Any, Any],
    schedule: Schedule,
    times: CronSchedule,
    parameters: Mapping[str, Any],
    ready: Callable[[UUID, str], None],
) -> None:
    """Serve the flow until Ctrl-C or SIGTERM, which stop a firing gracefully and pause the deployment."""
    name = deployment_name(schedule)
    runner = Runner(name=name, limit=1, pause_on_shutdown=True)
    deployment = await runner.aadd_flow(
        flow, name, schedules=[times], parameters=dict(parameters), entrypoint_type=EntrypointType.MODULE_PATH
    )
    if schedule.folder.manifest().unfinished:
        await ask_to_resume(deployment)
    ready(deployment, f"{public_url(PREFECT_UI_URL.value())}/deployments/deployment/{deployment}")
    asyncio.get_running_loop().add_signal_handler(signal.SIGINT, runner.handle_sigterm)
    await runner.start()


async def ask_to_resume(
    deployment: UUID, parameters: dict[str, Any] | None = None, once: str | None = None
) -> None:
    """Ask for a flow run that resumes the open firing. Of requests with the same `once`, one counts."""
    async with get_client() as client:
        await client.create_flow_run_from_deployment(
            deployment, parameters=parameters, tags=[RESUME], idempotency_key=once
        )


def skip_backlog(deployment: UUID) -> None:
    """Skip the flow runs that fell due meanwhile, which would each start a process to find that out."""
    overdue = {
        "state": {"type": {"any_": ["SCHEDULED"]}},
        "expected_start_time": {"before_": datetime.now(UTC)},
    }
    with get_client(sync_client=True) as client:
        for late in client.read_flow_runs(
            deployment_filter=DeploymentFilter.model_validate({"id": {"any_": [deployment]}}),
            flow_run_filter=FlowRunFilter.model_validate(overdue),
        ):
            if late.auto_scheduled:
                client.set_flow_run_state(late.id, skipped(OVERDUE), force=True)


def skipped(reason: object) -> State[Any]:
    """Return the state of a flow run that had nothing to do."""
    return Completed(name="Skipped", message=f"Skipped a scheduled run: {reason}.")


def follow_runner(folder: Path) -> None:
    """Make a firing's process take signals from the runner alone, and stop spending if that is killed."""
    if not (runner := multiprocessing.parent_process()):
        return
    if os.name == "posix" and os.getpgrp() != os.getpid():
        os.setpgid(0, 0)  # Ctrl-C would come twice, and the second abandons the requests in flight.

    def follow() -> None:
        runner.join()
        os.kill(os.getpid(), signal.SIGTERM)
        # A run has a progress.json until the requests in flight are answered or abandoned.
        for _ in range(GRACE_SECONDS + 5):
            time.sleep(1)
            if not any([*folder.glob("*/progress.json"), *folder.glob("*/*/progress.json")]):
                break
        os._exit(1)  # It would go on trying to report to a server that has gone with the runner.

    threading.Thread(target=follow, daemon=True).start()
