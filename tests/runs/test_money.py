import json
import random
import resource
import shutil
import signal
import sqlite3
import threading
from collections import Counter
from contextlib import closing
from pathlib import Path

import psutil
import pytest

from tests.conftest import PREFECT_HOME
from tests.examples import write_traces
from tests.runs.helpers import config, everything_stored, statuses, table
from tests.stand_in import PASSING_FAULTS, Error, StandIn


def asked_twice(server):
    return sum(count - 1 for count in Counter(request.text for request in server.requests).values())


def holding_after(server, count):
    """Lets so many requests through, and holds the rest in flight until the event is set."""
    release = threading.Event()
    server.script = lambda request: (
        None if request in server.requests[:count] or release.wait(120) else "drop"
    )
    return release


def test_with_a_fifth_of_replies_faulty_every_trace_is_ok_and_the_cost_is_the_bill(cli, server):
    write_traces("traces", 30)
    rng = random.Random(0)
    faults = [rng.choice(PASSING_FAULTS) if rng.random() < 0.2 else None for _ in range(1000)]
    server.script = lambda request: faults.pop()
    file = config(server, timeout=4)
    result = cli("run", file, "--json").json

    assert {request.fault for request in server.requests} == {None, *PASSING_FAULTS}
    assert statuses() == {"ok": 30}
    assert result["unconfirmed_usd"] > 0
    asked, verdicts = len(server.requests), table("verdicts")
    for cost in (result["cost_usd"], result["paid_usd"], cli("run", file, "--json").json["cost_usd"]):
        assert cost == pytest.approx(server.bill)
    assert (len(server.requests), table("verdicts")["verdict"].to_list()) == (
        asked,
        verdicts["verdict"].to_list(),
    )


def test_a_trace_that_always_fails_is_one_row_in_the_denominator_and_alone_is_tried_again(cli, server):
    write_traces("traces", 4)
    Path("labels.csv").write_text("trace_id,step\n" + "".join(f"t{n},1\n" for n in range(4)))
    right = {"reason": "", "agent": "Agent1", "step": 1}
    server.script = lambda request: "500" if "Task t2." in request.prompt else right
    file = config(server, labels="labels.csv", method="single")

    result = cli("run", file, "--json")
    accuracy = result.json["metrics"][0]
    assert (result.code, statuses(), result.json["lost_to_outage"]) == (1, {"ok": 3, "failed": 1}, 1)
    assert (accuracy["value"], accuracy["n"], accuracy["coverage"]) == (0.75, 4, 0.75)

    server.requests.clear()
    server.script = lambda request: right
    assert (cli("run", file).code, statuses(), len(server.requests)) == (0, {"ok": 4}, 1)


def test_an_outage_stops_the_run_instead_of_failing_every_trace(cli, server):
    write_traces("traces", 40)
    server.script = lambda request: "503"
    result = cli("run", config(server, concurrency=2))
    assert (result.code, "failed in a row" in result.err) == (1, True)
    assert statuses()["pending"] > 25


def test_a_budget_holds_at_64_slots_and_raising_it_costs_only_the_rest(cli, server):
    write_traces("traces", 70, characters=2000)
    settings = {"concurrency": 64, "max_judges": 3, "max_tokens": 1000}
    with StandIn() as reference:
        cli("run", config(reference, name="whole", **settings))
    file, third = config(server, **settings), reference.bill / 3

    for _ in range(2):
        result = cli("run", file, "--budget", third)
        assert (result.code, "higher --budget" in result.err) == (1, True)
        assert 0.8 * third < server.bill <= third
    begun = table("verdicts").filter(status="pending")["cost_usd"] > 0
    assert begun.sum() <= 2 < 15 < statuses()["ok"]

    assert cli("run", file, "--budget", 2 * reference.bill).code == 0
    assert (len(server.requests), asked_twice(server)) == (len(reference.requests), 0)
    assert table("calls")["cost_usd"].sum() == pytest.approx(server.bill)


def test_credit_running_out_loses_nothing_paid_for(cli, server):
    write_traces("traces", 10)
    server.script = lambda request: None if request in server.requests[:30] else "402"
    file = config(server, concurrency=4)
    result = cli("run", file, "--json")
    assert (result.code, "credit is spent" in result.err) == (1, True)
    assert len(server.requests) <= 30 + 4
    assert result.json["cost_usd"] == pytest.approx(server.bill)
    server.script = lambda request: None
    assert cli("run", file).code == 0
    assert sum(request.cost > 0 for request in server.requests) == 80


def test_a_full_disk_loses_nothing_paid_for(cli, spawn, server):
    write_traces("traces", 20)
    server.delay = 0.05
    file = config(server, concurrency=8)
    # No file may grow past this size, and the ledger soon would.
    process = spawn("run", file, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (2**20, 2**20)))
    _, errors = process.communicate()
    assert (process.returncode, "Traceback" in errors) == (1, False)
    assert 8 < len(server.requests) < 160

    result = cli("run", file, "--json").json
    assert (result["ok"], len(server.requests), result["unconfirmed_calls"]) == (20, 160, 0)
    assert result["cost_usd"] == pytest.approx(server.bill)


def test_killed_half_way_with_no_prefect_left_it_repeats_only_what_was_in_flight(
    cli, spawn, server, tmp_path
):
    write_traces("traces", 20)
    release = holding_after(server, 80)
    file = config(server, concurrency=4)
    on_its_own = {"PREFECT_API_URL": None, "PREFECT_HOME": tmp_path / "prefect"}
    process = spawn("run", file, env=on_its_own)
    server.wait_for(84)
    assert "in use by another process" in cli("run", file).err
    helpers = psutil.Process(process.pid).children(recursive=True)
    process.kill()
    assert helpers
    assert not psutil.wait_procs(helpers, timeout=30)[1] or all(p.status() == "zombie" for p in helpers)
    assert statuses() == {"pending": 20}
    answered = {request.text for request in server.requests[:80]}
    release.set()
    shutil.rmtree(tmp_path / "prefect")

    process = spawn("run", file, "--json", env=on_its_own)
    server.wait_for(85)
    helpers = psutil.Process(process.pid).children(recursive=True)
    output, errors = process.communicate()
    assert (process.returncode, statuses(), json.loads(output)["unconfirmed_calls"]) == (0, {"ok": 20}, 4)
    assert (len(server.requests), asked_twice(server)) == (164, 4)
    assert not answered & {request.text for request in server.requests[84:]}
    assert "Traceback" not in errors
    assert not any(helper.is_running() for helper in helpers)


@pytest.mark.parametrize("impatient", [False, True])
def test_ctrl_c_leaves_readable_files_with_pending_rows(spawn, prefect_url, server, impatient):
    write_traces("traces", 10)
    release = holding_after(server, 24)
    process = spawn("run", config(server, concurrency=2), "--json")
    server.wait_for(26)
    process.send_signal(signal.SIGINT)
    while "Stopping" not in process.stderr.readline():
        assert process.poll() is None
    process.send_signal(signal.SIGINT) if impatient else release.set()
    output, errors = process.communicate()
    summary = json.loads(output)

    assert (process.returncode, "Traceback" in errors, summary["stopped"]) == (1, False, "interrupted")
    assert statuses().keys() == {"ok", "pending"}
    assert (len(server.requests), summary["unconfirmed_calls"]) == (26, 2 if impatient else 0)
    assert table("calls")["cost_usd"].sum() == pytest.approx(server.bill)
    release.set()


def test_different_runs_share_a_ledger_at_the_same_time(spawn, prefect_url, server):
    write_traces("traces", 10)
    together = threading.Barrier(2, timeout=120)
    seen = set()

    def script(request):
        if request.model not in seen:
            seen.add(request.model)
            together.wait()

    server.script = script
    file = config(server, concurrency=1)
    processes = [spawn("run", file, "--model", name, "--name", name) for name in "ab"]
    assert [process.wait() for process in processes] == [0, 0]
    for name in "ab":
        paid = sum(request.cost for request in server.requests if request.model == name)
        assert table("calls", name)["cost_usd"].sum() == pytest.approx(paid)


def test_no_key_or_password_is_shown_or_stored(cli, server, postgres, monkeypatch):
    monkeypatch.setenv("AUTOJUDGE_API_KEY", "sk-key-secret-0451")
    write_traces("traces", 2)
    server.script = lambda r: (
        Error(400, f"Refused {r.headers['authorization']}") if "Task t1." in r.prompt else None
    )
    results = [cli("run", config(server, max_judges=1), "--store", postgres), cli("run", "run.toml")]
    assert "Refused Bearer ***" in results[0].err
    with closing(sqlite3.connect(Path(PREFECT_HOME, "prefect.db"))) as prefect:
        assert prefect.execute("SELECT 1 FROM flow_run WHERE parameters LIKE '%max_judges%'").fetchall()
    assert b"secret-0451" not in everything_stored("results", PREFECT_HOME) + repr(results).encode()
