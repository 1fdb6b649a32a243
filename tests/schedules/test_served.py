"""`autojudge schedule` as a process, with the Prefect server that it starts."""

import json
import os
import signal
import time
from contextlib import suppress
from pathlib import Path

import httpx
import psutil
import pytest

from tests.runs.helpers import everything_stored
from tests.schedules.helpers import FOLDER, TRACES, fire_once, judge_that_is_right_on, labelled

QUICK = {
    "PREFECT_RUNNER_POLL_FREQUENCY": 1,
    "PREFECT_SERVER_SERVICES_SCHEDULER_RECENT_DEPLOYMENTS_LOOP_SECONDS": 2,
    "PREFECT_API_URL": None,
    # A schedule needs none of these, and they take much of the server's time.
    "PREFECT_API_BLOCKS_REGISTER_ON_START": "false",
    "PREFECT_SERVER_SERVICES_TRIGGERS_ENABLED": "false",
    "PREFECT_SERVER_SERVICES_EVENT_PERSISTER_ENABLED": "false",
    "PREFECT_SERVER_SERVICES_TASK_RUN_RECORDER_ENABLED": "false",
    "PREFECT_SERVER_SERVICES_SCHEDULER_MAX_RUNS": 3,
}


def eventually(look, seconds=400):
    deadline = time.time() + seconds
    while not (found := look()):
        assert time.time() < deadline
        time.sleep(0.5)
    return found


def alive(processes):
    found = []
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            found += [process] * (process.status() != psutil.STATUS_ZOMBIE)
    return found


class Served:
    def __init__(self, process):
        self.process = process
        lines = iter(process.stdout.readline, "")
        self.about = json.loads("".join(iter(lambda: next(lines), "}\n")) + "}")
        self.http = httpx.Client(
            base_url=self.about["ui"].split("/deployments")[0], trust_env=False, timeout=60
        )

    def ended(self, count):
        def look():
            ours = {"deployments": {"id": {"any_": [self.about["id"]]}}, "sort": "START_TIME_ASC"}
            runs = self.ask("POST", "/api/flow_runs/filter", ours).json()
            states = [run["state"] for run in runs if run["end_time"] and run["state_name"] != "Skipped"]
            return len(states) >= count and states

        return eventually(look)

    def stop_the_timetable(self):
        """Each further firing would be one more process, which takes seconds to import Prefect."""
        place = f"/api/deployments/{self.about['id']}/schedules"
        [schedule] = self.ask("GET", place).json()
        self.ask("PATCH", f"{place}/{schedule['id']}", {"active": False})

    def fire_by_hand(self):
        self.ask("POST", f"/api/deployments/{self.about['id']}/create_flow_run", {})

    def ask(self, method, path, body=None):
        """Prefect answers 503 while its database is busy, and its own client then tries again."""
        while (reply := self.http.request(method, path, json=body)).status_code == 503:
            time.sleep(0.2)
        return reply.raise_for_status()

    def family(self):
        return psutil.Process(self.process.pid).children(recursive=True)


@pytest.fixture
def serve(spawn):
    def serve(*arguments):
        with Path("stderr").open("a") as log:
            return Served(spawn("schedule", *arguments, "--json", env=QUICK, stderr=log, process_group=0))

    return serve


def test_a_served_firing_asks_afresh_outlives_a_crash_and_reports_its_regression(serve, server, webhook):
    file, family = labelled(server, concurrency=1), []
    server.script = judge_that_is_right_on(TRACES)
    fire_once()

    def script(request):
        sent = len(server.requests)
        if sent == TRACES + 4:
            eventually(lambda: served).stop_the_timetable()
            [firing] = [child for child in served.family() if "spawn_main" in " ".join(child.cmdline())]
            firing.kill()
            return "drop"
        if sent == 2 * TRACES + 3:
            family.extend(served.family())
            os.killpg(served.process.pid, signal.SIGINT)  # as Ctrl-C does
            eventually(lambda: "Stopping once" in Path("stderr").read_text())
        return judge_that_is_right_on(1)(request)

    server.script, served = script, None
    url = server.url.replace("://", "://me:url-secret-0451@")
    served = serve(file, "--cron", "* * * * * */5", "--base-url", url, "--notify", webhook.url)
    assert "Prefect" in served.http.get("/", follow_redirects=True).text

    crashed, resumed = served.ended(2)
    assert [state["name"] for state in (crashed, resumed)] == ["Crashed", "Failed"]
    assert "success_accuracy (all) went from 1.000 to 0.100" in resumed["message"]
    assert [post["text"] for post in webhook.posts] == [resumed["message"]]
    kinds = ("deployments", "flow_runs", "logs")
    recorded = "".join(served.ask("POST", f"/api/{kind}/filter").text for kind in kinds)
    served.fire_by_hand()

    assert served.process.wait(400) == 0
    eventually(lambda: not alive(family), 30)
    history = FOLDER.manifest()
    assert [(f.status, f.attempts) for f in history.firings] == [
        ("complete", 1),
        ("complete", 2),
        ("open", 0),
    ]
    assert FOLDER.read().filter(metric="success_accuracy").select("value", "regression").rows() == [
        (1.0, None),
        (0.1, True),
    ]
    # Each firing asked for every trace, and only the request that the crash cut off was sent again.
    prompts = [request.prompt for request in server.requests if request.fault != "drop"]
    assert prompts[:TRACES] == prompts[TRACES : 2 * TRACES]
    interrupted = json.loads((FOLDER.path / history.firings[2].name / "manifest.json").read_text())["summary"]
    assert (interrupted["stopped"], interrupted["unconfirmed_calls"]) == ("interrupted", 0)
    assert (FOLDER.path / "trend.svg").exists()
    assert "Traceback" not in Path("stderr").read_text()
    assert b"-secret-0451" not in everything_stored(".") + recorded.encode()
