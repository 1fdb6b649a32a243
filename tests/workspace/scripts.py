"""Workspaces, and scripts for the stand-in server that play their judges."""

import hashlib
import os
import re
from pathlib import Path

from autojudge.plumbing.text import count_tokens
from autojudge.workspace.tools import WorkspaceTools
from autojudge.workspace.tree import Workspace
from tests.stand_in import Use

MODEL = "import numpy as np\nfrom sklearn.svm import SVR\n\n\ndef fit(x, y):\n    return SVR().fit(x, y)\n"
QUOTED = ("src/model.py", "return SVR().fit(x, y)")


def write(folder, files):
    for name, content in files.items():
        (path := Path(folder, name)).parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return Path(folder)


def snapshot(folder):
    """Every name, with its content and when that last changed."""
    return {
        path: (path.is_file() and hashlib.sha256(path.read_bytes()).digest(), os.lstat(path).st_mtime_ns)
        for path in [Path(folder), *Path(folder).rglob("*")]
    }


def user_of(workspace):
    """Calls a judge's tools directly, and holds each to its room."""
    tools = {tool.name: tool for tool in WorkspaceTools(Workspace(Path(workspace))).all()}

    def use(tool, tokens=2000, **arguments):
        result = tools[tool].run(arguments, tokens)
        assert count_tokens(result if isinstance(result, str) else result.caption) <= tokens
        return result

    return use


def says(verdict, *evidence, **more):
    cited = [{"file": file, "quote": quote} for file, quote in evidence]
    return {"evidence": cited, "reason": "So it seems.", "verdict": verdict} | more


def read(path, **arguments):
    return Use("read", {"path": path} | arguments)


def requirement_of(request):
    return int(re.findall(r"^Requirement (\d+):", request.prompt, re.MULTILINE)[-1])


def playing(turns):
    """`turns` has each requirement's replies in order, or one list for all of them."""

    def script(request):
        replies = turns[requirement_of(request)] if isinstance(turns, dict) else turns
        return replies[min(len(request.tool_results), len(replies) - 1)]

    return script


def images_in(request):
    parts = [p for m in request.body["messages"] if isinstance(m["content"], list) for p in m["content"]]
    return [part["image_url"]["url"] for part in parts if part["type"] == "image_url"]
