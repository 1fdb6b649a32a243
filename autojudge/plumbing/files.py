"""Reading users' files, with errors that name the file and the cause; writing ours in one piece."""

import errno
import io
import json
import tomllib
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from autojudge.errors import InputError, RunStopped

MAX_BYTES = 256 * 2**20
MAX_DEPTH = 100


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Turn the operating system's and the decoder's complaints about `path` into an InputError."""
    try:
        yield
    except FileNotFoundError:
        raise InputError(f"{path}: no such file or folder") from None
    except OSError as error:
        raise InputError(f"{path}: {error.strerror or error}") from None
    except UnicodeDecodeError:
        raise InputError(f"{path}: not UTF-8 text; save it as UTF-8") from None


def read_bytes(path: Path) -> bytes:
    with reading(path):
        if path.stat().st_size > MAX_BYTES:
            raise InputError(f"{path}: larger than the limit of {MAX_BYTES // 2**20} MB")
        return path.read_bytes()


def read_text(path: Path) -> str:
    """The file's text, with the same line ends on every system."""
    with reading(path):
        return io.TextIOWrapper(io.BytesIO(read_bytes(path)), encoding="utf-8-sig").read()


def read_json(path: Path) -> Any:
    with reading(path):
        return parse_json(read_bytes(path), str(path))


def read_toml(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(read_text(path))
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise InputError(f"{path}: not valid TOML: {error}") from None


def read_json_lines(path: Path) -> Iterator[tuple[int, Any]]:
    """Each line's number and value, one at a time."""
    with reading(path), path.open(encoding="utf-8-sig") as lines:
        for number, line in enumerate(iter(lambda: lines.readline(MAX_BYTES + 1), ""), start=1):
            if line.strip():
                yield number, parse_json(line, f"{path}, line {number}")


def parse_json(text: str | bytes, source: str) -> Any:
    if len(text) > MAX_BYTES:
        raise InputError(f"{source}: larger than the limit of {MAX_BYTES // 2**20} MB")
    too_deep = InputError(f"{source}: nested deeper than the limit of {MAX_DEPTH} levels")
    try:
        value = json.loads(text)
    except RecursionError:
        raise too_deep from None
    except UnicodeDecodeError:
        raise InputError(f"{source}: not UTF-8 text; save it as UTF-8") from None
    except ValueError as error:
        raise InputError(f"{source}: not valid JSON: {error}") from None
    if _deeper_than(value, MAX_DEPTH):
        raise too_deep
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
    with replacing(path) as scratch:
        scratch.write_text(text, encoding="utf-8")
