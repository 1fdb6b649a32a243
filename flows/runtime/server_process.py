"""This runs a local Prefect server, which ends when its input closes, as even a kill of its parent does."""

import asyncio
import gc
import os
import sys
import threading
import time

FLUSH_SECONDS = 1  # Prefect rounds this down, and at 0 it spins.


def main(port: int, *, lasting: bool) -> None:
    ready = threading.Event()

    def follow_parent() -> None:
        sys.stdin.read()
        if ready.is_set():
            time.sleep(FLUSH_SECONDS + 0.25)
        # Its database is in transactions, and holds nothing that a run needs.
        os._exit(0)

    threading.Thread(target=follow_parent, daemon=True).start()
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
