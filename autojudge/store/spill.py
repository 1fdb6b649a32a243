"""Room set aside for the answers that are in flight when the disk fills or the database goes away."""

import json
import os
import uuid
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import asdict
from pathlib import Path

from filelock import FileLock, Timeout
from platformdirs import user_state_path

from autojudge.plumbing.text import digest
from autojudge.store.ledger import Ledger, Settlement

BYTES_A_SLOT = 16 * 1024  # A compressed answer of the default token limit takes about 12 kB.


class Spill:
    """Keeps answers in a file that is filled beforehand, so that writing into it needs no free space.

    One process owns the file. Opening it hands what it holds to the ledger.
    """

    def __init__(self, path: Path, ledger: Ledger, slots: int) -> None:
        self._path = path
        self._end = 0
        if path.exists():
            self._recover(ledger)
        # Random bytes, as some file systems give zeros no space.
        path.write_bytes(os.urandom(slots * BYTES_A_SLOT))

    def _recover(self, ledger: Ledger) -> None:
        rest = self._path.read_bytes()
        while rest:
            stream = zlib.decompressobj()
            try:
                settlement = Settlement(**json.loads(stream.decompress(rest)))
            except (zlib.error, ValueError):
                return  # The filler starts here.
            ledger.settle(settlement)
            rest = stream.unused_data

    def keep(self, settlement: Settlement) -> None:
        with self._path.open("r+b") as file:
            file.seek(self._end)
            self._end += file.write(zlib.compress(json.dumps(asdict(settlement)).encode()))
            file.flush()
            os.fsync(file.fileno())

    def close(self) -> None:
        if not self._end:
            self._path.unlink(missing_ok=True)


@contextmanager
def spill_outside_a_run(location: str, ledger: Ledger, slots: int) -> Iterator[Spill | None]:
    """Yield a spill file in the user's state folder, after recovering those that this store left there."""
    place = location if "://" in location else str(Path(location).expanduser().absolute())
    # Without the user and password, which may change while the database stays the same.
    folder = user_state_path("autojudge") / "spill" / digest(place.rpartition("@")[2])[:16]
    with ExitStack() as stack:
        spill = None
        with suppress(OSError):  # A home that cannot be written to must not stop the judging.
            folder.mkdir(parents=True, exist_ok=True, mode=0o700)
            for left in folder.glob("*.spill"):
                with suppress(Timeout), _owning(left):
                    Spill(left, ledger, slots=0).close()
            stack.enter_context(_owning(own := folder / f"{uuid.uuid4().hex}.spill"))
            spill = stack.enter_context(closing(Spill(own, ledger, slots)))
        yield spill


@contextmanager
def _owning(spill: Path) -> Iterator[None]:
    lock = spill.with_suffix(".lock")
    with FileLock(lock, timeout=0):
        yield
    with suppress(OSError):
        lock.unlink()
