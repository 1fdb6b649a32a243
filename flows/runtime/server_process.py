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

FLUSH_SECONDS = 1  # Prefect rounds this down, and at 0 it spins.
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
            time.sleep(FLUSH_SECONDS + 0.25)
        # Its database is in transactions, and holds nothing that a run needs.
        os._exit(0)

    def record() -> None:
        try:
            if first := steps.get():
                _replay(first, steps, ready)
        finally:
            recorded.set()

    for job in (follow_parent, record):
        threading.Thread(target=job, daemon=True).start()
    if not lasting:
        os.environ |= {
            "PREFECT_UI_ENABLED": "false",
            "PREFECT_API_BLOCKS_REGISTER_ON_START": "false",
            "PREFECT_SERVER_SERVICES_TRIGGERS_ENABLED": "false",
            # Recording task runs one at a time takes as much CPU as judging them.
            "PREFECT_SERVER_SERVICES_TASK_RUN_RECORDER_BATCH_SIZE": "200",
            "PREFECT_SERVER_SERVICES_TASK_RUN_RECORDER_FLUSH_INTERVAL": str(FLUSH_SECONDS),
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
    server = uvicorn.Server(uvicorn.Config(app, host="127.0.0.1", port=port, log_level="error"))
    home = get_current_settings().home
    home.mkdir(parents=True, exist_ok=True)
    # Two runs that start together must not both migrate Prefect's database.
    with FileLock(home / "autojudge-start.lock"):
        serving = asyncio.create_task(server.serve())
        while not server.started and not serving.done():
            await asyncio.sleep(0.02)
    gc.freeze()
    gc.enable()
    if server.started:
        ready.set()
        print("ready", flush=True)
    await serving


if __name__ == "__main__":
    main(int(sys.argv[1]), lasting="--lasting" in sys.argv)
