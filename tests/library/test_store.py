import os
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import pytest

from autojudge import InputError, RunStopped, Step, Trace
from autojudge.records import Call, Outcome
from autojudge.settings import Settings
from autojudge.store import Store
from autojudge.store.ledger import Payer, Settlement
from autojudge.store.outcomes import RowKey
from autojudge.store.senders import Sender, recover
from tests.conftest import free_port

PAYER = Payer("run", "account")
ODD = "\0 \x1b \ufeff 漢字 ' \" %s"


@pytest.fixture
def store(store_url):
    with Store(store_url) as store:
        store.ledger.open_account(PAYER.account)
        yield store


def reserve(store, call_id, usd=1.0, budget=None, payer=PAYER, key="key"):
    return store.ledger.reserve(call_id, key, payer, usd=usd, budget=budget) == "reserved"


def answer(call_id, cost=0.25):
    call = Call(id=call_id, stage="judge", model="m", trace_id=ODD, cost_usd=cost)
    return Settlement(call_id, "answered", call.model_dump(), [ODD])


def test_an_answer_replaces_its_reservation_once_and_is_replayed_until_discarded(store):
    reserve(store, "a")
    assert store.ledger.find("key", PAYER) is None
    for _ in range(2):
        store.ledger.settle(answer("a"))
    call, response = store.ledger.find("key", PAYER)
    assert (call.trace_id, response, store.ledger.committed_usd("account")) == (ODD, [ODD], 0.25)
    store.ledger.discard(["a"])
    assert store.ledger.find("key", PAYER) is None
    assert store.ledger.spending("run").paid_usd == 0.25


def test_a_refusal_is_free_and_a_killed_runs_request_is_unconfirmed(store):
    reserve(store, "refused")
    reserve(store, "killed", 2.0, key="other")
    store.ledger.settle(Settlement("refused", "free"))
    assert store.ledger.any_in_flight("account")
    store.ledger.write_off("killed")
    assert not store.ledger.any_in_flight("account")
    assert (store.ledger.spending("run").unconfirmed_usd, store.ledger.committed_usd("account")) == (2, 2)


def test_runs_that_paid_for_the_same_request_each_keep_their_own_answer(store):
    other = Payer("other", "account")
    for call_id, payer in (("first", other), ("mine", PAYER)):
        reserve(store, call_id, payer=payer)
        store.ledger.write_off(call_id)  # It is taken for dead, and its answer comes all the same.
    for call_id in ("first", "mine"):
        store.ledger.settle(answer(call_id))
    assert [store.ledger.find("key", payer)[0].id for payer in (PAYER, other, Payer("new", ""))] == [
        *("mine", "first", "first")
    ]


def test_connections_that_race_from_the_start_cannot_pass_a_budget(store_url):
    def spend(worker):
        with Store(store_url) as store:
            store.ledger.open_account(PAYER.account)
            return sum(reserve(store, f"{worker}-{n}", budget=25, key=f"{worker}-{n}") for n in range(10))

    with ThreadPoolExecutor(6) as workers:
        assert sum(workers.map(spend, range(6))) == 25


def test_traces_and_outcomes_come_back_whole(store):
    trace = Trace(ODD, [Step(7, ODD, ODD, ODD), Step(ODD, "B", "")], ODD)
    assert store.traces.put(trace) == store.traces.put(trace)
    assert store.traces.get(store.traces.put(trace)) == trace
    key = RowKey("s", ODD, 0)
    for outcome in (Outcome(status="failed", error=ODD), Outcome(status="ok", verdict={ODD: 1.5})):
        store.outcomes.put("run", key, outcome)
        assert store.outcomes.get_many("run", [key]) == [outcome]


def test_spilled_answers_reach_the_ledger_on_the_next_start_without_growing_the_file(store):
    def rename(old, new):
        with store.transaction() as connection:
            connection.exec_driver_sql(f"ALTER TABLE {old} RENAME TO {new}")

    def spills():
        return [*Path().rglob("*.spill"), *Path(os.environ["XDG_STATE_HOME"]).rglob("*.spill")]

    with (sender := Sender(store)).running(slots=2):
        [file] = spills()
        size, call_ids = file.stat().st_size, [sender.new_call_id(), sender.new_call_id()]
        for call_id in call_ids:
            reserve(store, call_id, key=call_id)
        rename("autojudge_calls", "away")
        for call_id in call_ids:
            with pytest.raises(RunStopped):
                sender.settle(answer(call_id))
        rename("away", "autojudge_calls")
    assert file.stat().st_size == size
    recover(store)
    assert store.ledger.spending("run").paid_usd == 0.5
    assert not spills()


def test_a_ledger_from_a_later_release_is_refused():
    Store("ledger.sqlite").close()
    with closing(sqlite3.connect("ledger.sqlite")) as connection, connection:
        connection.execute("UPDATE autojudge_format SET version = 99")
    with pytest.raises(InputError, match="format 99"):
        Store("ledger.sqlite")


def test_the_db_variables_name_a_postgres_store(postgres):
    port, name = postgres.rpartition(":")[2].split("/")
    values = {"NAME": name, "USER": "judge", "PASSWORD": "pg-secret-0451", "HOST": "127.0.0.1", "PORT": port}
    Path(".env").write_text(
        "".join(f"DB_{key}={value}\n" for key, value in values.items()) + "POOL_GEN_MODEL=\n"
    )
    with Store(Settings.resolve({}).store.get_secret_value()) as store:
        trace_hash = store.traces.put(Trace("Task", []))
    with Store(postgres) as store:
        assert store.traces.get(trace_hash).task == "Task"


@pytest.mark.parametrize(
    "url", ["postgresql://u:hunter2@127.0.0.1:{}/db", "postgresql://u:a@hunter2@127.0.0.1:{}/db"]
)
def test_an_unreachable_database_is_reported_without_its_password(url):
    with pytest.raises((RunStopped, InputError)) as failed:
        Store(url.format(free_port()))
    assert "hunter2" not in str(failed.value)


@pytest.mark.parametrize(
    "location",
    [
        "host=db.example user=me password=PW-0451",
        "postgresql:/me:PW-0451@db.example/judge",
        "postgres:me:PW-0451@db.example/judge",
        "me:PW-0451@db.example/judge",
        "mysql://me:PW-0451@db.example/judge",
    ],
)
def test_a_store_that_was_meant_for_a_server_makes_no_file(cli, model, tmp_path, location):
    result = cli("run", "sample", *model, "--store", location)
    assert result.code == 2
    assert "postgresql://USER@HOST/NAME" in result.err
    assert "PW-0451" not in result.err + "".join(map(str, tmp_path.rglob("*")))


@pytest.mark.parametrize("location", ["~/x.sqlite", "sqlite:///~/x.sqlite"])
def test_a_tilde_in_a_config_is_the_home_folder(cli, model, tmp_path, monkeypatch, location):
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    (tmp_path / "run.toml").write_text(
        f'benchmark = "sample"\nmethod = "single"\nlimit = 1\nstore = "{location}"'
    )
    assert cli("run", "run.toml", *model).code == 0
    assert (tmp_path / "home" / "x.sqlite").exists()
    assert not (tmp_path / "~").exists()
    assert cli("estimate", "run.toml", *model, "--json").json["calls_in_ledger"] == 1
