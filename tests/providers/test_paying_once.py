import _thread
import shutil
import signal
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest

import autojudge
from autojudge import RunStopped
from autojudge.store import Store, ledger, senders
from tests.examples import SCHEMA, TAXONOMY, TRACE, write_traces
from tests.runs.helpers import config


def asked_twice(server):
    return sum(count - 1 for count in Counter(request.text for request in server.requests).values())


@pytest.fixture(autouse=True)
def _own_state_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))


async def test_callers_that_start_together_wait_for_each_others_requests(server, store_url):
    import asyncio

    server.delay = 0.1
    settings = {"model": "any", "base_url": server.url, "store": store_url}
    verdicts = await asyncio.gather(
        *(autojudge.ajudge(TRACE, TAXONOMY, SCHEMA, **settings) for _ in range(3))
    )
    assert (len(server.requests), verdicts[1:]) == (8, verdicts[:2])
    assert sum(call.cost_usd for v in verdicts for call in v.calls if not call.replayed) == pytest.approx(
        server.bill
    )


def test_a_request_is_waited_for_as_long_as_its_sender_lives_and_no_longer(server, judge, monkeypatch):
    for module in (ledger, senders):
        monkeypatch.setattr(module, "LEASE_SECONDS", 1)
    server.delay = 2
    with ThreadPoolExecutor(2) as threads:
        list(threads.map(lambda _: judge(method="single"), range(2)))
    assert len(server.requests) == 1

    with Store("ledger.sqlite") as store, store.transaction() as connection:
        connection.exec_driver_sql(f"UPDATE autojudge_calls SET state = 'sent', time = {time.time() + 0.3}")
    server.delay = 0
    assert (judge(method="single").status, len(server.requests)) == ("ok", 2)


def test_a_copy_of_a_running_runs_folder_waits_for_its_requests(cli, spawn, server):
    write_traces("traces", 4)
    copy_has_begun = threading.Event()
    server.script = lambda request: (
        copy_has_begun.wait(60) and None if request in server.requests[:2] else copy_has_begun.set()
    )
    original = spawn("run", file := config(server, method="single"), "--concurrency", 2)
    server.wait_for(2)
    shutil.copytree("results/r", "results/copy")
    assert (cli("run", file, "--name", "copy", "--json").json["ok"], original.wait()) == (4, 0)
    assert len(server.requests) == 4


def test_a_runs_requests_are_written_off_at_once_when_it_is_killed_and_not_before(spawn, server):
    write_traces("traces", 1)
    server.script = lambda request: "hang"
    process = spawn("run", config(server, method="single"))
    server.wait_for(1)
    with Store("results/ledger.sqlite") as store:
        [run] = {entry.run for entry in store.ledger.entries()}
        senders.recover(store)
        assert store.ledger.states(run) == {"sent": 1}
        process.kill()
        process.wait()
        senders.recover(store)
        assert store.ledger.states(run) == {"unconfirmed": 1}


@pytest.mark.parametrize("caller", ["judge", "verify"])
def test_answers_in_flight_when_postgresql_goes_away_are_kept(server, postgres, tmp_path, caller):
    (tmp_path / "project").mkdir()
    (tmp_path / "project" / "a.py").write_text("a = 1")
    settings = {"model": "any", "base_url": server.url, "store": postgres}
    work = {
        "judge": lambda: autojudge.judge(TRACE, TAXONOMY, SCHEMA, **settings),
        "verify": lambda: autojudge.verify("project", ["One.", "Two.", "Three."], **settings),
    }[caller]
    address, _, name = postgres.rpartition("/")

    def allow(connections):
        with psycopg.connect(f"{address}/postgres", autocommit=True) as admin:
            admin.execute(f"ALTER DATABASE {name} ALLOW_CONNECTIONS {connections}")
            admin.execute(
                "SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity WHERE datname = %s", [name]
            )

    server.script = lambda request: allow(False) if request in server.requests[2:3] else time.sleep(0.1)
    with pytest.raises(RunStopped, match="the store failed"):
        work()
    allow(True)
    assert (work().cost, asked_twice(server)) == (pytest.approx(server.bill), 0)
    assert not list((tmp_path / "state").rglob("*.spill"))


@pytest.mark.parametrize("store", [None, "ledger.sqlite"])
def test_ctrl_c_stops_judge_and_keeps_what_a_ledger_can(server, judge, store):
    answer = threading.Event()

    def script(request):
        _thread.interrupt_main()
        answer.wait(0.5 if store else 60)

    server.script = script
    with pytest.raises(KeyboardInterrupt):
        judge(store=store)
    assert (len(server.requests), signal.getsignal(signal.SIGINT)) == (1, signal.default_int_handler)
    answer.set()
    server.script = lambda request: None
    judge(store=store)
    assert asked_twice(server) == (0 if store else 1)


def test_when_two_judges_fail_their_answers_alone_are_asked_again(server, judge):
    judges = [{"name": f"j{n}", "instructions": f"Check part {n}."} for n in range(6)]

    def script(request, failing=("part 2", "part 4")):
        if request.stage == "pool":
            return {"judges": judges, "aggregator_instructions": ""}
        return (
            "prose" if request.stage == "judge" and any(part in request.prompt for part in failing) else None
        )

    server.script = script
    for measurement in "abc":
        assert judge(measurement=measurement).status == "partial"
        server.requests.clear()
        server.script = lambda request: script(request, ())
        assert judge(measurement=measurement).status == "ok"
        again = server.of_stage("judge")
        assert sorted(n for n in range(6) for request in again if f"part {n}" in request.prompt) == [2, 4]
        assert not [request for request in again if "rejected" in request.prompt]
        server.script = script
