import signal
import socket
from contextlib import closing, suppress
from typing import Annotated, Any

import typer

from autojudge.errors import InputError
from autojudge.settings import Settings
from autojudge_tasks.run.config import RunConfig, read_config
from autojudge_ui import options as shared
from autojudge_ui.terminal import say


@shared.with_options(shared.GATEWAY, ["meta_model", "max_judges", "context", "no_prefect"], without=("name",))
def serve(
    target: Annotated[
        str | None, typer.Argument(metavar="[CONFIG]", help="A TOML file of settings, such as prices.")
    ] = None,
    port: Annotated[int, typer.Option(metavar="N", min=0, max=65535, help="0 takes any free port.")] = 8420,
    **options: Any,
) -> None:
    """Open the Workbench: runs, evidence and new evaluations."""
    import uvicorn

    from autojudge_ui.workbench.app import workbench
    from autojudge_ui.workbench.editor.launches import Launches
    from autojudge_ui.workbench.reading.labels import ReaderLabels

    served = _settings(target, options)
    try:
        listener = socket.create_server(("127.0.0.1", port))
    except OSError:
        raise InputError(f"port {port} is in use or not allowed; choose another --port") from None
    # Each ends it as Ctrl-C does, so that the runs it launched end too.
    for name in {"SIGTERM", "SIGHUP"} & vars(signal).keys():
        if signal.getsignal(number := getattr(signal, name)) != signal.SIG_IGN:
            signal.signal(number, signal.default_int_handler)
    with (
        listener,
        suppress(KeyboardInterrupt),
        closing(Launches()) as launches,
        closing(ReaderLabels()) as labels,
    ):
        config = uvicorn.Config(
            workbench(served, launches, labels), log_level="warning", lifespan="off", ws="none"
        )
        say(f"The Workbench is at http://127.0.0.1:{listener.getsockname()[1]}/ (Ctrl-C ends it)")
        uvicorn.Server(config).run([listener])


def _settings(target: str | None, options: dict[str, Any]) -> dict[str, Any]:
    """Return the options laid over a config's settings. What to judge is for a page to say."""
    values = read_config(target, "run")[1] if target else {}
    RunConfig.of(values, options, target or "")
    kept = {key: values[key] for key in values.keys() & {*Settings.model_fields, "results", "no_prefect"}}
    served = kept | {key: value for key, value in options.items() if value is not None}
    from autojudge_flows.server import users_server

    # A Prefect server of our own would only slow each launch down, and nobody would see it.
    return served if users_server() else served | {"no_prefect": True}
