"""This module fetches the traces that a user names as `hf://datasets/OWNER/NAME[/FILE-OR-FOLDER]`."""

import sys
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path, PurePosixPath

from autojudge.errors import InputError
from autojudge.importers import TRACE_SUFFIXES
from autojudge.plumbing.environment import variable
from autojudge.plumbing.text import digest
from autojudge_benchmarks.reading.downloads import asking_hub
from autojudge_tasks.data.downloads import LARGE_BYTES, TooLarge, size_in_words

_FORM = "hf://datasets/OWNER/NAME[/FILE-OR-FOLDER]"


def hub_address(path: Path) -> str | None:
    """Return the `hf://` address that a path stands for, or None if it is a path on this disk."""
    return "hf://" + "/".join(path.parts[1:]) if path.parts[:1] == ("hf:",) else None


def local_paths(paths: Sequence[Path], *, large_downloads: bool = True) -> list[Path]:
    """Return the paths with each data set replaced by its download, which says its size first."""
    folders = set(filter(hub_address, paths))
    return [
        _fetch(path, large_downloads) if path in folders else path
        for path in paths
        if folders.isdisjoint(path.parents)  # Its traces would be read twice.
    ]


def _fetch(path: Path, large_downloads: bool) -> Path:
    from huggingface_hub import HfApi, constants

    address = hub_address(path)
    if len(path.parts) < 4 or path.parts[1] != "datasets" or ".." in path.parts:
        raise InputError(f"{address}: name a data set as {_FORM}")
    name, _, revision = path.parts[3].partition("@")
    repository, part = f"{path.parts[2]}/{name}", PurePosixPath(*path.parts[4:])
    asking = partial(asking_hub, repository, f"Check the address, {address}.")
    hub = HfApi(token=variable("HF_TOKEN"))
    with asking():
        commit = hub.resolve_revision(repository, repo_type="dataset", revision=revision or None).resolved
    # The client's snapshots are links, which readers do not follow to a session's other files.
    # A folder for each part also keeps what is read apart from whatever else was fetched.
    cache = Path(
        constants.HF_ASSETS_CACHE, "autojudge", "traces", digest([repository, commit, str(part)])[:16]
    )
    root, complete = cache / repository, cache / "complete"
    if complete.exists() and (root / part).exists():
        return root / part
    with asking():
        sizes = _sizes(repository, commit, part)
    if not sizes:
        raise InputError(f"{address}: no such file, and no folder with trace files")
    size = sum(size for file, size in sizes.items() if not (root / file).exists())
    if size > LARGE_BYTES and not large_downloads:
        raise TooLarge(
            f"{address} needs a download of {size_in_words(size)}, which an estimate does not start; "
            "name one of its files, or fetch it with `autojudge show`"
        )
    sys.stderr.write(f"Downloading {size_in_words(size)} of {repository} from Hugging Face.\n")
    download = partial(hub.hf_hub_download, repository, repo_type="dataset", revision=commit, local_dir=root)
    with asking(), ThreadPoolExecutor(8) as threads:
        list(threads.map(download, sizes))
        complete.touch()
    return root / part


def _sizes(repository: str, commit: str, part: PurePosixPath) -> dict[str, int]:
    """Return the size of the named file, or of each file in the named folder that may hold traces."""
    from huggingface_hub import HfApi, RepoFile

    # Only a folder can be listed, and the part may be a file.
    above = "/".join(part.parent.parts) or None
    hub = HfApi(token=variable("HF_TOKEN"))
    listed = hub.list_repo_tree(repository, above, recursive=True, revision=commit, repo_type="dataset")
    return {
        file.path: file.size
        for file in listed
        if isinstance(file, RepoFile)
        and PurePosixPath(file.path).is_relative_to(part)
        and (file.path == str(part) or file.path.lower().endswith(TRACE_SUFFIXES))
    }
