"""What a workspace is held to: a DevAI task file, or a Markdown list."""

import re
import textwrap
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from autojudge.errors import InputError
from autojudge.plumbing.files import parse_json, read_text
from autojudge.plumbing.text import all_encodable, encodable

MOST_REQUIREMENTS = 500
MOST_CHARACTERS = 1_000_000

_INVISIBLE = re.compile(r"\x1b\[[\d;]*m|[\0\u200b\ufeff]")  # Ahead of a bullet, these would hide an item.
_FRONT_MATTER = re.compile(r"\A---\n\w+:.*?\n---(?=\n)", re.DOTALL)
_COMMENT = re.compile(r"^ *<!--.*?(-->|\Z)", re.DOTALL | re.MULTILINE)
_MARKER = re.compile(r"\A[ \t]*(?:(\d+)[.)]|[-*+•◦▪●–])?[ \t]*(?:\[[ xX]?\](?!\()[ \t]*)?")
_CHECK_BOX = re.compile(r"^([ \t]*[-*+] )\[[ xX]\] ", re.MULTILINE)
# What people take for a list item and CommonMark does not.
_LOOSE_MARKERS = {
    r"^([ \t]*)[•◦▪●–][ \t]*": r"\1- ",
    r"^(?=\[[ xX]?\] )": "- ",
    r"^(-|\d+[.)])(?=[^\W\d]|[`\[])": r"\1 ",
    r"^([ \t]*)\d+([.)][ \t])": r"\g<1>1\2",  # only a 1 may start a list right under a line of text
}


@dataclass(frozen=True)
class Requirement:
    id: int
    text: str
    prerequisites: Sequence[int] = ()
    section: str = ""  # the heading and the sentence that its list stands under


@dataclass(frozen=True)
class Assignment:
    """A workspace and its requirements. `hidden` names paths inside it that are not the agent's work."""

    workspace: Path
    requirements: Sequence[Requirement]
    hidden: Sequence[Path] = ()


def read_requirements(source: Path | Sequence[str]) -> tuple[str, list[Requirement]]:
    """The task, which may be empty, and its requirements."""
    if not isinstance(source, Path):
        if not isinstance(source, Sequence) or not all(isinstance(t, str) and t.strip() for t in source):
            raise InputError("requirements must be a file's path, or a list of texts")
        return "", _checked([Requirement(at, encodable(text)) for at, text in enumerate(source, start=1)])
    if len(text := read_text(source)) > MOST_CHARACTERS:
        raise InputError(f"{source}: longer than the limit of {MOST_CHARACTERS:,} characters")
    is_json = source.suffix.lower() == ".json" or text.lstrip().startswith("{")
    record = all_encodable(parse_json(text, str(source))) if is_json else None
    try:
        task, requirements = _from_devai(record) if is_json else _from_markdown(text)
        return task, _checked(requirements)
    except InputError as error:
        raise InputError(f"{source}: {error}") from None


def _checked(requirements: list[Requirement]) -> list[Requirement]:
    if not requirements:
        raise InputError('there are no requirements; write each as an item of a list, starting with "- "')
    if len(requirements) > MOST_REQUIREMENTS:
        raise InputError(f"more requirements than the limit of {MOST_REQUIREMENTS}")
    ids = [requirement.id for requirement in requirements]
    for requirement in requirements:
        if ids.count(requirement.id) > 1:
            raise InputError(f"more than one requirement has the id {requirement.id}")
        if unknown := set(requirement.prerequisites) - set(ids):
            raise InputError(f"requirement {requirement.id} needs {min(unknown)}, which is not among them")
    return requirements


def _from_devai(record: Any) -> tuple[str, list[Requirement]]:
    """Nothing else is taken: such a file can also hold verdicts and hints."""
    match record:
        case {"requirements": [_, *_] as items}:
            return str(record.get("query") or ""), [_devai_item(*pair) for pair in enumerate(items)]
    raise InputError('not a DevAI task: it needs a list of "requirements"')


def _devai_item(position: int, item: Any) -> Requirement:
    if isinstance(item, dict) and isinstance(text := item.get("criteria"), str) and text.strip():
        own, needs = item.get("requirement_id", position), item.get("prerequisites") or []
        if isinstance(needs, list) and all(type(number) is int for number in (own, *needs)):
            return Requirement(own, text, tuple(needs))
    raise InputError(
        f'entry {position} of "requirements" needs text in "criteria", '
        'and whole numbers in "requirement_id" and "prerequisites"'
    )


def _from_markdown(text: str) -> tuple[str, list[Requirement]]:
    """Each outermost item is a requirement, with all that is nested in it. The rest is the task."""
    from markdown_it import MarkdownIt

    text = "\n".join(map(str.rstrip, _INVISIBLE.sub("", text).replace("\u00a0", " ").split("\n")))
    text = _FRONT_MATTER.sub("", text)
    text = _COMMENT.sub(lambda comment: "" if comment[1] else comment[0], text)
    lines = text.split("\n")
    # This copy only shows where blocks begin and end. Their words are taken from `lines`.
    regular = text.expandtabs(4)
    for loose, strict in _LOOSE_MARKERS.items():
        regular = re.sub(loose, strict, regular, flags=re.MULTILINE)
    margin = min(map(len, re.findall(r"^( *)(?:[-*+]|1[.)]) ", regular, re.MULTILINE)), default=0)
    regular = re.sub(rf"^ {{0,{margin}}}", "", regular, flags=re.MULTILINE)

    prose: list[str] = []
    found: list[Requirement] = []
    heading = lead = previous = ""
    for token in MarkdownIt().disable(["code", "html_block"]).parse(regular):
        is_item = token.type == "list_item_open" and token.level == 1
        if not token.map or not (is_item or token.level == 0) or token.type.endswith("_list_open"):
            continue
        block = "\n".join(lines[slice(*token.map)]).rstrip()
        if token.type == "fence" and not ("\n" in block and block.endswith(token.markup)):
            raise InputError(f"the code fence at {block.splitlines()[0]!r} is never closed")
        if is_item:
            found += _list_item(block, f"{heading}\n{lead}".strip())
        elif token.type == "fence" and previous == "list_item_open" and found:
            found[-1] = replace(found[-1], text=f"{found[-1].text}\n{block}")
        else:
            prose.append(block)
            heading = block if token.type == "heading_open" else heading
            lead = block if block.rstrip("*_").endswith(":") and token.type == "paragraph_open" else ""
        previous = token.type

    written = {requirement.id for requirement in found}
    if len(written - {-1}) < len(found):
        found = [replace(requirement, id=position) for position, requirement in enumerate(found, start=1)]
    return "\n\n".join(prose), found


def _list_item(block: str, section: str) -> list[Requirement]:
    """Its id is the number that it was given, or -1. A ticked box is only a claim, so it is dropped."""
    marker = _MARKER.match(block)
    assert marker is not None
    first, _, rest = block[marker.end() :].partition("\n")
    text = "\n".join([first.strip(), textwrap.dedent(_CHECK_BOX.sub(r"\1", rest))]).strip()
    return [Requirement(int(marker[1] or -1), text, section=section)] if text else []
