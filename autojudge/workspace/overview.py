"""Draw the map of a workspace: its files, and what each source file defines and imports."""

import re
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress

from autojudge.plumbing.text import BYTES_PER_TOKEN, count_tokens, head
from autojudge.workspace.documents import Refused
from autojudge.workspace.tree import Workspace

OUTLINED_FILES = 200
OUTLINED_BYTES = 2**20
LEFT_OUT_TOKENS = 70

_SOURCE = re.compile(
    r".*\.(py|ipynb|[cm]?[jt]sx?|go|rs|java|kt|scala|swift|cs|rb|php|c|cc|cpp|h|hpp|jl|r|sh)"
)
# By pattern and not by parser: it is the same for all languages, and code that does not compile has a map.
_DEFINITION = re.compile(
    r"[ \t]*(?:(?:export|default|pub|public|private|protected|static|abstract|final|async) ){0,4}"
    r"(def|class|function|func|fn|fun|interface|struct|enum|trait) (?:\([^()]*\) )?(\w+)"
)
_IMPORT = re.compile(
    r"""[ \t]*(?:from ([\w.]+) import |(?:import|\}).* from ["']([^"']+)"""
    r"""|import (?:static )?["']?([\w./@, -]+)|use ([\w:]+)"""
    r"""|#include ?[<"]([^>"]+)|(?:.*\brequire|library)\(["']?([\w./@-]+))"""
)


def map_of(workspace: Workspace, paths: Sequence[str], tokens: int) -> str:
    """Return a map of the paths. Names get room before outlines, and what finds none is counted."""
    lines: dict[str, str] = {}
    room = tokens - LEFT_OUT_TOKENS
    kept_for_outlines = room // 4
    for path in interleave_folders(paths):
        about = workspace.closed.get(path) or f"{workspace.files[path].size:,} bytes"
        line = f"{path} ({about})"
        if count_tokens(line) + 1 > room - kept_for_outlines:
            break
        lines[path] = line
        room -= count_tokens(line) + 1

    sources = [path for path in lines if path in workspace.files and _SOURCE.fullmatch(path.lower())]
    sources = sources[: min(OUTLINED_FILES, room // 25)]
    for done, path in enumerate(sources):
        outline = _outline(workspace, path, room // (len(sources) - done))
        lines[path] += outline
        room -= count_tokens(outline)

    listed = [lines[path] for path in sorted(lines)]
    if left_out := [path for path in paths if path not in lines]:
        folders = Counter("/".join(path.split("/")[:-1][:2]) or "." for path in left_out)
        where = ", ".join(f"{count:,} in {folder}/" for folder, count in folders.most_common(5))
        listed.append(head(f"Not listed: {len(left_out):,} more, such as {where}", LEFT_OUT_TOKENS))
    return "\n".join(listed) or "There are no files."


def interleave_folders(paths: Sequence[str]) -> list[str]:
    """Put each folder's first entries before any folder's later ones, so that data cannot crowd out code."""
    ranks: dict[str, int] = {"": 1}
    entries: Counter[str] = Counter()
    for path in paths:
        parent = ""
        for part in path.split("/"):
            here = f"{parent}/{part}"
            if here not in ranks:
                entries[parent] += 1
                ranks[here] = ranks[parent] * entries[parent]
            parent = here
    return sorted(paths, key=lambda path: ranks[f"/{path}"])


def _outline(workspace: Workspace, path: str, tokens: int) -> str:
    defined, imported, text = [], [], ""
    with suppress(Refused):
        text = workspace.text(path) if workspace.files[path].size <= OUTLINED_BYTES else ""
    for number, line in enumerate(text.split("\n", 20_000), start=1):
        if found := _DEFINITION.match(line[:300]):
            defined.append(f"{found[1]} {found[2]}:{number}")
        elif found := _IMPORT.match(line[:300]):
            imported.append(re.sub(r" as \w+", "", found[found.lastindex or 0]).strip())
    parts = {"imports": list(dict.fromkeys(imported)), "defines": defined}
    outline = ""
    for label, names in parts.items():
        share = tokens - count_tokens(outline) if label == "defines" or not defined else tokens // 2
        whole = f"\n  {label} {', '.join(names)}" if names else ""
        outline += whole if len(whole.encode()) <= share * BYTES_PER_TOKEN else head(whole, share - 1) + "…"
    return outline
