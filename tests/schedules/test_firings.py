"""Firings in this process, below the served deployment."""

import json
import os
import signal
from datetime import UTC, datetime, timedelta
from importlib.util import find_spec
from pathlib import Path

import pytest
import yaml

from autojudge_flows.schedule.firing import MOST_ATTEMPTS, Skipped, run_firing
from autojudge_flows.schedule.plan import Schedule
from autojudge_tasks.run.config import RunConfig
from autojudge_tasks.run.folder import RunFolder
from autojudge_tasks.run.manifests import locked
from autojudge_tasks.run.watcher import Watcher
from tests.conftest import ROOT
from tests.langfuse_io.receiver import Receiver
from tests.runs.helpers import config
from tests.schedules.helpers import FOLDER, TRACES, fire_once, judge_that_is_right_on, labelled


def test_an_incomplete_firing_enters_no_gate_and_blocks_nothing(server):
    labelled(server, max_tokens=500)
    server.script = judge_that_is_right_on(TRACES)
    broke, first = fire_once(budget=0.003), fire_once()
    server.script = judge_that_is_right_on(0)
    also_broke, worse = fire_once(budget=0.003), fire_once()

    assert [f.status for f in (broke, first, also_broke, worse)] == ["incomplete", "complete"] * 2
    assert "budget" in broke.note
    assert 0 < also_broke.paid_usd <= 0.003
    assert (also_broke.baseline, also_broke.regressions) == (None, [])
    assert (worse.baseline, len(worse.regressions)) == (first.name, 1)
    assert sum(f.paid_usd for f in FOLDER.manifest().firings) == pytest.approx(server.bill)
    rows = FOLDER.read().filter(metric="success_accuracy")
    assert rows["complete"].to_list() == [False, True, False, True]
    assert rows["difference"].to_list() == [None, None, None, -1.0]

    # Once the new level is accepted, it is the one to hold.
    accepted = fire_once(baseline=worse.name)
    assert (accepted.baseline, accepted.regressions) == (worse.name, [])
    assert fire_once(limit=3).note.startswith("it could not be compared")


def test_each_run_of_a_sweep_is_compared_with_its_twin(server):
    labelled(server, **{"grid.temperature": [0.0, 1.0]})
    server.script = judge_that_is_right_on(TRACES)
    fire_once()
    server.script = lambda request: judge_that_is_right_on(0 if request.body["temperature"] else TRACES)(
        request
    )
    second = fire_once()

    assert len(server.requests) == 4 * TRACES
    rows = FOLDER.read().filter(firing=second.name, metric="success_accuracy")
    # Two runs, each with its metric and its coverage, are one family of four tests.
    assert rows["p_adjusted"][1] == 4 * 2 / 2**TRACES
    assert [(run[:3], worse) for run, worse in rows.select("run", "regression").rows()] == [
        ("0.0", False),
        ("1.0", True),
    ]
    assert all(RunFolder(FOLDER.path / folder).exists for folder in rows["folder"])


def test_a_tables_firing_is_a_table_in_the_schedules_folder(server, who_and_when):
    Path("run.toml").write_text(
        f'name = "r"\nlimit = 1\nmax_judges = 1\ndownload = false\n'
        f'[benchmarks.who_and_when]\ndata = "{who_and_when}"'
    )
    done = fire_once(model="any", base_url=server.url)

    assert done.status == "complete"
    assert (FOLDER.path / done.name / "table.parquet").exists()
    assert "who_and_when-hand_crafted-single" in FOLDER.read()["run"]
    Schedule.load("run.toml", {"model": "any", "base_url": server.url}).check()


def test_an_interrupted_firing_is_resumed_and_firings_neither_overlap_nor_pile_up(server):
    schedule = Schedule.load(labelled(server, concurrency=1), {})
    due = datetime.now(UTC)
    server.script = lambda request: (
        os.kill(os.getpid(), signal.SIGTERM) if len(server.requests) == 3 else None
    )
    begun = fire_once()
    assert (begun.status, len(FOLDER.read())) == ("open", 0)
    with locked(FOLDER.path), pytest.raises(Skipped, match="another scheduled run"):
        fire_once()

    resumed = run_firing(schedule, Watcher(), resume_only=True)
    assert (resumed.name, resumed.status, len(server.requests)) == (begun.name, "complete", TRACES)
    with pytest.raises(Skipped, match="no scheduled run"):
        run_firing(schedule, Watcher(), resume_only=True)
    with pytest.raises(Skipped, match="due before"):
        run_firing(schedule, Watcher(), due=due)


def test_a_firing_that_keeps_crashing_is_given_up(server):
    schedule, history = Schedule.load(labelled(server), {}), FOLDER.manifest()
    history.firings.append(schedule.begin(history).model_copy(update={"attempts": MOST_ATTEMPTS}))
    FOLDER.save(history)

    assert (fire_once().note, server.requests) == ("it crashed 3 times", [])
    assert FOLDER.manifest().unfinished is None


def test_with_langfuse_each_new_trace_is_judged_once_whatever_became_of_the_last_firing(server, require):
    require(find_spec("langfuse"), 'needs pip install ".[langfuse]"')
    config(server, langfuse=True, traces=[], objective="task-success", method="single", max_tokens=500)
    Path("run.toml").write_text(Path("run.toml").read_text() + "\nsince = 2020-01-01T00:00:00Z")
    server.script = judge_that_is_right_on(2)
    with Receiver() as langfuse:
        os.environ |= langfuse.env
        Schedule.load("run.toml", {}).check()
        assert langfuse.requests == []

        def arrive(numbers, seconds_ago):
            for n in numbers:
                langfuse.add_chat(f"t{n}", datetime.now(UTC) - timedelta(seconds=seconds_ago), f"Task t{n}.")

        arrive(range(4), 5000)
        arrive([4], 1000)
        first, nothing_new = fire_once(lag=2000), fire_once(lag=1900)
        arrive(range(5, 20), 900)  # Langfuse shows them only now.
        langfuse.faults = [401]
        refused, broke, rest = fire_once(), fire_once(budget=0.003), fire_once()
        arrive(range(20, 40), 0)
        later = fire_once()
    scored = sorted(score["traceId"] for score in langfuse.scores if score["name"] == "autojudge.success")
    assert scored == sorted(f"t{n}" for n in range(40))

    statuses = [f.status for f in (first, nothing_new, refused, broke, rest)]
    assert statuses == ["undecided", "empty", "incomplete", "incomplete", "complete"]
    assert broke.paid_usd > 0
    assert len(server.requests) == len({request.prompt for request in server.requests}) == 40
    assert (FOLDER.manifest().gated, FOLDER.manifest().baseline) == (True, rest.name)
    assert (later.status, later.baseline, later.since) == ("complete", rest.name, rest.until)
    assert FOLDER.read().filter(complete=True).select("value", "n").rows() == [(0.1, 20), (0, 20)]
    [row] = FOLDER.read().filter(firing=first.name).to_dicts()
    assert (row["metric"], row["value"], row["n"], row["coverage"]) == ("success=true", 0.5, 4, 1)
    assert row["ci_low"] < 0.5 < row["ci_high"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--cron", "nightly"], "--cron"),
        (["--cron", "0 0 31 2 *"], "names no time"),
        (["--timezone", "Mars/Olympus"], "no zone"),
        (["--baseline", "yesterday"], "neither one of this schedule's runs"),
        (["--labels", "gone.csv"], "gone.csv"),
        (["--model", "unpriced", "--budget", 1], "needs a price"),
        (["--name", "../out"], "plain folder name"),
        (["--lag", "nan"], "lag"),
        (["--model", "unpriced", "--monthly-budget", 1], "needs a price"),
        (["--notify", "hooks.test/secret"], "notify: must be a URL"),
    ],
)
def test_what_no_firing_could_do_is_refused_before_serving(cli, prefect_url, server, options, message):
    result = cli("schedule", labelled(server), "--cron", "0 2 * * *", *options)
    [line] = result.err.splitlines()
    assert (result.code, message in line, FOLDER.path.exists()) == (2, True, False)


def test_a_run_can_be_the_baseline_if_it_judged_the_same_traces(cli, prefect_url, server):
    server.script = judge_that_is_right_on(TRACES)
    assert cli("run", labelled(server), "--name", "before").code == 0
    refused = cli("schedule", "run.toml", "--cron", "0 2 * * *", "--baseline", "before", "--limit", 3)
    assert (refused.code, "other traces" in refused.err) == (2, True)

    server.script = judge_that_is_right_on(0)
    assert fire_once(baseline="results/before").regressions


def test_the_flow_completes_a_good_firing_and_posts_an_error(prefect_url, server, webhook):
    from autojudge_flows.schedule.flow import OPTIONS, firing_flow

    os.environ[OPTIONS] = json.dumps({"notify": webhook.url})
    done = firing_flow(labelled(server, limit=1), return_state=True)
    assert (done.name, webhook.posts) == ("Completed", [])
    failed = firing_flow("gone.toml", return_state=True)
    assert (failed.name, ["gone.toml" in post["text"] for post in webhook.posts]) == ("Failed", [True])


def test_the_work_pools_deployment_names_the_flow_and_a_config_that_ships():
    from prefect.flows import load_flow_from_entrypoint

    deployments = yaml.safe_load((ROOT / "prefect.yaml").read_text())["deployments"]
    [deployment] = [deployment for deployment in deployments if "schedules" in deployment]
    flow = load_flow_from_entrypoint(deployment["entrypoint"])
    parameters = flow.validate_parameters(deployment["parameters"])
    assert RunConfig.load(parameters["config"]).budget
