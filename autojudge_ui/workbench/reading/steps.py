"""Cut a trace's steps into pages, and mark what the judges quoted."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

from autojudge.records import Evidence
from autojudge.schemas.json_schema import MARK
from autojudge.trace import Step, Trace

STEPS_A_PAGE = 150
OPENING = 3000  # characters shown of a long step
AROUND_QUOTE = 300
SMALLEST_GAP = 1000
TASK = -1  # the position of the task, which can be quoted like a step

Span = tuple[int, int]


@dataclass(frozen=True)
class Piece:
    """A piece is a stretch of a step: its text, or else how many characters are left out."""

    text: str = ""
    omitted: int = 0
    quotes: tuple[str, ...] = ()  # the anchors of the quotations that it is part of
    starts: tuple[str, ...] = ()  # and of those that begin with it, or of the gap that it fills


class Steps:
    """A trace's steps for a page. They are addressed by position, since an id may be any text."""

    def __init__(self, trace: Trace, evidence: Iterable[Evidence]) -> None:
        self._trace = trace
        self._positions = {str(step.id): position for position, step in enumerate(trace.steps)}
        self._positions.setdefault("task", TASK)
        self._spans: defaultdict[int, set[Span]] = defaultdict(set)
        for item in evidence:
            if (position := self.position(item.step)) is not None and (span := _span(item)):
                self._spans[position].add(span)
        self.pages = max(1, -(-len(trace.steps) // STEPS_A_PAGE))

    def position(self, step_id: object) -> int | None:
        return self._positions.get(str(step_id))

    def place(self, step_id: object, quoted: Evidence | None = None) -> tuple[int, str] | None:
        """Return the page and anchor of a step, or of a quotation in it."""
        if (position := self.position(step_id)) is None:
            return None
        span = _span(quoted) if quoted else None
        return max(position, 0) // STEPS_A_PAGE + 1, _anchor(position, span) if span else f"s{position}"

    def page(self, number: int, whole: int | None) -> Iterator[tuple[int, Step, list[Piece]]]:
        """Yield a page's steps in pieces. The step at the position `whole` is not shortened."""
        first = (number - 1) * STEPS_A_PAGE
        for position, step in enumerate(self._trace.steps[first : first + STEPS_A_PAGE], first):
            yield position, step, self._pieces(position, step.text, whole=position == whole)

    def task(self, whole: int | None) -> list[Piece]:
        """Return the task in pieces, shortened unless `whole` is its position."""
        return self._pieces(TASK, self._trace.task, whole=whole == TASK)

    def _pieces(self, position: int, text: str, *, whole: bool) -> list[Piece]:
        spans = {_anchor(position, span): span for span in sorted(self._spans[position])}
        gaps = _gaps(len(text), spans.values())
        cuts = sorted({0, len(text), *(cut for span in (*spans.values(), *gaps) for cut in span)})
        return [
            Piece(
                text[start:end] * whole,
                (end - start) * (not whole),
                starts=(_anchor(position, (start, end)),),
            )
            if (start, end) in gaps
            else Piece(
                text[start:end],
                quotes=tuple(anchor for anchor, span in spans.items() if span[0] <= start < span[1]),
                starts=tuple(anchor for anchor, span in spans.items() if span[0] == start),
            )
            for start, end in pairwise(cuts)
        ]


def _span(item: Evidence) -> Span | None:
    return None if item.start is None or item.end is None else (item.start, item.end)


def _anchor(position: int, span: Span) -> str:
    return f"s{position}-{span[0]}-{span[1]}"


def _gaps(length: int, spans: Iterable[Span]) -> list[Span]:
    """Return what to leave out of a step: all but its opening, its end, and each quotation's context."""
    gaps, shown_to = [], OPENING
    for start, end in (*spans, (length, length)):
        if start - AROUND_QUOTE - shown_to >= SMALLEST_GAP:
            gaps.append((shown_to, start - AROUND_QUOTE))
        shown_to = max(shown_to, end + AROUND_QUOTE)
    return gaps


def named_steps(value: Any, schema: Any) -> list[str]:
    """Return the ids in the fields of a verdict or label that the schema marks as steps, however deep."""
    if not isinstance(schema, dict) or value is None:
        return []
    if schema.get(MARK) == "step":
        return [str(step) for step in (value if isinstance(value, list) else [value])]
    parts = [(value, branch) for union in ("anyOf", "oneOf", "allOf") for branch in schema.get(union, ())]
    if isinstance(value, dict):
        parts += [(item, schema.get("properties", {}).get(name)) for name, item in value.items()]
    elif isinstance(value, list):
        parts += [(item, schema.get("items")) for item in value]
    return list(dict.fromkeys(step for part in parts for step in named_steps(*part)))
