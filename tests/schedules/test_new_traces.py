"""A schedule over unlabelled files judges what is new, and gates on that."""

import json
import re
import shutil
from itertools import count
from pathlib import Path

import pytest

from autojudge_flows.schedule.flow import _ending
from autojudge_flows.schedule.messages import describe
from autojudge_tasks.run.folder import RunFolder
from tests.batch_apis import OpenAI
from tests.examples import long_trace
from tests.runs.helpers import config
from tests.schedules.helpers import FOLDER, fire_once, labelled


@pytest.fixture
def arrive(server):
    """Adds traces without ids to the folder, which the judge finds to have succeeded or failed."""
    numbers = count()
    Path("traces").mkdir()
    config(server, objective="task-success", method="single", max_tokens=500)
    server.script = lambda request: request.example() | {"success": "went well" in request.prompt}

    def arrive(good=0, bad=0):
        for ending in ["went well"] * good + ["went badly"] * bad:
            trace = long_trace(2, 50).to_dict() | {"task": f"Task t{(n := next(numbers))} {ending}."}
            trace.pop("id", None)
            Path(f"traces/{n}.json").write_text(json.dumps(trace))

    return arrive


def rate(firing, **where):
    rows = FOLDER.read().filter(firing=firing.name, metric="success=true", **where)
    return rows.select("value", "n").row(0)


def times_asked(server):
    asked = [re.search(r"Task t\d+", request.prompt)[0] for request in server.requests]
    return len(set(asked)), len(asked)


def test_only_new_traces_are_paid_for_and_gated(arrive, server):
    arrive(good=90, bad=10)
    first, nothing_new = fire_once(), fire_once()
    arrive(bad=24)
    worse = fire_once()
    arrive(good=18, bad=2)
    fine = fire_once()

    assert [f.status for f in (first, nothing_new, worse, fine)] == ["complete", "empty", *["complete"] * 2]
    assert [rate(f) for f in (first, worse, fine)] == [(0.9, 100), (0, 24), (0.9, 20)]
    assert worse.regressions[0].startswith("success=true (all) went from 0.900 to 0.000")
    assert (nothing_new.failed, fine.failed, fine.baseline) == (False, False, first.name)
    assert times_asked(server) == (144, 144)


def test_too_few_are_undecided_and_carry_over_even_before_there_is_a_baseline(arrive, server, webhook):
    arrive(good=19)
    small = fire_once()
    assert (small.status, FOLDER.manifest().baseline) == ("undecided", None)
    arrive(good=1)
    baseline = fire_once()

    arrive(bad=3)
    few, nothing_new = fire_once(notify=webhook.url), fire_once()
    ending = _ending(few, FOLDER.path)
    assert (few.status, rate(few), ending.name, webhook.posts) == ("undecided", (0, 3), "Completed", [])
    assert "undecided: it has 3 new traces, and the gate needs 20" in ending.message
    assert "regression" not in ending.message
    assert (nothing_new.status, "still undecided" in nothing_new.note) == ("empty", True)
    assert "The latest traces are undecided" in (FOLDER.path / "report.html").read_text()

    arrive(good=5, bad=12)
    enough = fire_once()
    assert (rate(enough), enough.baseline, len(enough.regressions)) == ((0.25, 20), baseline.name, 1)
    assert times_asked(server) == (40, 40)
    assert sum(f.paid_usd for f in FOLDER.manifest().firings) == pytest.approx(server.bill)


def test_a_trace_is_known_by_its_content(arrive, server):
    arrive(good=20)
    fire_once()
    Path("traces/0.json").rename("traces/renamed.json")
    Path("traces/1.json").unlink()
    assert fire_once().status == "empty"

    shutil.copy("traces/2.json", "traces/the-same-again.json")
    (edited := Path("traces/3.json")).write_text(edited.read_text().replace("went well", "went badly"))
    assert (rate(fire_once()), len(server.requests)) == ((0.5, 2), 21)


def test_an_incomplete_firings_traces_enter_the_next_gate(arrive, server):
    arrive(good=20)
    fire_once()
    arrive(bad=20)
    broke, rest = fire_once(budget=0.003), fire_once()
    assert (broke.status, broke.paid_usd > 0) == ("incomplete", True)
    assert (rate(rest), len(rest.regressions), times_asked(server)) == ((0, 20), 1, (40, 40))


def test_another_judge_starts_a_new_baseline_once_it_has_enough(arrive):
    arrive(good=20)
    first = fire_once()
    arrive(bad=5)
    assert (fire_once(temperature=1).status, FOLDER.manifest().baseline) == ("undecided", first.name)
    arrive(bad=15)
    other = fire_once(temperature=1)
    assert (other.failed, "temperature" in other.new_baseline, rate(other)) == (False, True, (0, 20))
    assert FOLDER.manifest().baseline == other.name


def test_a_limit_samples_the_new_traces_and_leaves_no_backlog(arrive, server):
    arrive(good=30)
    first = fire_once(limit=8)
    assert "a sample of 8 of the 30 new traces" in describe(first, FOLDER.path)
    assert fire_once(limit=8).status == "empty"
    arrive(bad=9)
    second = fire_once(limit=8)
    assert (rate(second), len(second.regressions), len(server.requests)) == ((0, 8), 1, 16)


def test_where_and_the_users_own_exclusions_hold(arrive):
    def add(name, release):
        record = {"id": name, "release": release, "messages": [{"role": "user", "content": name}]}
        Path(f"traces/{name}.json").write_text(json.dumps(record))

    Path("mine.json").write_text('["unwanted"]')
    options = {"where": ["release=2"], "exclude": "mine.json", "limit": 1}
    add("first", 2)
    assert fire_once(**options).status == "complete"
    add("other", 1)
    add("unwanted", 2)
    assert fire_once(**options).status == "empty"


def test_a_schedule_without_a_gate_is_never_undecided(arrive, server):
    arrive(good=2)
    server.script = lambda request: None
    statuses = [fire_once(objective="failure-attribution").status for _ in range(2)]
    assert statuses == ["complete", "empty"]


def test_each_run_of_a_sweep_takes_the_new_traces(arrive, server):
    config(server, objective="task-success", method="single", **{"grid.temperature": [0.0, 1.0]})
    statuses = []
    for good, bad in ((20, 0), (0, 0), (0, 4), (0, 16)):
        arrive(good, bad)
        statuses.append((last := fire_once()).status)
    assert statuses == ["complete", "empty", "undecided", "complete"]
    assert (len(last.regressions), times_asked(server)) == (2, (40, 80))


def test_a_firing_that_waits_for_a_batch_leaves_later_traces_to_the_next(arrive, server):
    api, options = OpenAI(server), {"batch": True, "no_wait": True}
    api.ending = lambda spec: None
    arrive(good=20)
    assert fire_once(**options).waiting
    arrive(bad=20)
    api.ending = lambda spec: "completed"
    assert (rate(fire_once(**options)), len(api.jobs)) == ((1, 20), 1)
    assert rate(fire_once(batch=True)) == (0, 20)


def test_the_estimate_is_of_the_new_traces_that_are_not_paid_for(arrive, cli):
    arrive(good=20)
    fire_once()
    arrive(bad=3)
    fire_once()
    arrive(bad=4)
    estimate = cli("estimate", "run.toml", "--json").json
    assert (estimate["total"]["calls"], estimate["calls_in_ledger"]) == (4, 3)


def test_what_firings_judged_afresh_is_not_new(arrive, server):
    arrive(good=20)
    Path("labels.csv").write_text("trace_id,success\n0,true\n")
    for _ in range(2):
        assert fire_once(labels="labels.csv").status == "complete"
    assert (len(server.requests), fire_once().status) == (40, "empty")
    shutil.copy("traces/2.json", "traces/the-same-again.json")
    assert (rate(fire_once()), len(server.requests)) == ((1, 1), 40)


def test_the_comparisons_notes_are_in_the_message(arrive, server):
    arrive(good=20)
    fire_once()
    arrive(good=20)
    server.served_model = "another"
    assert "The provider served any and then another" in describe(fire_once(), FOLDER.path)


def test_the_history_has_the_runs_own_corrected_rates(server):
    labelled(server, labels="labels.jsonl")
    labels = [{"trace_id": f"t{n}", "label": {"success": n < 4}, "random_queue": n < 5} for n in range(8)]
    Path("labels.jsonl").write_text("\n".join(map(json.dumps, labels)))
    server.script = lambda request: request.example() | {"success": True}
    own = RunFolder(FOLDER.path / fire_once().name).read("metrics")
    [kept], [figure] = (
        rows.filter(protocol="corrected", metric="success=true").select("value", "ci_low", "ci_high").rows()
        for rows in (FOLDER.read(), own)
    )
    assert (kept, kept[0]) == (figure, pytest.approx(0.8))
