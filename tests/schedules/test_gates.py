"""What a schedule takes as evidence, what it may spend, and whom it tells."""

import logging
import os
from datetime import UTC, datetime, timedelta
from importlib.util import find_spec
from pathlib import Path

import pytest

from autojudge import objective
from autojudge_flows.schedule.firing import MOST_ATTEMPTS
from autojudge_flows.schedule.flow import _ending
from autojudge_flows.schedule.messages import describe
from autojudge_flows.schedule.plan import Schedule
from autojudge_flows.schedule.pricing import firing_options
from tests.batch_apis import OpenAI
from tests.examples import write_traces
from tests.langfuse_io.receiver import Receiver
from tests.runs.helpers import config, everything_stored
from tests.schedules.helpers import FOLDER, TRACES, fire_once, judge_that_is_right_on, labelled


def test_a_firing_with_too_few_verdicts_fails_and_is_never_the_baseline(server):
    labelled(server)
    write_traces("traces", TRACES, 20_000)
    empty = fire_once(context="full", context_window=4096)
    assert (empty.status, _ending(empty, FOLDER.path).name) == ("incomplete", "Failed")
    assert (f"only 0 of {TRACES} rows" in empty.note, FOLDER.manifest().baseline) == (True, None)

    history = FOLDER.manifest()
    history.firings[0].status, history.firings[0].note = "complete", None  # as format 1 recorded it
    FOLDER.save(history)
    write_traces("traces", TRACES)
    first, second = fire_once(), fire_once()
    assert (first.baseline, second.baseline) == (None, first.name)
    passed = _ending(second, FOLDER.path)
    assert (passed.name, "could have missed a drop of up to" in passed.message) == ("Completed", True)


@pytest.mark.parametrize("part", ["prompts", "taxonomy"])
def test_other_prompts_or_another_bundled_taxonomy_start_a_new_baseline(server, monkeypatch, part):
    labelled(server)
    server.script = judge_that_is_right_on(TRACES)
    first, options = fire_once(), {}
    if part == "prompts":
        Path("mine").mkdir()
        Path("mine/single.md").write_text("Give the verdict.")
        options = {"prompts": "mine"}
    else:
        Path("ready/task-success").mkdir(parents=True)
        Path("ready/task-success/taxonomy.md").write_text("Did it work?")
        Path("ready/task-success/schema.json").write_text(
            (objective.READY / "task-success/schema.json").read_text()
        )
        monkeypatch.setattr(objective, "READY", Path("ready"))
    server.script = judge_that_is_right_on(0)
    second, third = fire_once(**options), fire_once(**options)

    assert (second.failed, second.baseline, third.baseline) == (False, None, second.name)
    assert f"new baseline, since the judge's {part} changed" in describe(second, FOLDER.path)
    [pinned] = fire_once(baseline=first.name, **options).regressions
    assert f"{part} changed" in pinned


def test_the_monthly_budget_caps_all_the_firings_of_a_month(server):
    labelled(server, max_tokens=500, concurrency=1)
    server.script = judge_that_is_right_on(TRACES)
    cap = 1.5 * fire_once().paid_usd + 0.002
    later = [fire_once(monthly_budget=cap) for _ in range(2)]
    assert server.bill <= cap
    assert (later[-1].status, "monthly budget" in later[-1].note) == ("incomplete", True)
    assert "monthly budget" in fire_once(monthly_budget=0.0001).note

    history = FOLDER.manifest()
    for firing in history.firings:
        firing.started -= timedelta(days=31)
    FOLDER.save(history)
    assert fire_once(monthly_budget=cap).status == "complete"


def test_a_regression_and_a_failed_firing_are_posted_and_the_url_is_kept_secret(server, webhook, caplog):
    caplog.set_level(logging.INFO)
    labelled(server)
    server.script = judge_that_is_right_on(TRACES)
    fire_once(notify=webhook.url)
    assert webhook.posts == []

    server.script, webhook.statuses = judge_that_is_right_on(0), [503, 200, 404]
    worse, broke = fire_once(notify=webhook.url), fire_once(notify=webhook.url, budget=0)
    assert [post["firing"] for post in webhook.posts] == [worse.name, worse.name, broke.name]
    assert ("Regression" in webhook.posts[0]["text"], "budget" in webhook.posts[2]["text"]) == (True, True)
    assert [f.notify_error for f in FOLDER.manifest().firings] == [None, None, "the webhook answered 404"]
    shown = (
        caplog.text + describe(broke, FOLDER.path) + repr(Schedule.load("run.toml", {"notify": webhook.url}))
    )
    assert b"hook-secret" not in everything_stored(".") + shown.encode()


def test_without_since_it_takes_no_trace_from_before_the_schedule_began(server, require):
    require(find_spec("langfuse"), 'needs pip install ".[langfuse]"')
    config(server, langfuse=True, traces=[], objective="task-success", method="single")
    with Receiver() as langfuse:
        os.environ |= langfuse.env
        langfuse.add_chat("t0", datetime.now(UTC) - timedelta(hours=1), "Task t0.")
        assert (fire_once(name="never served").status, server.requests) == ("empty", [])

        Schedule.load("run.toml", {}, lag=60).start()
        langfuse.add_chat("t1", datetime.now(UTC) - timedelta(seconds=30), "Task t1.")
        assert fire_once().status == "undecided"
    assert ["Task t1." in request.prompt for request in server.requests] == [True]


def test_the_next_firing_collects_the_batch_that_one_did_not_wait_for(server):
    labelled(server, batch=True, no_wait=True, monthly_budget=1)
    api = OpenAI(server)
    api.ending = lambda spec: None
    for _ in range(MOST_ATTEMPTS + 1):
        submitted = fire_once()
        assert (submitted.status, _ending(submitted, FOLDER.path).name) == ("open", "Completed")

    api.ending = lambda spec: "completed"
    collected = fire_once()
    assert (collected.name, collected.status, collected.waiting) == (submitted.name, "complete", False)
    assert (len(api.jobs), collected.paid_usd) == (1, pytest.approx(server.bill))


def test_a_schedules_config_is_priced_as_a_fresh_firing(cli, server):
    assert cli("run", labelled(server), "--name", "trial").code == 0
    assert firing_options("run.toml", {}) is None
    assert firing_options("nightly", {})["measurement"]

    paid = fire_once().paid_usd
    estimate = cli("estimate", "run.toml", "--json").json
    assert (estimate["total"]["calls"], estimate["calls_in_ledger"]) == (TRACES, 0)
    assert 0 < estimate["total"]["usd_low"] < estimate["total"]["usd_high"] > paid
