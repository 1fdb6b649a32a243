"""The check that a judge's evidence is really in the workspace, and what that makes of its verdict."""

import re
from collections.abc import Collection, Sequence
from pathlib import PurePosixPath
from typing import NamedTuple

from autojudge.evidence import check_evidence, locate
from autojudge.plumbing.text import one_line
from autojudge.schemas.json_schema import Json
from autojudge.trace import Trace
from autojudge.workspace.documents import Refused, without_notes
from autojudge.workspace.requirements import Requirement
from autojudge.workspace.tree import Missing, Workspace

_MEANT_TO_BE_EMPTY = ("__init__.py", "py.typed", ".gitkeep", ".nojekyll")


class _Check(NamedTuple):
    """Evidence can be verified, be false, or be neither: there is nothing to hold it against."""

    words: str
    verified: bool = False
    false: bool = False
    line: int | None = None


def ruling(
    answer: Json, requirement: Requirement, workspace: Workspace, trace: Trace, opened: Collection[str]
) -> Json:
    """The verdict, reason and evidence. "met" needs one verified file, and none that is false."""
    cited = answer["evidence"]
    checks = [_check(item["file"], item["quote"], requirement, workspace, opened) for item in cited]
    evidence = [
        item | {"line": check.line, "verified": check.verified, "check": check.words}
        for item, check in zip(cited, checks, strict=True)
    ]
    for item in check_evidence(answer.get("steps", ()), trace):
        words = f"the quotation is {'in' if item.verified else 'not in'} the step"
        evidence.append(item.model_dump(include={"step", "quote", "verified"}) | {"check": words})

    verdict, reason = answer["verdict"], answer["reason"]
    if verdict == "met" and (missing := _missing(cited, checks)):
        verdict, reason = "unverified", f"Missing: {missing}. The judge had said met: {reason}"
    return {"verdict": verdict, "reason": reason, "evidence": evidence}


def _missing(cited: Sequence[Json], checks: Sequence[_Check]) -> str:
    def faults(only_false: bool) -> str:
        return "; ".join(
            f"{one_line(item['file'], 100)}: {check.words}"
            for item, check in zip(cited, checks, strict=True)
            if check.false or not only_false
        )

    if any(check.false for check in checks):
        return f"some of the evidence that was cited ({faults(only_false=True)})"
    if any(check.verified for check in checks):
        return ""
    return f"evidence from the workspace ({faults(only_false=False) or 'no file was cited'})"


def _check(
    written: str, quote: str, requirement: Requirement, workspace: Workspace, opened: Collection[str]
) -> _Check:
    try:
        path = workspace.find(written)
        kind, size = workspace.kind(path), workspace.files[path].size
        if kind == "image":
            return _Check(f"the image was {'opened' if path in opened else 'not opened'}", path in opened)
        if quote.strip():
            text = "" if kind == "binary" else without_notes(workspace.text(path))
            if not (words := without_notes(quote)).strip():
                return _Check("only a note on the file was quoted")
            if span := locate(words, text):
                return _Check("the quotation is in the file", True, line=text.count("\n", 0, span[0]) + 1)
            return _Check("the quotation is not in the file", false=True)
    except Refused as refusal:
        return _Check(str(refusal), false=isinstance(refusal, Missing) or bool(quote.strip()))

    if not size and PurePosixPath(path).name not in _MEANT_TO_BE_EMPTY:
        return _Check("the file is empty")
    if size and kind != "binary":
        return _Check("nothing was quoted")
    if not _names(f"{requirement.section}\n{requirement.text}", PurePosixPath(path)):
        return _Check("the file exists, but the requirement does not name it or its folder")
    return _Check("the file exists, and has no text to quote", True)


def _names(text: str, path: PurePosixPath) -> bool:
    """Without this, any stray binary file would let any "met" stand."""
    folders = [f"{folder}/" if len(folder.parts) == 1 else str(folder) for folder in path.parents[:-1]]
    names = "|".join(map(re.escape, [path.name, *folders]))
    return bool(re.search(rf"(?<![\w.-])({names})(?!/?[\w-])", text))
