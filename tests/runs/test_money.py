import json
import random
import re
import resource
import shutil
import signal
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil
import pytest

from autojudge_flows import run_benchmark
from tests.conftest import free_port
from tests.examples import write_traces
from tests.runs.helpers import config, statuses, table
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
    file = config(server, timeout=2)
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
    with StandIn() as reference:  # The traces are alike, so a tenth of them shows what all would cost.
        cli("run", config(reference, name="tenth", limit=7, **settings))
    file, third = config(server, **settings), 10 * reference.bill / 3

    for _ in range(2):
        result = cli("run", file, "--budget", third)
        assert (result.code, "higher --budget" in result.err) == (1, True)
        assert 0.8 * third < server.bill <= third
    begun = table("verdicts").filter(status="pending")["cost_usd"] > 0
    assert begun.sum() <= 2 < 15 < statuses()["ok"]

    assert cli("run", file, "--budget", 20 * reference.bill).code == 0
    assert (len(server.requests), asked_twice(server)) == (10 * len(reference.requests), 0)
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
    # It starts a server of its own, which must neither be asked through a proxy nor open the user's database.
    on_its_own = {"PREFECT_API_URL": None, "PREFECT_HOME": tmp_path / "prefect", "NO_PROXY": None}
    on_its_own |= {"no_proxy": None, "HTTP_PROXY": f"http://127.0.0.1:{free_port()}"}
    process = spawn("run", file, env=on_its_own, prefect=True)
    server.wait_for(84)
    assert "in use by another process" in cli("run", file).err
    for _ in range(1200):  # No request waits for that server, so it may still be starting.
        if any(tmp_path.rglob("prefect.db")):
            break
        time.sleep(0.1)
    helpers = psutil.Process(process.pid).children(recursive=True)
    process.kill()
    assert helpers
    assert not psutil.wait_procs(helpers, timeout=30)[1] or all(p.status() == "zombie" for p in helpers)
    assert statuses() == {"pending": 20}
    answered = {request.text for request in server.requests[:80]}
    release.set()
    assert [path.parent.parent for path in tmp_path.rglob("prefect.db")] == [tmp_path / "prefect"]
    shutil.rmtree(tmp_path / "prefect")

    result = cli("run", file, "--json")
    assert (result.code, statuses(), result.json["unconfirmed_calls"]) == (0, {"ok": 20}, 4)
    assert (len(server.requests), asked_twice(server)) == (164, 4)
    assert not answered & {request.text for request in server.requests[84:]}


@pytest.mark.parametrize("impatient", [False, True])
def test_ctrl_c_leaves_readable_files_with_pending_rows(spawn, prefect_url, server, impatient):
    write_traces("traces", 10)
    release = holding_after(server, 24)
    process = spawn("run", config(server, concurrency=2), "--json", prefect=not impatient)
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


def test_different_runs_share_a_ledger_at_the_same_time(spawn, server):
    write_traces("traces", 3)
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


def test_two_runs_started_together_pay_for_each_request_once(server):
    server.delay = 0.1
    settings = {"model": "any", "base_url": server.url, "limit": 4}
    with ThreadPoolExecutor() as threads:
        runs = list(threads.map(lambda name: run_benchmark("sample", name=name, **settings), "ab"))
    assert ([run.summary.ok for run in runs], len(server.requests)) == ([4, 4], 32)
    assert sum(run.summary.paid_usd for run in runs) == pytest.approx(server.bill)


@pytest.mark.parametrize("status", [400, 403])
def test_refused_traces_stop_neither_a_run_nor_its_resume(cli, server, status):
    write_traces("traces", 72)
    server.script = lambda request: (
        Error(status, "Refused.")
        if (n := re.search(r"Task t(\d+)", request.prompt)) and int(n[1]) % 6 == 0
        else None
    )
    file = config(server, method="single", max_tokens=200, concurrency=2)
    assert "budget" in cli("run", file, "--budget", 0.024, "--json").json["stopped"]
    assert cli("run", file, "--json").json["stopped"] is None
    assert statuses() == {"ok": 60, "failed": 12}


def test_a_closed_terminal_keeps_the_answers_in_flight(spawn, server):
    write_traces("traces", 4)
    release = holding_after(server, 0)
    process = spawn("run", config(server, method="single", concurrency=2))
    server.wait_for(2)
    process.send_signal(signal.SIGHUP)
    while "Stopping" not in process.stderr.readline():
        assert process.poll() is None
    release.set()
    assert (process.wait(), statuses(), len(server.requests)) == (1, {"ok": 2, "pending": 2}, 2)
