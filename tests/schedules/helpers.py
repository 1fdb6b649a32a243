import re
from pathlib import Path

from autojudge_flows.schedule.firing import run_firing
from autojudge_flows.schedule.history import HistoryFolder
from autojudge_flows.schedule.plan import Schedule
from autojudge_tasks.run.watcher import Watcher
from tests.examples import write_traces
from tests.runs.helpers import config

TRACES = 10
FOLDER = HistoryFolder(Path("results/r"))


def fire_once(file="run.toml", baseline=None, lag=0, **options):
    """One firing, in this process and without Prefect."""
    return run_firing(Schedule.load(file, options, baseline, lag), Watcher())


def labelled(server, **settings):
    """A config called r, of traces that all succeeded, each judged by one request."""
    write_traces("traces", TRACES)
    Path("labels.csv").write_text("trace_id,success\n" + "".join(f"t{n},true\n" for n in range(TRACES)))
    return config(
        server, **{"objective": "task-success", "labels": "labels.csv", "method": "single"} | settings
    )


def judge_that_is_right_on(traces):
    def script(request):
        number = int(re.search(r"Task t(\d+)", request.prompt)[1])
        return request.example() | {"success": number < traces}

    return script
