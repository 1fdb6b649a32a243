"""Check that a judge's quotations are really in the trace, and find where.

A quotation may differ from its source in how it is written, but never in a word or a number.
"""

import re
import unicodedata
from array import array
from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import lru_cache

import regex

from autojudge.records import Evidence
from autojudge.schemas.json_schema import Json
from autojudge.trace import Trace

TASK = "task"  # stands in `Evidence.step` for a quotation from the task
SHORTEST_QUOTE = 5  # characters, of which a Chinese, Japanese or Korean one counts as two

Span = tuple[int, int]

_MOST_NEAR_MISSES = 1000  # This keeps the search linear in a text that repeats itself.
_MOST_PIECES = 10
_QUOTE_MARKS = "\"'‘’‚‛“”„‟«»‹›「」『』′ʼ"  # noqa: RUF001
_DASHES = "‐‑‒–—―−"  # noqa: RUF001
_PLAIN = str.maketrans(dict.fromkeys(_QUOTE_MARKS, "'") | dict.fromkeys(_DASHES, "-"))
_WRAPPING = rf"(?:\[?(?:\.\.\.|…)\]?|[\s{_QUOTE_MARKS}])++"
_ELLIPSIS = regex.compile(r"[\[(]?(?:\.{3,}|…+|\. \. \.)[\])]?")
_INVISIBLE = regex.compile(r"[\p{Cf}\ufe0f]")
_NEGATION = regex.compile(r"\b(?:not|no|never|cannot|without)\b|n['’]t\b|[不没未]", regex.IGNORECASE)

# The characters of scripts that put spaces between words.
_W = r"[\w--[\p{Han}\p{Hiragana}\p{Katakana}\p{Hangul}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}ー]]"
_NUMERAL = "[〇零一二三四五六七八九十百千万亿两]"
_INSIDE_A_WORD = regex.compile(
    rf"(?<={_W})(?={_W}|\\+u[0-9a-fA-F]{{4}}|['’]t\b)|(?=\p{{M}})(?!\p{{VS}})|(?<={_NUMERAL})(?={_NUMERAL})"
    rf"|(?<=\p{{L}}n['’])(?=t\b)|(?<=\b[Nn]on-)(?={_W})"
    r"|(?<=\d)(?=\.\d|\p{No})|(?<=\d\.)(?=\d)"
    rf"|(?<=(?<!{_W}|[-.)\]])[-−–.])(?=\d)"
    # A comma belongs to a number in 41,000 and in 41,5, but not in a table's row such as 4,1,5.
    r"|(?<=\d)(?=,\d{3}(?!\d))|(?<=\d,)(?=\d{3}(?!\d))"
    r"|(?<=(?<![\w,.])\d{1,9})(?=,\d{1,9}(?!\d|[,.]\w))|(?<=(?<![\w,.])\d{1,9},)(?=\d{1,9}(?!\d|[,.]\w))",
    regex.VERSION1,
)


def check_evidence(cited: Iterable[Json], trace: Trace) -> list[Evidence]:
    """Look for each quotation in the step that it cites, and then in the task."""
    checked = []
    for item in cited:
        place, step = item["step"], trace.step(item["step"])
        span = locate(item["quote"], step.text) if step else None
        # Where a step has the id "task", offsets in the task would be taken for offsets in that step.
        if not span and not trace.step(TASK) and (span := locate(item["quote"], trace.task)):
            place = TASK
        start, end = span or (None, None)
        said: Json = {key: item.get(key) for key in ("quote", "reason", "category")}
        checked.append(Evidence(step=place, **said, verified=bool(span), start=start, end=end))
    return checked


def locate(quote: str, text: str, shortest: int = SHORTEST_QUOTE) -> Span | None:
    """Return where a quotation stands in the text, or None if it is not there or too short to mean much.

    A quotation of the whole text is never too short. One with an ellipsis spans all that it leaves out.
    """
    if quote not in text and _has_foreign_word(quote, text):
        return None
    for pieces in _readings(quote):
        for level in range(len(_SIMPLIFICATIONS) + 1):
            source = _simplified(text, level)
            wanted = [_simplified(piece, level).text.strip() for piece in pieces]
            if not any(is_meaningful(piece, shortest) for piece in wanted) and not (
                any(map(str.isalnum, wanted[0])) and wanted == [source.text.strip()]
            ):
                continue
            if all(wanted) and (span := _find_in_order(wanted, source.text)):
                return source.original_span(span)
    return None


def is_meaningful(quote: str, shortest: int = SHORTEST_QUOTE) -> bool:
    """Tell whether a quotation is long enough that finding it shows something."""
    words = " ".join(quote.strip(f"*`.…,;:!? \n{_QUOTE_MARKS}").split())
    width = sum(1 + (unicodedata.east_asian_width(character) == "W") for character in words[:shortest])
    return width >= shortest and any(map(str.isalnum, words))


def _has_foreign_word(quote: str, text: str) -> bool:
    """Tell, quickly, whether the quotation has a word that no simplification could find in the text."""
    if "](" in quote:  # A link's address need not be in the text.
        return False
    letters = _letters(text)
    # A word's first letter may belong to an escape, such as \\n.
    return any(word[1:] not in letters for word in re.findall("[A-Za-z]{4,}", _letters(quote)))


@lru_cache(maxsize=256)
def _letters(text: str) -> str:
    """Return the text with each letter in its plain form."""
    text = _simplified(text, 1).text if "\\u" in text else text
    return text if text.isascii() else _INVISIBLE.sub("", unicodedata.normalize("NFKC", text))


def _readings(quote: str) -> Iterator[list[str]]:
    """Yield the pieces to look for: the quotation as it is, then unwrapped, then split at its ellipses."""
    bare = regex.sub(rf"(?r){_WRAPPING}\Z", "", regex.sub(rf"\A{_WRAPPING}", "", quote))
    unpunctuated = bare.rstrip(".,;。")
    yield from ([whole] for whole in dict.fromkeys([quote.strip(), bare, unpunctuated]) if whole)
    for whole in dict.fromkeys([bare, unpunctuated]):
        pieces = [piece.strip() for piece in _ELLIPSIS.split(whole)]
        if 1 < len(pieces) <= _MOST_PIECES and all(len(piece) > 1 for piece in pieces):
            yield pieces


def _find_in_order(pieces: Sequence[str], text: str) -> Span | None:
    end = 0
    for piece in pieces:
        if (start := _find(piece, text, end, len(text))) < 0:
            return None
        end = start + len(piece)
    # Going back from the last piece gives the tightest span.
    for piece in reversed(pieces[:-1]):
        if (earlier := _find(piece, text, 0, start, backwards=True)) < 0:
            return None
        left_out = text[earlier + len(piece) : start]
        if len(left_out) <= 20 and _NEGATION.search(left_out):  # "did ... delete" is not "did not delete"
            return None
        start = earlier
    return start, end


def _find(piece: str, text: str, start: int, end: int, *, backwards: bool = False) -> int:
    """Return where the piece stands without cutting a word or a number at either end, or -1."""
    for _ in range(_MOST_NEAR_MISSES):
        at = (text.rfind if backwards else text.find)(piece, start, end)
        if at < 0 or not (_INSIDE_A_WORD.match(text, at) or _INSIDE_A_WORD.match(text, at + len(piece))):
            return at
        start, end = (start, at + len(piece) - 1) if backwards else (at + 1, end)
    return -1


def _unescape(match: regex.Match[str]) -> str:
    if codes := match.captures("code"):
        return bytes.fromhex("".join(codes)).decode("utf-16-be", "replace")
    return "\n" if match["space"] else match["mark"] or "\\"


def _plain_character(match: regex.Match[str]) -> str:
    # Compatibility forms of numbers are kept, or 2² would read as 22.
    form = unicodedata.normalize("NFC" if unicodedata.category(match[0][0]) == "No" else "NFKC", match[0])
    return "".join(c for c in form if unicodedata.category(c) != "Cf" and c != "\ufe0f").translate(_PLAIN)


_ESCAPES = (
    r"\\++(?:u(?P<code>[dD][89abAB][0-9a-fA-F]{2})\\++u(?P<code>[0-9a-fA-F]{4})|u(?P<code>[0-9a-fA-F]{4})"
    r"""|(?P<space>[nrt])|(?P<mark>["'/*_`]))?"""
)
_CHARACTERS = rf"(?=[{_QUOTE_MARKS}{_DASHES}\p{{Cf}}]|.?[\p{{M}}\p{{NFKC_QC=N}}\p{{NFKC_QC=M}}])\X"
# A mark counts only at a word's edge, since 2*3 is not 23.
_MARKDOWN = (
    r"(?m)^[ \t]*+(?:\#{1,6}|>|[-*+•](?![ \t]+\d))[ \t]+"
    rf"|(?<!{_W}|`)`++|(?<!`)`++(?!{_W})"
    rf"|(?<!{_W}|[)\]*])\*{{1,3}}+(?=[^\s*])|(?<=[^\s*])\*{{1,3}}+(?!{_W}|[-+(\[*]|\.\d)"
    r"|(?<!\w)_{1,2}+(?=[^\W_][^_\n]{0,200}_{1,2}(?!\w))|(?<=(?<!\w)_{1,2}[^\W_][^_\n]{0,200})_{1,2}+(?!\w)"
    r"|\[(?=[^\[\]\n]{1,200}\]\(https?:)|\]\(https?:[^()\s]{0,500}\)"
)
_SPACING = r"(?P<dash>(?<=[\p{L}'])(?:\s--?\s|--)(?=[\p{L}']))|\s{2,}|[^\S ]"
_SIMPLIFICATIONS: list[tuple[regex.Pattern[str], Callable[[regex.Match[str]], str]]] = [
    (regex.compile(_ESCAPES), _unescape),
    (regex.compile(_CHARACTERS), _plain_character),
    (regex.compile(_MARKDOWN, regex.VERSION1), lambda match: ""),
    (regex.compile(_SPACING), lambda match: "-" if match["dash"] else " "),
]


class _Simplified:
    """A text after some simplifications, with the way back to positions in the original."""

    def __init__(self, text: str, earlier: "_Simplified | None" = None, level: int = 0) -> None:
        self.text, self._earlier = text, earlier
        # For each change of length, these hold where it starts and ends, here and in the earlier text.
        self._starts, self._ends, self._old_starts, self._old_ends = (array("q", [0]) for _ in range(4))
        if earlier:
            pattern, self._replace = _SIMPLIFICATIONS[level - 1]
            self.text = pattern.sub(self._record, text)

    def original_span(self, span: Span) -> Span:
        if not self._earlier:
            return span
        return self._earlier.original_span((self._source_of(span[0])[0], self._source_of(span[1] - 1)[1]))

    def _record(self, match: regex.Match[str]) -> str:
        new = self._replace(match)
        if len(new) != len(match[0]):
            self._starts.append(match.start() + self._ends[-1] - self._old_ends[-1])
            self._ends.append(self._starts[-1] + len(new))
            self._old_starts.append(match.start())
            self._old_ends.append(match.end())
        return new

    def _source_of(self, position: int) -> Span:
        """Return the characters of the earlier text that the one at `position` came from."""
        change = bisect_right(self._starts, position) - 1
        if position < self._ends[change]:
            return self._old_starts[change], self._old_ends[change]
        old = position - self._ends[change] + self._old_ends[change]
        return old, old + 1


@lru_cache(maxsize=40)
def _simplified(text: str, level: int) -> _Simplified:
    """Return the text after the first `level` simplifications. The same step is often searched again."""
    earlier = _simplified(text, level - 1) if level else None
    return _Simplified(earlier.text if earlier else text, earlier, level)
