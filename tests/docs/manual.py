"""Reading the examples out of the manual's pages."""

import re
import shlex
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).parents[2]
PAGES = [
    ROOT / "README.md",
    ROOT / "CHANGELOG.md",
    ROOT / "results" / "README.md",
    *sorted((ROOT / "docs").glob("*.md")),
]

# A block is a file when the line before it starts with the file's name and ends in a colon.
_BLOCK = re.compile(r"(?m)(?:^`([\w/-]+\.\w+)` .*:\n\n)?^```(\w*)\n((?:.*\n)*?)```")


@dataclass
class Block:
    file: str
    language: str
    text: str

    @property
    def commands(self):
        """The arguments of each `autojudge` command in a shell block."""
        lines = self.text.replace("\\\n", "").splitlines() if self.language in ("sh", "console") else []
        words = (shlex.split(line, comments=True) for line in lines)
        return [line[line.index("autojudge") + 1 :] for line in words if _is_ours(line)]


def _is_ours(words):
    """After any variables, the program is ours."""
    return next((word for word in words if "=" not in word), None) == "autojudge"


def blocks(page):
    return [Block(*found) for found in _BLOCK.findall(page.read_text("utf-8"))]


def write_files(page, folder):
    for block in blocks(page):
        if block.file:
            (folder / block.file).parent.mkdir(parents=True, exist_ok=True)
            (folder / block.file).write_text(block.text, encoding="utf-8")
