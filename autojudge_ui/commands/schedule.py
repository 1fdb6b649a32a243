import asyncio
import json
import os
import sys
from typing import Annotated, Any
from uuid import UUID

import typer

from autojudge.errors import InputError
from autojudge_ui import options as shared
from autojudge_ui.launch import interruptible
from autojudge_ui.terminal import say, show, show_json


# Each firing has a measurement of its own, and is a flow run.
@shared.with_options(
    shared.BENCHMARK,
    shared.OBJECTIVE,
    shared.OWN_TRACES,
    shared.METHOD,
    shared.GATEWAY,
    shared.SWEEP,
    shared.SCHEDULE,
    without=("measurement", "no_prefect"),
)
def schedule(
    target: Annotated[str, typer.Argument(metavar="CONFIG", help="A run's, table's or sweep's TOML file.")],
    cron: Annotated[str, typer.Option(metavar="EXPR", help="When to run: '0 2 * * *' is daily at 2:00.")],
    timezone: Annotated[str, typer.Option(metavar="ZONE", help="The zone of --cron.")] = "UTC",
    baseline: Annotated[
        str | None,
        typer.Option(metavar="NAME|RUN_DIR", help="What to compare with (the first complete run)."),
    ] = None,
    lag: Annotated[
        float | None,
        typer.Option(metavar="SECONDS", help="With Langfuse: leave newer traces to the next run (120)."),
    ] = None,
    as_json: shared.AsJson = False,
    **options: Any,
) -> None:
    """Judge on a timetable, and watch for regressions.

    It serves a Prefect deployment until Ctrl-C. --budget is for each run, and --monthly-budget for all.
    """
    if os.name != "posix":
        raise InputError("schedule needs Linux or macOS; elsewhere, deploy prefect.yaml to a work pool")
    with interruptible():
        from autojudge_flows.configs import check_ready
        from autojudge_flows.schedule.flow import OPTIONS, firing_flow
        from autojudge_flows.schedule.plan import LAG_SECONDS, Schedule
        from autojudge_flows.schedule.serving import deployment_name, serve, sole_server, timetable
        from autojudge_flows.server import connect, reporting_to, start_server, users_server

        times, first = timetable(cron, timezone)
        options = {key: value for key, value in options.items() if value is not None}
        plan = Schedule.load(target, options, baseline, LAG_SECONDS if lag is None else lag)
        if work := plan.check():
            check_ready(work)
        os.environ[OPTIONS] = json.dumps(options, default=str)
        parameters = {
            "config": str(plan.file),
            "name": plan.config.name,
            "results": str(plan.config.results.absolute()),
            "baseline": baseline and plan.baseline(plan.folder.manifest()),
            "lag": plan.lag,
        }

        def ready(deployment: UUID, ui: str) -> None:
            name = f"{firing_flow.name}/{deployment_name(plan)}"
            if as_json:
                show_json({"deployment": name, "id": deployment, "ui": ui, "folder": plan.folder.path})
            line = say if as_json else show
            line(f"Serving {name} until Ctrl-C. It runs next at {first:%Y-%m-%d %H:%M} ({timezone}).")
            line(f"Prefect's UI: {ui}")
            line(f"History: {plan.folder.path}")
            if plan.config.langfuse and not plan.config.since:
                say("Traces from before this schedule began are left out. To judge those too, give --since.")
            if plan.config.monthly_budget is None:
                pays = "for the new traces" if plan.watches else "afresh"
                say(f"Every run pays {pays}, and nothing caps their total: consider --monthly-budget.")
            sys.stdout.flush()

        with sole_server(plan.folder.path):
            plan.start()
            url = users_server()
            with reporting_to(connect(url) if url else start_server(scheduler=True)):
                asyncio.run(serve(firing_flow, plan, times, parameters, ready))
