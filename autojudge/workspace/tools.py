"""Give a judge its read-only tools for a workspace."""

import re
from collections.abc import Callable
from fnmatch import fnmatchcase
from functools import lru_cache
from itertools import islice

from autojudge.context.tools import OFFSET, WRAPPING_TOKENS, page
from autojudge.gateway import Image, Tool
from autojudge.gateway.question import IMAGE_TOKENS
from autojudge.plumbing.text import fence, head
from autojudge.schemas.json_schema import Json, text
from autojudge.workspace.documents import HEAD_BYTES, TAIL_BYTES, Refused
from autojudge.workspace.overview import interleave_folders, map_of
from autojudge.workspace.tree import Workspace

MOST_HITS = 300
HITS_A_FILE = 5
SNIPPET_CHARACTERS = 100
PATH_TOKENS = 40

_LINE = {"type": "integer", "minimum": 1}


class WorkspaceTools:
    """One judge's tools, which remember the images that it opened."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._hits = lru_cache(maxsize=4)(self._search)
        self.opened: set[str] = set()  # the images that this judge was sent

    def all(self) -> list[Tool]:
        """Return the tools `map`, `locate` and `read`."""
        within = text("A folder or file. Leave out for the whole workspace.")
        return [
            _tool("map", "Files, with their definitions and imports.", self._map, {"path": within}),
            _tool(
                "locate",
                "Files by name, or the lines that contain a text. Any case.",
                self._locate,
                {
                    "name": text("Part of a path, or a pattern such as *.png."),
                    "text": text("Plain text, not a pattern."),
                    "path": within,
                    "offset": OFFSET,
                },
            ),
            _tool(
                "read",
                "The text of a file, notebook, table or PDF; or an image, to look at.",
                self._read,
                {"path": text("As in the map."), "first_line": _LINE, "last_line": _LINE, "offset": OFFSET},
                "path",
            ),
        ]

    def _map(self, arguments: Json, tokens: int) -> str:
        paths = self._workspace.under(arguments.get("path", ""))
        return page("map", map_of(self._workspace, paths, tokens - WRAPPING_TOKENS - 5), 0, tokens)

    def _locate(self, arguments: Json, tokens: int) -> str:
        asked = (arguments.get(key, "") for key in ("path", "name", "text"))
        return page(*self._hits(*asked), int(arguments.get("offset", 0)), tokens)

    def _search(self, within: str, name: str, wanted: str) -> tuple[str, str]:
        workspace, name = self._workspace, name.lower()
        paths = [
            path
            for path in workspace.under(within)
            if name in path.lower() or fnmatchcase(f"/{path.lower()}", f"*/{name}")
        ]
        if not wanted:
            return f"{len(paths):,} paths", "\n".join(paths)

        pattern = re.compile(re.escape(wanted), re.IGNORECASE)
        hits: list[str] = []
        searched = partly = 0
        for path, content in workspace.sweep(interleave_folders(paths)):
            searched += 1
            partly += workspace.files[path].size > HEAD_BYTES + TAIL_BYTES
            most = MOST_HITS if len(paths) == 1 else HITS_A_FILE
            found = list(islice(pattern.finditer(content), most + 1))
            hits += [f"{path}:{_hit(content, match.start())}" for match in found[:most]]
            hits += [f"{path}: has more"] * (len(found) > most)
            if len(hits) >= MOST_HITS:
                break
        heading = f"searched {searched:,} of {len(paths):,} files"
        heading += f", {partly:,} of them only in part" * bool(partly)
        heading += "; the others have no text or were past the limits" * (searched < len(paths))
        return heading, "\n".join(hits) or "Not found."

    def _read(self, arguments: Json, tokens: int) -> str | Image:
        path = self._workspace.find(arguments["path"])
        kind, name = self._workspace.kind(path), head(path, PATH_TOKENS)
        if kind == "image":
            if tokens < IMAGE_TOKENS:
                raise Refused("there is no room for an image; ask for it alone")
            data, media_type = self._workspace.picture(path)
            self.opened.add(path)
            return Image(data, media_type, fence("CONTENT", [(name, "The image follows.")]))
        if kind == "binary":
            return page(name, f"A binary file of {self._workspace.files[path].size:,} bytes.", 0, tokens)

        content = self._workspace.text(path)
        lines = content.removesuffix("\n").split("\n") if content else []
        first = int(arguments.get("first_line", 1))
        last = min(int(arguments.get("last_line", len(lines))), len(lines))
        if first > last:
            raise Refused(f"that range is empty; the file has {len(lines):,} lines")
        heading = f"{name} | lines {first} to {last} of {len(lines)}"
        return page(heading, "\n".join(lines[first - 1 : last]), int(arguments.get("offset", 0)), tokens)


def _hit(content: str, position: int) -> str:
    line, line_start = content.count("\n", 0, position) + 1, content.rfind("\n", 0, position) + 1
    start = max(line_start, position - SNIPPET_CHARACTERS)
    snippet = content[start : position + 2 * SNIPPET_CHARACTERS].partition("\n")[0]
    return f"{line}{f' (offset {start - line_start})' * (start > line_start)}: {snippet}"


def _tool(
    name: str, description: str, run: Callable[[Json, int], str | Image], parameters: Json, *required: str
) -> Tool:
    def answer(arguments: Json, tokens: int) -> str | Image:
        try:
            return run(arguments, tokens)
        except Refused as refusal:
            return f"Refused: {refusal}."

    schema = {"type": "object", "properties": parameters, "required": list(required)}
    return Tool(name, description, schema, answer)
