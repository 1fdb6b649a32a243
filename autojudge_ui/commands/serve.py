import signal
import socket
from contextlib import closing, suppress
from typing import Annotated, Any

import typer

from autojudge.errors import InputError
from autojudge_ui import options as shared
from autojudge_ui.terminal import say


@shared.with_options(shared.GATEWAY, ["meta_model", "max_judges", "context", "no_prefect"], without=("name",))
def serve(
    port: Annotated[int, typer.Option(metavar="N", min=0, max=65535, help="0 takes any free port.")] = 8420,
    **options: Any,
) -> None:
    """Open the Workbench: runs, evidence and new evaluations."""
    import uvicorn

    from autojudge_ui.workbench.app import workbench
    from autojudge_ui.workbench.launches import Launches

    try:
        listener = socket.create_server(("127.0.0.1", port))
    except OSError:
        raise InputError(f"port {port} is in use or not allowed; choose another --port") from None
    # Each ends it as Ctrl-C does, so that the runs it launched end too.
    for name in {"SIGTERM", "SIGHUP"} & vars(signal).keys():
        if signal.getsignal(number := getattr(signal, name)) != signal.SIG_IGN:
            signal.signal(number, signal.default_int_handler)
    with listener, suppress(KeyboardInterrupt), closing(Launches()) as launches:
        config = uvicorn.Config(workbench(options, launches), log_level="warning", lifespan="off", ws="none")
        say(f"The Workbench is at http://127.0.0.1:{listener.getsockname()[1]}/ (Ctrl-C ends it)")
        uvicorn.Server(config).run([listener])
