"""Find what no run needs in a results folder, which is never a verdict or the ledger."""

import os
import re
import shutil
import time
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from autojudge.errors import InputError
from autojudge.plumbing.files import disk_errors, reading
from autojudge_tasks.run.folder import RunFolder
from autojudge_tasks.run.manifests import kind_of, locked, read_manifest

WRITING_SECONDS = 3600  # A data set that is not whole and is newer than this may still be being ingested.

_DATASET = re.compile(r".+-[0-9a-f]{12}")
_SCRATCH = re.compile(r"\..+\.[0-9a-f]{8}\.tmp|progress\.json")


@dataclass(frozen=True)
class Leftover:
    """A file or folder that can go, with its size and the reason."""

    path: Path
    bytes: int
    reason: str


def clean(results: Path, *, remove: bool) -> list[Leftover]:
    """Return the leftovers in a results folder, and remove them if asked to."""
    with reading(results):
        results.stat()
    with disk_errors(), ExitStack() as locks:
        folders = [Path(folder) for folder, _, files in os.walk(results) if "manifest.json" in files]
        found = []
        for folder in folders:
            try:
                locks.enter_context(locked(folder))
            except InputError:
                # A sweep that is running needs data sets that none of its runs names yet.
                if remove:
                    raise InputError(f"{folder} is in use; clean up when it has ended") from None
                continue
            scratch = (file for file in sorted(folder.iterdir()) if _SCRATCH.fullmatch(file.name))
            found += [_leftover(file, "left by a process that was killed") for file in scratch]
        found += _unused_datasets(results, folders)
        for leftover in found if remove else ():
            shutil.rmtree(leftover.path) if leftover.path.is_dir() else leftover.path.unlink()
    return found


def _unused_datasets(results: Path, folders: list[Path]) -> Iterator[Leftover]:
    runs = [RunFolder(folder) for folder in folders if kind_of(folder) == "run"]
    searches = [read_manifest(f, ["optimize"], "a search") for f in folders if kind_of(f) == "optimize"]
    needed = {Path(run.manifest().data.folder).name for run in runs}
    needed |= {Path(search["data_folder"]).name for search in searches}
    needed |= {name for run in runs if run.file("labels").exists() for name in run.read("labels")["data"]}
    for folder in sorted(results.glob("data/*/")):
        if folder.name in needed or not _DATASET.fullmatch(folder.name) or folder.is_symlink():
            continue
        if (folder / "dataset.json").exists():
            yield _leftover(folder, "ingested data that no run uses")
        elif time.time() - folder.stat().st_mtime > WRITING_SECONDS:
            yield _leftover(folder, "data whose ingestion did not end")


def _leftover(path: Path, reason: str) -> Leftover:
    files = [file for file in (path, *path.rglob("*")) if file.is_file()]
    return Leftover(path, sum(file.stat().st_size for file in files), reason)
