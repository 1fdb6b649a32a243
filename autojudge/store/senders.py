"""Losing nothing of the requests in flight when their process dies, the disk fills or the database goes away.

A sender holds the lock of a spill file while it lives. The system frees the lock when the process dies.
"""

import glob
import json
import os
import threading
import uuid
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import asdict
from pathlib import Path

from filelock import FileLock
from platformdirs import user_state_path

from autojudge.errors import RunStopped
from autojudge.plumbing.text import digest
from autojudge.store import Store
from autojudge.store.ledger import LEASE_SECONDS, Settlement

BYTES_A_SLOT = 16 * 1024  # A compressed answer of the default token limit takes about 12 kB.


class Sender:
    """One gateway's live calls in the ledger. Their ids start with `prefix`."""

    def __init__(self, store: Store, prefix: str = "") -> None:
        self._store = store
        self._name = prefix + uuid.uuid4().hex[:16]
        self._spill = Path(f"{_stem(store)}.sender-{self._name}.spill")
        self._spilled_bytes = 0
        self.in_flight: set[str] = set()  # the calls whose leases are renewed

    def new_call_id(self) -> str:
        return f"{self._name}-{uuid.uuid4().hex[:16]}"

    @contextmanager
    def running(self, slots: int) -> Iterator[None]:
        """Show other senders that this one lives, and set aside room for the answers of so many slots."""
        with ExitStack() as stack:
            if not self._store.in_memory:
                recover(self._store)
                with suppress(OSError):  # A home that cannot be written to must not stop the judging.
                    self._spill.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
                    stack.enter_context(_owning(self._spill))
                    stack.callback(self._remove_unused_spill)
                    # Random bytes, as some file systems give zeros no space.
                    self._spill.write_bytes(os.urandom(slots * BYTES_A_SLOT))
                stack.callback((over := threading.Event()).set)
                # On a thread, since a tool that searches a large workspace holds up the event loop.
                threading.Thread(target=self._renew_leases, args=[over], daemon=True).start()
            yield

    def settle(self, settlement: Settlement) -> None:
        """Record how a call ended. If the store fails, spill it for `recover`, and raise RunStopped."""
        self.in_flight.discard(settlement.id)
        try:
            self._store.ledger.settle(settlement)
        except RunStopped:
            with suppress(OSError), self._spill.open("r+b") as file:
                file.seek(self._spilled_bytes)
                self._spilled_bytes += file.write(zlib.compress(json.dumps(asdict(settlement)).encode()))
                file.flush()
                os.fsync(file.fileno())
            raise

    def _remove_unused_spill(self) -> None:
        if not self._spilled_bytes:
            self._spill.unlink(missing_ok=True)

    def _renew_leases(self, over: threading.Event) -> None:
        while not over.wait(LEASE_SECONDS / 4):
            if held := self.in_flight.copy():
                with suppress(RunStopped):  # The gateway meets the same fault, and reports it.
                    self._store.ledger.renew(held)


def recover(store: Store) -> None:
    """Give the ledger the answers that this machine's dead senders spilled, and write off their other calls.

    The death of a sender on another machine shows only when its leases run out.
    """
    stem = _stem(store)
    for spill in stem.parent.glob(f"{glob.escape(stem.name)}.sender-*.spill"):
        with suppress(OSError), _owning(spill):  # filelock's Timeout is an OSError.
            settle_spilled(store, spill)
            store.ledger.write_off(spill.stem.rpartition(".sender-")[2])


def settle_spilled(store: Store, spill: Path) -> None:
    """Give the ledger the answers in a spill file, if there is one, and remove the file."""
    if spill.exists():
        for settlement in _settlements_in(spill.read_bytes()):
            store.ledger.settle(settlement)
        spill.unlink()


def _settlements_in(spilled: bytes) -> Iterator[Settlement]:
    with suppress(zlib.error, ValueError):  # The random bytes start there.
        while spilled:
            stream = zlib.decompressobj()
            yield Settlement(**json.loads(stream.decompress(spilled)))
            spilled = stream.unused_data


def _stem(store: Store) -> Path:
    """Return how the spill files' paths start: beside a SQLite file, or else in the user's state folder."""
    if store.file:
        return store.file
    # Without the user and password, which may change while the database stays the same.
    place = [store.url.host, store.url.port, store.url.database]
    return user_state_path("autojudge") / "spill" / digest(place)[:16]


@contextmanager
def _owning(spill: Path) -> Iterator[None]:
    lock = spill.with_suffix(".lock")
    with FileLock(lock, timeout=0, thread_local=False):
        yield
    with suppress(OSError):
        lock.unlink()
