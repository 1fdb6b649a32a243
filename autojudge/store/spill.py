"""Room set aside for the answers that are in flight when the disk fills or the database goes away."""

import json
import os
import zlib
from dataclasses import asdict
from pathlib import Path

from autojudge.store.ledger import Ledger, Settlement

BYTES_A_SLOT = 16 * 1024  # A compressed answer of the default token limit takes about 12 kB.


class Spill:
    """A file filled beforehand, so that writing into it needs no free space. One process owns it."""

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
