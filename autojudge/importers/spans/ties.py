"""Clocks are coarse, so spans with the same times are ordered by how far the conversation had come."""

from collections import defaultdict, deque
from collections.abc import Mapping

from autojudge.importers.spans.span import Span


def conversation_depths(spans: Mapping[str, Span]) -> dict[str, float]:
    """Return a number for each span, by its id, that is higher the later it comes in its conversation.

    A model call counts the parts of its prompt, a tool comes just after the call that asked for it, and
    any other span comes with the first of those beneath it.
    """
    models = [span for span in spans.values() if span.kind == "model"]
    depths: dict[str, float] = {span.id: sum(len(one.parts) for one in span.inputs) for span in models}
    by_id: dict[str, float] = {}
    by_name: defaultdict[str, deque[float]] = defaultdict(deque)
    for span in sorted(models, key=lambda span: (span.start, depths[span.id])):
        for call in (part for message in span.outputs for part in message.parts if part.kind == "call"):
            by_id[call.call_id] = depths[span.id] + 0.5
            by_name[call.name].append(depths[span.id] + 0.5)
    for span in sorted(spans.values(), key=lambda span: (span.start, span.id)):
        if span.call and (waiting := by_name[span.call.name]):
            in_turn = waiting.popleft()
            depths[span.id] = by_id.get(span.call.call_id, in_turn) if span.call.call_id else in_turn
    for span_id, depth in sorted(depths.items(), key=lambda pair: pair[1]):
        parent = spans[span_id].parent
        while parent in spans and parent not in depths:
            depths[parent], parent = depth, spans[parent].parent
    return depths
