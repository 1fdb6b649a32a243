"""Read users' files, with errors that name the file and the cause, and write ours whole."""

import errno
import gzip
import io
import json
import os
import sys
import tomllib
import uuid
import zlib
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any, cast

from autojudge.errors import InputError, RunStopped
from autojudge.plumbing.text import one_line

if sys.version_info >= (3, 14):
    from compression import zstd as zstd
else:
    from backports import zstd as zstd

MAX_BYTES = 256 * 2**20
MAX_DEPTH = 100
COMPRESSED = (".gz", ".zst", ".zstd")

_CLUTTER = (".", "~$", "__MACOSX", "__pycache__", "$RECYCLE.BIN", "System Volume Information")
_NOT_UTF8 = "not UTF-8 text; save it as UTF-8"


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Turn the complaints of the operating system and the decoders about `path` into an InputError."""
    try:
        yield
    except FileNotFoundError:
        raise InputError(f"{path}: no such file or folder") from None
    except (gzip.BadGzipFile, zlib.error, zstd.ZstdError, EOFError) as error:
        raise InputError(f"{path}: a damaged compressed file: {error}") from None
    except OSError as error:
        raise InputError(f"{path}: {error.strerror or error}") from None
    except UnicodeDecodeError:
        raise InputError(f"{path}: {_NOT_UTF8}") from None


def too_large(source: object) -> InputError:
    """Return the error for a file, a line or a trace that is past the size limit."""
    return InputError(f"{source}: larger than the limit of {MAX_BYTES // 2**20} MB")


def walk_files(
    root: Path, suffixes: Collection[str] = (), *, skip: Iterable[Path] = (), linked_folders: bool = True
) -> list[Path]:
    """Return the files in a folder at any depth, sorted by path, or the path itself if it is a file.

    Only files with one of `suffixes` are returned, if any is given. Hidden and system files are left out,
    and so is everything in `skip`. Each folder is entered once, however many links lead to it.
    Without `linked_folders`, a link to a folder is returned like a file, and is not entered.
    """
    skipped = {real_path(path) for path in skip}
    with reading(root):
        root.stat()
    # A link to a folder above the root would lead back to the root, and to everything beside it.
    entered = set(real_path(root).parents)
    files, waiting = [], [(root, real_path(root), root.is_dir())]
    while waiting:
        path, real, is_folder = waiting.pop()
        if not is_folder:
            files.append(path)
        elif real not in entered:
            entered.add(real)
            with reading(path), os.scandir(path) as listing:
                entries = [entry for entry in listing if not entry.name.startswith(_CLUTTER)]
            for entry in sorted(entries, key=lambda entry: entry.name, reverse=True):
                child, is_link = path / entry.name, entry.is_symlink()
                target = real_path(child) if is_link else real / entry.name
                is_folder = os.path.isdir(child) if is_link else entry.is_dir()  # noqa: PTH112
                if target not in skipped:
                    waiting.append((child, target, is_folder and (linked_folders or not is_link)))
    return [file for file in files if not suffixes or file.name.lower().endswith(tuple(suffixes))]


def real_path(path: Path) -> Path:
    """Return the path with its links followed. Unlike `Path.resolve`, this bears with a loop of links."""
    return Path(os.path.realpath(path))


def unpacked_name(path: Path) -> Path:
    """Return the path without the suffix of its compression: `a.jsonl.gz` gives `a.jsonl`."""
    return path.with_suffix("") if path.suffix.lower() in COMPRESSED else path


def open_bytes(path: Path) -> IO[bytes]:
    """Open a file for reading, and unpack it on the way if its suffix says that it is compressed."""
    if path.suffix.lower() not in COMPRESSED:
        return path.open("rb")
    return cast(IO[bytes], gzip.open(path) if path.suffix.lower() == ".gz" else zstd.open(path))


def is_too_large(path: Path) -> bool:
    """Return whether a file is past the size limit once unpacked, without holding it in memory."""
    with reading(path), open_bytes(path) as file:
        file.seek(MAX_BYTES)
        return bool(file.read(1))


def read_bytes(path: Path) -> bytes:
    """Return the file's bytes, unpacked if it is compressed."""
    with reading(path):
        if path.stat().st_size > MAX_BYTES:
            raise too_large(path)
        if path.suffix.lower() not in COMPRESSED:
            return path.read_bytes()
        with open_bytes(path) as file:
            if len(data := file.read(MAX_BYTES + 1)) > MAX_BYTES:
                raise too_large(path)
        return data


def read_text(path: Path) -> str:
    """Return the file's text, with the same line ends on every system."""
    with reading(path):
        return io.TextIOWrapper(io.BytesIO(read_bytes(path)), encoding="utf-8-sig").read()


def read_json(path: Path) -> Any:
    """Return the value of a JSON file."""
    return parse_json(read_bytes(path), str(path))


def read_toml(path: Path) -> dict[str, Any]:
    """Return the table of a TOML file."""
    try:
        return tomllib.loads(read_text(path))
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise InputError(f"{path}: not valid TOML: {error}") from None


def read_lines(path: Path) -> Iterator[tuple[int, str | InputError]]:
    """Yield the number and text of each line that is not blank, or the error that it cannot be read for."""
    with reading(path), io.TextIOWrapper(open_bytes(path), "utf-8", "surrogateescape") as file:
        for number, line in enumerate(iter(lambda: file.readline(MAX_BYTES + 1), ""), start=1):
            if len(line) > MAX_BYTES:
                yield number, too_large(f"{path}, line {number}")
                while line and not line.endswith("\n"):
                    line = file.readline(2**20)
            elif number == 1 and "\0" in line[:4]:  # Every line of UTF-16 would fail in the same way.
                raise InputError(f"{path}: {_NOT_UTF8}")
            elif line := line.removeprefix("\ufeff").strip():
                try:
                    line.encode()
                except UnicodeEncodeError:
                    yield number, InputError(f"{path}, line {number}: {_NOT_UTF8}")
                else:
                    yield number, line


def read_json_lines(path: Path, *, keep_going: bool = False) -> Iterator[tuple[int, Any]]:
    """Yield the number and value of each line, one at a time.

    A bad line raises an InputError or, with `keep_going`, has that error as its value.
    """
    for number, line in read_lines(path):
        try:
            value = line if isinstance(line, InputError) else parse_json(line, f"{path}, line {number}")
        except InputError as error:
            value = error
        if isinstance(value, InputError) and not keep_going:
            raise value
        yield number, value


def read_parquet_rows(path: Path, batch_size: int = 8) -> Iterator[dict[str, Any]]:
    """Yield the rows of a Parquet file, of which only a few are in memory at once."""
    import pyarrow  # noqa: PLC0415 (slow to import)
    import pyarrow.parquet  # noqa: PLC0415 (slow to import)

    with reading(path), path.open("rb") as file:
        try:
            table = pyarrow.parquet.ParquetFile(file, buffer_size=2**20, pre_buffer=False)
            for batch in table.iter_batches(batch_size, use_threads=False):
                yield from batch.to_pylist(maps_as_pydicts="lossy")
        except pyarrow.ArrowException as error:
            raise not_parquet(path, error) from None


def not_parquet(path: Path, error: Exception) -> InputError:
    """Return the error for a Parquet file that is damaged, or is only the pointer that Git LFS leaves."""
    return InputError(
        f"{path}: not a readable Parquet file ({one_line(error, 100)}); "
        "download it again, with `git lfs pull` if it came from a clone"
    )


def parse_json(text: str | bytes, source: str) -> Any:
    """Return the value of JSON text. `source` names the text in an error."""
    if len(text) > MAX_BYTES:
        raise too_large(source)
    try:
        value = json.loads(text)
        brackets = text.count("[") + text.count("{") if isinstance(text, str) else len(text)
        if brackets > MAX_DEPTH and _deeper_than(value, MAX_DEPTH):
            raise RecursionError
    except RecursionError:
        raise InputError(f"{source}: nested deeper than the limit of {MAX_DEPTH} levels") from None
    except UnicodeDecodeError:
        raise InputError(f"{source}: {_NOT_UTF8}") from None
    except ValueError as error:
        raise InputError(f"{source}: not valid JSON: {error}") from None
    return value


def _deeper_than(value: Any, limit: int) -> bool:
    level = [value]
    for _ in range(limit + 1):
        containers = [item for item in level if isinstance(item, dict | list)]
        if not containers:
            return False
        level = [
            child for item in containers for child in (item.values() if isinstance(item, dict) else item)
        ]
    return True


@contextmanager
def disk_errors() -> Iterator[None]:
    """Turn a full disk, or a file that cannot be written, into an error of one line."""
    try:
        yield
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise RunStopped("the disk is full; nothing paid for is lost: make room and run again") from None
        if error.filename:
            raise InputError(f"{error.filename}: {error.strerror}") from None
        raise


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a scratch file that takes the place of `path` once whole, so that no reader sees half."""
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}.tmp")
    try:
        yield scratch
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    """Write a text file in one piece, making its folder if need be."""
    with replacing(path) as scratch:
        scratch.write_text(text, encoding="utf-8")
