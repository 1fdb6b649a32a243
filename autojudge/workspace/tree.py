"""The one way into a workspace. It is listed once, and only a listed regular file can be opened."""

import hashlib
import os
import stat
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import cached_property, lru_cache
from pathlib import Path, PurePosixPath, PureWindowsPath
from typing import BinaryIO, NamedTuple, TypeVar

from autojudge.errors import InputError
from autojudge.plumbing.files import reading, real_path
from autojudge.workspace.documents import HEAD_BYTES, PROBE_BYTES, Kind, Refused, as_text, kind_of
from autojudge.workspace.images import as_picture
from autojudge.workspace.privacy import Censor, is_secret, may_define_secrets

MOST_ENTRIES = 200_000
SWEEP_BYTES = 64 * 2**20  # the most that one pass over many files reads
SMALL_BYTES = 2**16
HASHED_BYTES = 256 * 2**20
SETTINGS_FILES, SETTINGS_BYTES = 100, 2**16

SECRET = "it is withheld, as it may hold secrets"
_NOT_WORK = {".git", ".hg", ".svn", "node_modules"}
_LITTER = {"__pycache__", ".mypy_cache", ".pytest_cache", ".ruff_cache", ".DS_Store"}
_READ_ONLY = os.O_RDONLY | sum(getattr(os, flag, 0) for flag in ("O_NOFOLLOW", "O_NONBLOCK", "O_BINARY"))

T = TypeVar("T")


class File(NamedTuple):
    """A regular file as it was when the workspace was listed."""

    location: str
    size: int
    inode: tuple[int, int]


class Missing(Refused):
    """A path names nothing in the workspace."""


class Workspace:
    """The folder that an agent left. Its paths are relative, with slashes.

    `files` can be read. `closed` has what is there but cannot be read, with the reason. `hidden` has what
    is there but is not the agent's work, which no judge is told of.
    """

    def __init__(self, root: Path, hidden: Iterable[Path] = ()) -> None:
        self.root = real_path(root)
        self.files: dict[str, File] = {}
        self.closed: dict[str, str] = {}
        self.hidden: list[str] = []
        with reading(root):
            os.scandir(root).close()
        links = self._walk({os.path.realpath(path) for path in hidden})
        self._follow(links)
        self.files = dict(sorted(self.files.items()))
        self.censor = Censor(self._read_settings())
        self._withhold_secret_files()
        self.files, self.closed = self._masked_paths(self.files), self._masked_paths(self.closed)
        self.text = lru_cache(maxsize=8)(self._text)

    def holds(self, path: Path) -> bool:
        """Return whether a path on this machine leads into the workspace."""
        return real_path(path).is_relative_to(self.root)

    def find(self, written: str) -> str:
        """Return the listed path of the file that a judge named, or raise Refused."""
        path = _relative(written)
        if path in self.files:
            return path
        for part in (path, *map(str, PurePosixPath(path).parents)):
            if reason := self.closed.get(part) or self.closed.get(f"{part}/"):
                if (target := self._target(str(self.root / path))) in self.files and not is_secret(part):
                    return target
                raise Refused(reason)
        if any(name.startswith(f"{path}/") for name in self.files):
            raise Refused("it is a folder")
        raise Missing("there is no such file")

    def under(self, written: str) -> list[str]:
        """Return all that is listed at or below a path, closed or not."""
        path = _relative(written)
        every = sorted([*self.files, *self.closed])
        found = [name for name in every if path in (".", name) or name.startswith(f"{path}/")]
        return found if found or path == "." else [self.find(path)]

    def kind(self, path: str) -> Kind:
        """Return the format of a listed file."""
        with self._open(self.files[path]) as file:
            return kind_of(path, file.read(PROBE_BYTES))

    def _text(self, path: str) -> str:
        """Return a listed file as text, with its secrets masked."""
        with self._open(self.files[path]) as file:
            kind = kind_of(path, file.read(PROBE_BYTES))
            file.seek(0)
            return self.censor(as_text(file, kind, self.files[path].size), path)

    def picture(self, path: str) -> tuple[bytes, str]:
        """Return a listed image's data and media type, as a model is given them."""
        with self._open(self.files[path]) as file:
            return as_picture(file, self.files[path].size)

    def sweep(self, paths: Iterable[str]) -> Iterator[tuple[str, str]]:
        """Yield the paths and texts of as many files as one bounded pass can read, the small ones first."""
        efforts = {path: self._effort(path) for path in paths if path in self.files}
        left = SWEEP_BYTES
        for path in sorted(efforts, key=lambda path: max(efforts[path], SMALL_BYTES)):
            if efforts[path] > left:
                continue
            left -= efforts[path]
            try:
                yield path, self.text(path)
            except Refused:
                left += 0 if self.has_text(path) else efforts[path]

    def has_text(self, path: str) -> bool:
        """Return whether a path names a file that can be read as text."""
        try:
            return path in self.files and self.kind(path) not in ("image", "binary")
        except Refused:
            return False

    def _effort(self, path: str) -> int:
        size = self.files[path].size
        is_parsed = path.lower().endswith((".pdf", ".xlsx", ".parquet"))
        return 4 * HEAD_BYTES if is_parsed else size if path.endswith(".ipynb") else min(size, HEAD_BYTES)

    @cached_property
    def fingerprint(self) -> str:
        """Return a hash of the files' names and content. Past a bound, large files' ends and times count."""
        hashed, left = hashlib.sha256(repr(sorted(self.closed.items())).encode()), HASHED_BYTES
        for path, listed in sorted(self.files.items(), key=lambda item: item[1].size):
            hashed.update(f"\0{path}\0{listed.size}\0".encode())
            left -= listed.size
            with suppress(Refused), self._open(listed) as file:
                if left < 0:
                    hashed.update(str(os.fstat(file.fileno()).st_mtime_ns).encode())
                for start in range(0, listed.size, HEAD_BYTES) if left >= 0 else (0, -PROBE_BYTES):
                    file.seek(start % listed.size)
                    hashed.update(file.read(min(listed.size, HEAD_BYTES) if left >= 0 else PROBE_BYTES))
        return hashed.hexdigest()

    @contextmanager
    def _open(self, listed: File) -> Iterator[BinaryIO]:
        try:
            with os.fdopen(os.open(listed.location, _READ_ONLY), "rb") as file:
                # Since the listing, a link or a pipe may have taken its place, or its folder's.
                now = os.fstat(file.fileno())
                if (now.st_dev, now.st_ino) != listed.inode or not stat.S_ISREG(now.st_mode):
                    raise Refused("it was replaced while it was being judged")
                yield file
        except OSError:
            raise Refused("it cannot be opened") from None

    def _walk(self, hidden: set[str]) -> dict[str, str]:
        """List all but the links, and return those without following them."""
        links, waiting, seen = {}, [("", str(self.root))], 0
        while waiting:
            folder, location = waiting.pop()
            before = seen
            try:
                with os.scandir(location) as entries:
                    for entry in entries:
                        if entry.path in hidden:
                            self.hidden.append(folder + entry.name)
                        if entry.name in _LITTER or entry.path in hidden:
                            continue
                        if (seen := seen + 1) > MOST_ENTRIES:
                            raise InputError(f"{self.root}: more files than the limit of {MOST_ENTRIES:,}")
                        path, facts = folder + _printable(entry.name), os.lstat(entry.path)
                        if stat.S_ISREG(facts.st_mode):
                            self.files[path] = File(entry.path, facts.st_size, (facts.st_dev, facts.st_ino))
                        elif stat.S_ISLNK(facts.st_mode):
                            links[path] = entry.path
                        elif not stat.S_ISDIR(facts.st_mode):
                            self.closed[path] = "it is a pipe, socket or device"
                        elif is_secret(entry.name):
                            self.closed[f"{path}/"] = SECRET
                        elif entry.name in _NOT_WORK or os.path.lexists(f"{entry.path}/pyvenv.cfg"):
                            self.closed[f"{path}/"] = "version history and installed packages are not read"
                        else:
                            waiting.append((f"{path}/", entry.path))
            except OSError:
                self.closed[folder] = "it cannot be listed in full"
            if folder and seen == before:
                self.closed.setdefault(folder, "it is an empty folder")
        return links

    def _follow(self, links: dict[str, str]) -> None:
        for path, location in sorted(links.items()):
            target = self._target(location)
            if target in self.files:
                self.files[path] = self.files[target]
            elif target and Path(location).is_dir():
                self.closed[path] = "it is a link to another folder of the workspace"
            else:
                self.closed[path] = "it is a link that leads outside the workspace, or to nothing readable"

    def _target(self, location: str) -> str:
        """Return the path that a location's links lead to, or an empty one if that is outside."""
        try:
            return _printable(Path(os.path.realpath(location, strict=True)).relative_to(self.root).as_posix())
        except (OSError, ValueError, RecursionError):
            return ""

    def _read_settings(self) -> dict[str, str]:
        """Return the text of the files that may define secrets, the withheld ones first."""
        names = {path: path.rpartition("/")[2] for path in self.files}
        paths = [path for path, name in names.items() if may_define_secrets(name)]
        paths.sort(key=lambda path: (not is_secret(names[path]), path.count("/")))
        texts = {}
        for path in paths[:SETTINGS_FILES]:
            with suppress(Refused), self._open(self.files[path]) as file:
                texts[path] = file.read(SETTINGS_BYTES).decode("utf-8-sig", "replace").replace("\r\n", "\n")
        return texts

    def _withhold_secret_files(self) -> None:
        """Close the files that hold secrets, under every name that they have."""
        inodes = {file.inode for path, file in self.files.items() if is_secret(path.rpartition("/")[2])}
        for path in [path for path, file in self.files.items() if file.inode in inodes]:
            self.closed[path] = SECRET
            del self.files[path]

    def _masked_paths(self, listing: dict[str, T]) -> dict[str, T]:
        """Return a listing with the secrets in its paths masked, since paths are shown too."""
        masked: dict[str, T] = {}
        for path, entry in zip(self.censor.paths(list(listing)), listing.values(), strict=True):
            masked[f"{path} ({len(masked)})" if path in masked else path] = entry
        return masked


def _printable(name: str) -> str:
    return name if name.isprintable() else "".join(c if c.isprintable() else ascii(c)[1:-1] for c in name)


def _relative(written: str) -> str:
    path = PurePosixPath(written)
    if path.is_absolute() or PureWindowsPath(written).is_absolute() or ".." in path.parts:
        raise Missing("a path must be relative to the workspace, and stay inside it")
    if len(written) > 4096:
        raise Missing("there is no such file")
    return str(path)
