"""What a command sets up in its own process, which library code may not."""

import os
import threading

EXIT_SECONDS = 30
_DEFAULTS = {
    "OPENBLAS_THREAD_TIMEOUT": "16",  # NumPy's idle threads would otherwise spin on every core at import.
    "RUST_LOG": "off",  # mistralrs logs to standard output, where --json writes.
    "DO_NOT_TRACK": "1",
    "PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY": "false",
    # Our own messages say what happened. The logs still go to the server.
    "PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL": "CRITICAL",
    "PREFECT_LOGGING_INTERNAL_LEVEL": "CRITICAL",
    # By default, each call to a server that has gone away or hangs would take minutes.
    "PREFECT_CLIENT_MAX_RETRIES": "2",
    "PREFECT_API_REQUEST_TIMEOUT": "10",
}


def prepare_process() -> None:
    """Give our libraries their settings, where the user has not. It must come before they are imported."""
    for name, value in _DEFAULTS.items():
        os.environ.setdefault(name, value)


def exit_soon(code: int) -> None:
    """See that the process ends, since at exit Prefect waits without limit to deliver its last events."""
    timer = threading.Timer(EXIT_SECONDS, os._exit, [code])
    timer.daemon = True
    timer.start()
