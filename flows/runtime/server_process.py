"""This runs a local Prefect server, which ends when its input closes, as even a kill of its parent does.

Lines on its input are the steps of a run, which it shows as flows and tasks.
"""

import asyncio
import gc
import itertools
import os
import queue
import sys
import threading
import time
from contextlib import suppress

FLUSH_SECONDS = 1  # for the last task runs of a parent that ran flows itself
FINISH = b"finish\n"  # The parent's last line, when it waits for its steps to be recorded.
UNWAITED_SECONDS = 5  # for recording the last steps of a parent that does not wait


def main(port: int, *, lasting: bool) -> None:
    ready, recorded = threading.Event(), threading.Event()
    steps: queue.SimpleQueue[bytes] = queue.SimpleQueue()

    def follow_parent() -> None:
        line = b""
        for line in sys.stdin.buffer:
            if line != FINISH:
                steps.put(line)
        steps.put(b"")
        if line == FINISH or ready.is_set():
            recorded.wait(None if line == FINISH else UNWAITED_SECONDS)
        if ready.is_set() and not line:  # The parent ran flows itself, and their last task runs are buffered.
            time.sleep(FLUSH_SECONDS)
        # Its database is in transactions, and holds nothing that a run needs.
        os._exit(0)

    def record() -> None:
        try:
            if first := steps.get():
                _replay(first, steps, ready)
        finally:
            recorded.set()

    for spec in (follow_parent, record):
        threading.Thread(target=spec, daemon=True).start()
    if not lasting:
        with suppress(AttributeError):  # Windows has no such call.
            os.nice(5)  # Judging comes first.
        os.environ |= {
            "PREFECT_UI_ENABLED": "false",
            "PREFECT_CLIENT_SERVER_VERSION_CHECK_ENABLED": "false",
            "PREFECT_LOGGING_LEVEL": "WARNING",  # Below that, its logs only repeat each state.
            "PREFECT_API_BLOCKS_REGISTER_ON_START": "false",
            "PREFECT_MEMOIZE_BLOCK_AUTO_REGISTRATION": "false",  # It imports every plug-in, such as Dask's.
            "PREFECT_SERVER_SERVICES_TRIGGERS_ENABLED": "false",
            # Runs and their states are kept. A feed of events would only repeat them.
            "PREFECT_SERVER_SERVICES_EVENT_PERSISTER_ENABLED": "false",
            "PREFECT_SERVER_EVENTS_STREAM_OUT_ENABLED": "false",
            "PREFECT_SERVER_SERVICES_TASK_RUN_RECORDER_ENABLED": "false",  # See `_record_task_runs`.
        }
    os.environ.setdefault("PREFECT_SERVER_UI_SHOW_PROMOTIONAL_CONTENT", "false")
    gc.disable()  # Collecting during so many imports only slows them.
    asyncio.run(_serve(port, ready, lasting=lasting))


def _replay(first: bytes, steps: queue.SimpleQueue[bytes], ready: threading.Event) -> None:
    ready.wait()
    from autojudge_flows.runtime.replay import Replay

    asyncio.run(Replay().run(itertools.chain([first], iter(steps.get, b""))))


async def _serve(port: int, ready: threading.Event, *, lasting: bool) -> None:
    import uvicorn
    from filelock import FileLock
    from prefect.server.api.server import create_app
    from prefect.settings import get_current_settings

    # `prefect server start` would run every background service, which takes longer than a small run.
    app = create_app(ephemeral=not lasting)
    config = uvicorn.Config(app, host="127.0.0.1", port=port, log_level="error", ws_per_message_deflate=False)
    server = uvicorn.Server(config)
    home = get_current_settings().home
    home.mkdir(parents=True, exist_ok=True)
    # Two runs that start together must not both migrate Prefect's database.
    with FileLock(home / "autojudge-start.lock"):
        if not (database := home / "prefect.db").exists():
            with suppress(Exception):  # Another Prefect's insides may differ. It then makes its own.
                from autojudge_flows.runtime.server_database import create_database

                create_database(database)
        serving = asyncio.create_task(server.serve())
        while not server.started and not serving.done():
            await asyncio.sleep(0.02)
    gc.freeze()
    gc.set_threshold(20_000)
    gc.enable()
    if server.started:
        ready.set()
        print("ready", flush=True)
    await (serving if lasting else asyncio.gather(serving, _record_task_runs()))


async def _record_task_runs() -> None:
    """Run Prefect's recorder at a pace that its settings cannot give, since they take whole seconds.

    The command waits for the last batch, and recording one at a time takes as much CPU as judging.
    """
    from prefect.server.services.task_run_recorder import consumer
    from prefect.server.utilities.messaging import create_consumer

    async with consumer(write_batch_size=200, flush_every=0.25) as record:  # type: ignore[arg-type]
        await create_consumer("events", group="task-run-recorder").run(record)


if __name__ == "__main__":
    main(int(sys.argv[1]), lasting="--lasting" in sys.argv)
