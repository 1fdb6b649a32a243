"""What readers share: finding data on disk, downloading it, and reading its usual containers."""

import logging
import os
import re
import tempfile
import zipfile
import zlib
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from autojudge.errors import InputError
from autojudge.plumbing.files import reading
from autojudge.plumbing.text import one_line

MAX_UNPACKED = 2 * 2**30


def files_under(data: Path, *suffixes: str) -> list[Path]:
    """The files with these suffixes (any, if none is given) that `data` is or holds, at any depth.

    They come as absolute paths, so that the names of their folders can be seen, with 2 before 10.
    Hidden files and what macOS adds to an archive are left out.
    """
    with reading(data):
        data.stat()
        # Not resolved: in a download cache, the files are links to blobs that are named by their hash.
        start = Path(os.path.abspath(data))  # noqa: PTH100
        files = list(_walk(start, set())) if start.is_dir() else [start]
    return sorted((file for file in files if not suffixes or file.suffix.lower() in suffixes), key=_natural)


def _walk(folder: Path, seen: set[Path]) -> Iterator[Path]:
    seen.add(folder.resolve())
    for path in sorted(folder.iterdir()):
        if path.name.startswith(".") or path.name == "__MACOSX":
            continue
        if not path.is_dir():
            yield path
        elif path.resolve() not in seen:
            yield from _walk(path, seen)


def _natural(path: Path) -> list[str | int]:
    return [int(part) if at % 2 else part for at, part in enumerate(re.split(r"([0-9]+)", path.as_posix()))]


@contextmanager
def unpacked(data: Path) -> Iterator[Path]:
    """`data` itself or, for a zip archive, a temporary folder with what it holds."""
    if data.suffix.lower() != ".zip" or data.is_dir():
        yield data
        return
    with tempfile.TemporaryDirectory(prefix="autojudge-") as scratch:
        folder = Path(scratch, data.name)
        try:
            with reading(data), zipfile.ZipFile(data) as archive:
                if sum(member.file_size for member in archive.infolist()) > MAX_UNPACKED:
                    raise InputError(f"{data}: unpacks to over {MAX_UNPACKED // 2**30} GB; unzip it first")
                archive.extractall(folder)
        except (zipfile.BadZipFile, zlib.error, RuntimeError) as error:
            raise InputError(f"{data}: not a readable zip archive ({one_line(error, 100)})") from None
        try:
            yield folder
        except InputError as error:
            raise InputError(str(error).replace(str(folder), str(data))) from None


def choose_subsets(
    data: Path, found: Collection[str], asked: Sequence[str] | None, how_to_get: str
) -> list[str]:
    """The subsets to read: those asked for, which must all be there, or with None all that were found."""
    if not found:
        raise InputError(f"{data}: holds none of this benchmark's data. {how_to_get}")
    if missing := [subset for subset in asked or () if subset not in found]:
        raise InputError(f"{data}: holds no {missing[0]!r} data, only {', '.join(found)}. {how_to_get}")
    return [subset for subset in found if not asked or subset in asked]


def download(repository: str, revision: str, files: Sequence[str], how_to_get: str) -> Path:
    """Fetch just these files of a Hugging Face data set, and return the folder that holds them.

    With a commit hash as `revision`, a file that is already in the cache costs no request.
    """
    from huggingface_hub import constants, hf_hub_download, utils

    constants.HF_HUB_DISABLE_TELEMETRY = True
    verbosity = utils.logging.get_verbosity()
    utils.logging.set_verbosity(logging.ERROR)  # Its retries would be a page of warnings.
    token = os.environ.get("HF_TOKEN") or None
    try:
        paths = [
            Path(hf_hub_download(repository, file, repo_type="dataset", revision=revision, token=token))
            for file in files
        ]
    except Exception as error:  # The client lets through errors of HTTP, the disk and its transfer library.
        refused = getattr(getattr(error, "response", None), "status_code", None) in (401, 403)
        cause = "access was refused: accept its terms and set HF_TOKEN" if refused else one_line(error, 120)
        raise InputError(f"cannot download {repository} from Hugging Face ({cause}). {how_to_get}") from None
    finally:
        utils.logging.set_verbosity(verbosity)
    return paths[0].parents[files[0].count("/")]


def parquet_rows(path: Path, batch_size: int = 8) -> Iterator[dict[str, Any]]:
    """The rows of a Parquet file, of which only a few are in memory at once."""
    import pyarrow
    import pyarrow.parquet

    with reading(path), path.open("rb") as file:
        try:
            table = pyarrow.parquet.ParquetFile(file, buffer_size=2**20, pre_buffer=False)
            for batch in table.iter_batches(batch_size, use_threads=False):
                yield from batch.to_pylist()
        except pyarrow.ArrowException as error:
            raise not_parquet(path, error) from None


def not_parquet(path: Path, error: Exception) -> InputError:
    return InputError(
        f"{path}: not a readable Parquet file ({one_line(error, 100)}); "
        "download it again, with `git lfs pull` if it came from a clone"
    )


class UniqueIds:
    """Numbers the repeats of an id in the order of the data: "a", "a#2", "a#3"."""

    def __init__(self) -> None:
        self._uses: dict[str, int] = {}

    def __call__(self, given: str) -> str:
        unique = given
        while unique in self._uses:
            self._uses[given] += 1
            unique = f"{given}#{self._uses[given]}"
        self._uses[unique] = 1
        return unique
