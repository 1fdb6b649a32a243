"""PostgreSQL as people really reach it: through PgBouncer, beside stalled clients, over a bad network."""

import json
import os
import shutil
import socket
import subprocess
import tempfile
import threading
import time
from contextlib import suppress
from pathlib import Path

import psycopg
import pytest
import sqlalchemy as sa

from autojudge.errors import RunStopped
from autojudge.store import Store
from autojudge.store.ledger import CHARGE, Payer
from tests.batch_apis import OpenAI
from tests.conftest import free_port
from tests.examples import write_traces
from tests.runs.helpers import config, table

PAYER = Payer("run", "account")


@pytest.fixture
def pgbouncer(postgres, require):
    """The URL of the database behind a real PgBouncer, which has two sessions for all its clients."""
    program = shutil.which("pgbouncer", path=f"{os.environ['PATH']}:/usr/sbin")
    require(program, "needs pgbouncer")
    url, port = sa.make_url(postgres), free_port()
    user = "nobody" if os.geteuid() == 0 else None
    with tempfile.TemporaryDirectory(prefix="pgbouncer-") as folder:
        if user:
            shutil.chown(folder, user)
        Path(folder, "users").write_text(f'"{url.username}" "{url.password}"\n')
        Path(folder, "ini").write_text(
            f"[databases]\n* = host=127.0.0.1 port={url.port}\n[pgbouncer]\nlisten_addr = 127.0.0.1\n"
            f"listen_port = {port}\nunix_socket_dir =\nauth_type = scram-sha-256\nauth_file = users\n"
            "pool_mode = transaction\ndefault_pool_size = 2\nserver_round_robin = 1\n"
        )
        with subprocess.Popen([program, "-q", "ini"], cwd=folder, user=user) as process:
            try:
                for _ in range(600):
                    with suppress(ConnectionError), socket.create_connection(("127.0.0.1", port)):
                        break
                    time.sleep(0.02)
                yield url.set(port=port).render_as_string(hide_password=False)
            finally:
                process.kill()


@pytest.fixture
def stalling(postgres):
    """The URL of the database behind a relay, and an event that makes the relay swallow every reply."""
    url, stalled, sockets = sa.make_url(postgres), threading.Event(), []

    def copy(source, target, *, swallows):
        with suppress(OSError):
            while data := source.recv(65536):
                if not (swallows and stalled.is_set()):
                    target.sendall(data)
        with suppress(OSError):
            target.shutdown(socket.SHUT_RDWR)

    def relay():
        with suppress(OSError):
            while True:
                client, server = listener.accept()[0], socket.create_connection(("127.0.0.1", url.port))
                sockets.extend([client, server])
                for ends, swallows in (((client, server), False), ((server, client), True)):
                    threading.Thread(
                        target=copy, args=ends, kwargs={"swallows": swallows}, daemon=True
                    ).start()

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=relay, daemon=True).start()
        yield url.set(port=listener.getsockname()[1]).render_as_string(hide_password=False), stalled
        listener.shutdown(socket.SHUT_RDWR)
    for end in sockets:
        end.close()


@pytest.mark.parametrize("batch", [False, True])
def test_runs_work_through_pgbouncer_in_transaction_mode(cli, server, pgbouncer, batch):
    write_traces("traces", 4)
    OpenAI(server)
    server.states_cost = False
    # The second run's connections get the sessions that the first has used.
    for name in ("r", "again"):
        file = config(
            server, store=pgbouncer, name=name, measurement=name, budget=1, max_judges=2, batch=batch
        )
        result = cli("run", file, "--json")
        assert result.code == 0, result.err
    assert cli("spend", "--store", pgbouncer, "--json").json["total"]["cost_usd"] == pytest.approx(
        server.bill
    )


@pytest.mark.parametrize("route", ["postgres", "pgbouncer"])
def test_a_silent_client_does_not_freeze_the_others(request, monkeypatch, route):
    url = request.getfixturevalue(route)
    other = Store(url)
    monkeypatch.setattr("autojudge.store.postgres.SILENT_CLIENT_SECONDS", 1)
    with other, Store(url) as silent:
        other.ledger.open_account(PAYER.account)

        def fall_silent_holding_the_account():
            with silent.transaction() as connection:
                connection.execute(CHARGE, {"account": PAYER.account, "amount": 5})
                assert other.ledger.reserve("call", "key", PAYER, usd=1, budget=2) == "reserved"

        with pytest.raises(RunStopped, match="the store failed"):
            fall_silent_holding_the_account()
        assert silent.ledger.committed_usd(PAYER.account) == 1


def test_a_silent_server_stops_the_run_instead_of_freezing_it(stalling, monkeypatch):
    url, stalled = stalling
    Store(url).close()
    monkeypatch.setattr("autojudge.store.postgres.SILENT_SERVER_SECONDS", 1.5)
    with Store(url) as store:
        with pytest.raises(RunStopped, match="no answer"), store.transaction() as connection:  # noqa: PT012
            stalled.set()
            connection.execute(sa.select(1))
        stalled.clear()
        assert store.ledger.committed_usd(PAYER.account) == 0


@pytest.mark.parametrize("encoding", ["SQL_ASCII", "LATIN1"])
def test_a_database_of_any_encoding_keeps_any_text(cli, server, postgres_server, encoding):
    with psycopg.connect(f"{postgres_server}/postgres", autocommit=True) as admin:
        admin.execute(f"CREATE DATABASE {encoding} ENCODING '{encoding}' LOCALE 'C' TEMPLATE template0")
    Path("traces").mkdir()
    Path("traces/漢字.json").write_text('[{"role": "user", "content": "hi"}]')
    server.script = lambda request: {"reason": "é 漢字", "success": True}
    store = f"{postgres_server}/{encoding.lower()}"
    for name in ("r", "replayed"):
        result = cli("run", config(server, store=store, name=name, method="single", objective="task-success"))
        assert result.code == 0, result.err
        assert table("verdicts", name)["trace_id"].to_list() == ["漢字"]
        assert json.loads(table("verdicts", name)["verdict"].item())["reason"] == "é 漢字"
    assert len(server.requests) == 1
