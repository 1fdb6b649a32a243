"""Find the requirements in a Markdown document: list items, table rows and "must" sentences."""

import re
import textwrap
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from markdown_it import MarkdownIt

from autojudge.errors import InputError
from autojudge.plumbing.text import one_line

_INVISIBLE = re.compile(r"\x1b\[[\d;]*m|[\0\u200b\ufeff]")  # Ahead of a bullet, these would hide an item.
_FRONT_MATTER = re.compile(r"\A---\n\w+:.*?\n---(?=\n)", re.DOTALL)
_COMMENT = re.compile(r"^ *<!--.*?(-->|\Z)", re.DOTALL | re.MULTILINE)
_MARKER = re.compile(r"\A[ \t]*(?:(\d{1,9})[.)]|[-*+•◦▪●–])?[ \t]*(?:\[[ xX]?\](?!\()[ \t]*)?")
_CHECK_BOX = re.compile(r"^([ \t]*[-*+] )\[[ xX]\] ", re.MULTILINE)
# People take these for list items, and CommonMark does not.
_LOOSE_MARKERS = {
    r"^([ \t]*)[•◦▪●–][ \t]*": r"\1- ",
    r"^(?=\[[ xX]?\] )": "- ",
    r"^(-|\d+[.)])(?=[^\W\d]|[`\[])": r"\1 ",
    r"^([ \t]*)\d+([.)][ \t])": r"\g<1>1\2",  # Only a 1 may start a list right under a line of text.
}
_MUST = re.compile(
    r"\b(?:must|mustn't|shall|should|shouldn't|(?:has|have|needs?) to|(?:is|are) (?:required|mandatory)"
    r"|muss|müssen|doit|doivent|deben?|долж(?:ен|на|но|ны))\b|必须|^\W*(?:R|FR|NFR|REQ|AC)-?\d+\b",
    re.IGNORECASE,
)
_SENTENCE_END = re.compile(r"(?<=[.!?])(?<!\be\.g\.)(?<!\bi\.e\.)(?<!\bvs\.) (?=[^a-z])|(?<=。)")
_EXCLUDED = (
    r"(?:out[ -]of[ -]scope|outside (?:the |of )?scope|not in scope|non[ -]?(?:goals?|requirements)"
    r"|not (?:required|needed|included)|won[’']?t (?:have|do)|exclusions|excluded|future work)"
)
_QUALIFIER = r"(?: items| features| (?:for|in|of) [\w. ]{1,30}| ?\(.*\))?"
_EXCLUDING_TITLE = re.compile(rf"{_EXCLUDED}(?:(?: and | ?[/&] ?){_EXCLUDED})?{_QUALIFIER}", re.IGNORECASE)
_EXCLUDING_LEAD = re.compile(
    rf"(?:the following|these|this|what)\b[\w ]{{0,30}} (?:is|are) (?:\w+ly )?{_EXCLUDED}{_QUALIFIER}",
    re.IGNORECASE,
)
_BACKGROUND_TITLE = re.compile(r"background|glossary|references|examples?(?: \w+)?|revision history", re.I)
_REQUIREMENTS_TITLE = re.compile(r"(?:[\w-]+ )?(?:requirements|criteria|deliverables|constraints)", re.I)
_CLAIM_COLUMNS = ("status", "done", "met", "result")  # Like a ticked box, these only claim.


class Stated(NamedTuple):
    """A requirement as the document states it, with the number that it was given, if any."""

    text: str
    section: str
    number: int | None = None
    is_sentence: bool = False


@dataclass
class Document:
    """`prose` is all that is not an item or a row to be judged. It is shown to the judges as the task."""

    prose: list[str] = field(default_factory=list)
    stated: list[Stated] = field(default_factory=list)
    out_of_scope: list[str] = field(default_factory=list)
    background: list[str] = field(default_factory=list)  # the prose that states no requirement


@dataclass(frozen=True)
class _Block:
    kind: str  # heading, paragraph, list_item, table, fence or hr
    text: str
    level: int = 0
    rows: tuple[list[str], ...] = ()


def read_markdown(text: str) -> Document:
    """Sort a document's blocks into requirements, what is out of scope, and background."""
    blocks = list(_blocks(text))
    document = Document()
    headings: list[_Block] = []
    lead = ""
    for position, block in enumerate(blocks):
        following = blocks[position + 1] if position + 1 < len(blocks) else _Block("", "")
        if block.kind == "heading":
            headings = [*(heading for heading in headings if heading.level < block.level), block]
        titles = [_title(heading.text) for heading in headings]
        section = "\n".join([*(heading.text for heading in headings[-1:]), lead]).strip()
        excluded = any(map(_excludes, titles))

        if block.kind == "list_item":
            _add_item(document, block, section, excluded or _excludes(lead))
            continue
        if block.kind == "table" and not _is_background(block, titles):
            _add_table(document, block, section, excluded or _excludes(lead))
        elif (
            block.kind == "fence"
            and position
            and blocks[position - 1].kind == "list_item"
            and document.stated
        ):
            if not (excluded or _excludes(lead)):
                last = document.stated[-1]
                document.stated[-1] = last._replace(text=f"{last.text}\n{block.text}")
        else:
            document.prose.append(block.text)
            if block.kind == "paragraph" and (excluded or _excludes(block.text.partition(":")[0])):
                document.out_of_scope += [] if _excludes(block.text) else [block.text]
            elif block.kind in ("paragraph", "heading") and not excluded:
                every = block.kind == "paragraph" and _is_stated_in_prose(blocks, position, headings)
                _add_sentences(document, block, following, section.removesuffix(lead).strip(), every)
            elif block.kind == "table":
                document.background.append(block.text)
        is_lead = block.kind == "paragraph" and (
            block.text.rstrip("*_").endswith(":") or _excludes(block.text)
        )
        lead = block.text if is_lead else ""
    return document


def _title(text: str) -> str:
    """Return the last line of a heading or an introduction, without its marks and its number."""
    line = text.strip("\n=-").rpartition("\n")[2].rpartition(". ")[2]
    return re.sub(r"^[\W\d_]+", "", line[:200]).rstrip("*_:.# ")


def _excludes(text: str) -> bool:
    return bool(_EXCLUDING_TITLE.fullmatch(title := _title(text)) or _EXCLUDING_LEAD.fullmatch(title))


def _is_background(table: _Block, titles: list[str]) -> bool:
    return bool(titles and _BACKGROUND_TITLE.fullmatch(titles[-1]) and not _MUST.search(table.text))


def _is_stated_in_prose(blocks: list[_Block], position: int, headings: list[_Block]) -> bool:
    """Return whether a paragraph is under a heading such as "Requirements" that has no list or table."""
    if not headings or not _REQUIREMENTS_TITLE.fullmatch(_title(headings[-1].text)):
        return False
    for step in (-1, 1):
        for block in blocks[position::step]:
            if block.kind in ("list_item", "table"):
                return False
            if block.kind == "heading" and block.level <= headings[-1].level:
                break
    return True


def _add_item(document: Document, block: _Block, section: str, excluded: bool) -> None:
    """Add a list item with all that is nested in it. A ticked box is only a claim, so it is dropped."""
    marker = _MARKER.match(block.text)
    assert marker is not None
    first, _, rest = block.text[marker.end() :].partition("\n")
    text = "\n".join([first.strip(), textwrap.dedent(_CHECK_BOX.sub(r"\1", rest))]).strip()
    if excluded or _excludes(first.partition(":")[0]):
        document.prose.append(block.text)
        document.out_of_scope += [text] if text else []
    elif text:
        document.stated.append(Stated(text, section, int(marker[1]) if marker[1] else None))


def _add_table(document: Document, table: _Block, section: str, excluded: bool) -> None:
    """Add each row, with each of its cells named after its column."""
    header, *rows = table.rows
    for row in rows:
        number = int(row[0]) if re.fullmatch(r"#|id|no\.?|", header[0], re.I) and row[0].isdecimal() else None
        cells = [(name, cell) for name, cell in zip(header, row, strict=True) if cell][number is not None :]
        document.out_of_scope += [cell for name, cell in cells if _excludes(name)]
        cells = [(name, cell) for name, cell in cells if not _excludes(name)]
        kept = [(n, cell) for n, cell in cells if n.lower() not in _CLAIM_COLUMNS or len(cell.split()) > 2]
        kept = kept or cells
        text = "; ".join(f"{name}: {cell}" if name and len(kept) > 1 else cell for name, cell in kept)
        if excluded or any(_excludes(cell) for _, cell in cells[1:]):
            document.out_of_scope.append(text)
        elif text:
            document.stated.append(Stated(text, section, number))


def _add_sentences(document: Document, block: _Block, following: _Block, section: str, every: bool) -> None:
    """Add the sentences that state a requirement, or `every` one. The others are background."""
    introduces = following.kind in ("list_item", "table")
    if block.kind == "heading":
        title = _title(block.text)
        if (
            (must := _MUST.search(title))
            and title[must.end() :]
            and len(title.split()) > 3
            and not introduces
        ):
            document.stated.append(Stated(title, "", is_sentence=True))
        return
    sentences = list(filter(None, _SENTENCE_END.split(" ".join(block.text.split()))))
    if block.text.rstrip("*_").endswith(":"):
        if introduces:  # It reaches the judge of each item that follows.
            sentences.pop()
        elif following.kind in ("fence", "paragraph") and (every or _MUST.search(sentences[-1])):
            sentences[-1] += f"\n{following.text}"
    for sentence in sentences:
        if every or _MUST.search(sentence):
            document.stated.append(Stated(sentence, section, is_sentence=True))
        else:
            document.background.append(sentence)


def _blocks(text: str) -> Iterator[_Block]:
    """Yield the outermost blocks, in the document's own words."""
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

    tokens = MarkdownIt().enable("table").disable(["code", "html_block", "inline"]).parse(regular)
    for position, token in enumerate(tokens):
        kind = token.type.removesuffix("_open")
        if not token.map or token.level != (kind == "list_item") or kind.endswith("_list"):
            continue
        block = _Block(kind, "\n".join(lines[slice(*token.map)]).rstrip())
        if kind == "fence" and not ("\n" in block.text and block.text.endswith(token.markup)):
            raise InputError(f"the code fence at {block.text.splitlines()[0]!r} is never closed")
        if kind == "paragraph" and re.search(
            r"(?im)^ *(?:<(?:li|[uo]l|table|tr)\b|\|.*\|\n *\|)", block.text
        ):
            raise InputError(
                f"the list or table at {one_line(block.text, 40)!r} cannot be read; write it in Markdown, "
                "with a line such as |---|---| under a table's header"
            )
        if kind == "blockquote":
            yield from _blocks(re.sub(r"(?m)^(?:[ \t]*>)+ ?", "", block.text))
        elif kind == "table":
            rows: list[list[str]] = []
            while tokens[position := position + 1].type != "table_close":
                if tokens[position].type == "tr_open":
                    rows.append([])
                elif tokens[position].type == "inline":
                    rows[-1].append(tokens[position].content)
            yield replace(block, rows=tuple(rows))
        else:
            yield replace(block, level=int(token.tag[1]) if kind == "heading" else 0)
