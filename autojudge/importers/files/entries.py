"""Finding the trace files that a user names, and the traces in each."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

from autojudge.errors import InputError
from autojudge.importers.formats import find_traces, is_span_data, is_turn
from autojudge.importers.formats.datasets import inspect_log
from autojudge.importers.values import Found, refused
from autojudge.plumbing.files import MAX_BYTES, parse_json, read_json, reading, walk_files

_LINES = (".jsonl", ".ndjson")
_SUFFIXES = (".json", ".eval", *_LINES)
_SYSTEM = (".", "~$", "__MACOSX", "__pycache__", "$RECYCLE.BIN", "System Volume Information")


@dataclass(frozen=True)
class Entry:
    """A trace in a file. `line` is 0 unless the trace has a line to itself."""

    found: Found
    line: int = 0


def trace_files(paths: Sequence[Path], skip: Sequence[Path] = ()) -> list[Path]:
    files: dict[Path, Path] = {}
    for path in map(Path, paths):
        with reading(path):
            path.stat()
            inside = walk_files(path, _SUFFIXES, skip=skip, linked_folders=False) if path.is_dir() else [path]
        if not inside:
            raise InputError(f"{path}: no trace file ({', '.join(_SUFFIXES)}) in this folder")
        for file in inside:
            files.setdefault(Path(os.path.realpath(file)), file)
    return list(files.values())


def entries(path: Path) -> Iterator[Entry]:
    """A fault in the file, or in one of its lines, is an entry that raises it when read."""
    try:
        with reading(path):
            path.stat()
            if not path.is_file():
                raise InputError("not an ordinary file; save the traces to one first")
            if inspect_log.is_archive(path):
                yield from map(Entry, inspect_log.find_in_archive(path))
            elif _has_lines(path):
                yield from _line_entries(path)
            else:
                yield from map(Entry, find_traces(read_json(path), path))
    except InputError as error:
        yield Entry(refused(str(error).removeprefix(f"{path}: ")))


def _lines(path: Path) -> Iterator[tuple[int, bytes]]:
    with path.open("rb") as file:
        for number, line in enumerate(iter(lambda: file.readline(MAX_BYTES + 1), b""), start=1):
            if len(line) > MAX_BYTES:
                raise InputError(f"line {number} is larger than the limit of {MAX_BYTES // 2**20} MB")
            if line.removeprefix(b"\xef\xbb\xbf").strip():
                yield number, line


def _has_lines(path: Path) -> bool:
    """Collectors write JSON Lines to .json files, and people save one indented trace as .jsonl."""
    named_so = path.suffix.lower() in _LINES
    if not named_so and path.stat().st_size > MAX_BYTES:
        return False
    opening = [line for _, line in islice(_lines(path), 2)]
    if len(opening) < 2:
        return False
    if named_so:
        if b"\0" in opening[0][:4]:
            raise InputError("not UTF-8 text; save it as UTF-8")
        return opening[0].removeprefix(b"\xef\xbb\xbf").strip() not in (b"{", b"[")
    try:
        parse_json(opening[0], "")
    except InputError:
        return False
    return True


def _line_entries(path: Path) -> Iterator[Entry]:
    """A line is a whole trace, or else a piece that makes sense only with the other pieces."""
    spans: list[Any] = []
    turns: list[Any] = []
    faults = []
    held = 0
    for number, line in _lines(path):
        try:
            value = parse_json(line, "")
            if is_span_data(value) or is_turn(value):
                (spans if is_span_data(value) else turns).append(value)
                held += len(line)
            else:
                yield from (Entry(found, number) for found in find_traces(value, path))
        except InputError as error:
            faults.append((str(error).removeprefix(": "), number))
        if held > MAX_BYTES:
            raise InputError(f"its spans or messages are larger than the limit of {MAX_BYTES // 2**20} MB")
    if turns and faults:
        raise InputError("line {1}: {0}".format(*faults[0]))
    for pieces in filter(None, (spans, turns)):
        yield from map(Entry, find_traces(pieces))
    yield from (Entry(refused(problem), number) for problem, number in faults)
