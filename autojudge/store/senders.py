"""Knowing at once that a sender on this machine has died: the system frees the lock that it held."""

import tempfile
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from filelock import FileLock


def new_call_id(sender: str) -> str:
    return f"{sender}-{uuid.uuid4().hex[:16]}"


def sender_of(call_id: str) -> str:
    return call_id.rpartition("-")[0]


@contextmanager
def living(sender: str) -> Iterator[None]:
    """Hold the sender's lock. Where that cannot be done, its death shows only when its leases run out."""
    with ExitStack() as stack:
        with suppress(OSError):
            stack.enter_context(_holding(_lock_file(sender)))
        yield


def has_died(sender: str) -> bool:
    """Say, once, whether the sender is known to be dead. One on another machine never is."""
    with suppress(OSError):  # such as filelock's Timeout
        if (file := _lock_file(sender)).exists():
            with _holding(file):
                return True
    return False


@contextmanager
def _holding(file: Path) -> Iterator[None]:
    with FileLock(file, timeout=0, thread_local=False):
        yield
    file.unlink(missing_ok=True)


def _lock_file(sender: str) -> Path:
    return Path(tempfile.gettempdir(), f"autojudge-sender-{sender}.lock")
