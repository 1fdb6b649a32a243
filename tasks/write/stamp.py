"""A finished run leaves a stamp, by which a rerun knows that its files and its store still agree."""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from autojudge.plumbing.files import write_text
from autojudge.plumbing.text import digest
from autojudge.store import Store
from autojudge_tasks.run.folder import RunFolder
from autojudge_tasks.run.manifests import FORMAT, VERSION

_FILES = ("manifest.json", "labels.parquet", "verdicts.parquet", "findings.parquet", "calls.parquet")


@dataclass(frozen=True)
class Stamp:
    """This reads and writes a run's stamp. Without one, a rerun only takes longer."""

    folder: RunFolder
    store: Store

    def read(self) -> int | None:
        """Return the number that was stamped, or None if the files or the store have changed since."""
        with suppress(OSError, ValueError):
            mark, listed = self._file.read_text(encoding="utf-8").split()
            if mark == self._mark():
                return int(listed)
        return None

    def put(self, listed: int) -> None:
        """Stamp files that agree with the store, with the number of calls that the outcomes list."""
        with suppress(OSError):
            write_text(self._file, f"{self._mark()} {listed}\n")

    def remove(self) -> None:
        """Take the stamp away before any judging, so that a process that is killed leaves none."""
        self._file.unlink(missing_ok=True)

    @property
    def _file(self) -> Path:
        return self.folder.path / ".stamp"

    def _mark(self) -> str:
        run, store = self.folder.manifest().id, self.store
        stats = [(self.folder.path / name).stat() for name in _FILES]
        files = [(stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns) for stat in stats]
        stored = [
            sorted(counts.items()) for counts in (store.outcomes.statuses(run), store.ledger.states(run))
        ]
        return digest([FORMAT, VERSION, files, store.name, stored, len(store.batches.waiting(run))])
