"""A judge's read-only tools. They are bound to one trace, and cannot name another."""

import re
from collections.abc import Sequence

from autojudge.context.view import Level, between, tokens_of
from autojudge.gateway import Tool
from autojudge.plumbing.text import Section, count_tokens, fence, head, one_line
from autojudge.schemas.json_schema import Json, text
from autojudge.store.traces import Traces
from autojudge.trace import Trace

WRAPPING_TOKENS = 80  # the fence, and the line that says how to go on
SNIPPET_CHARACTERS = 80
OFFSET = {"type": "integer", "minimum": 0, "description": "Where to go on from. Leave out at first."}


def page(heading: str, content: str, offset: int, tokens: int) -> str:
    """Return as much of `content` from `offset` as fits, fenced, with how to get the rest."""
    heading = one_line(heading, 200)
    shown = head(content, max(1, tokens - WRAPPING_TOKENS - count_tokens(heading)), offset)
    end = offset + len(shown)
    more = f"\nThis ends at character {end} of {len(content)}. Go on with offset={end}."
    return fence("CONTENT", [(heading, shown)]) + (more if end < len(content) else "")


class TraceTools:
    """The tools with which a judge who sees summaries fetches the original text."""

    def __init__(self, trace: Trace, store: Traces, levels: Sequence[Level] = ()) -> None:
        self._task = trace.task
        self._store = store
        self._hash = store.put(trace)
        self._positions = {str(step.id): position for position, step in enumerate(trace.steps)}
        self._numbered = all(isinstance(step.id, int) for step in trace.steps)
        self._levels = levels

    def all(self) -> list[Tool]:
        """Return the tools for steps. `open_range` is among them only if ranges were summarized."""
        step: Json = {"type": "string", "description": "A step's id."}
        if self._numbered and self._positions:
            ids = [int(step_id) for step_id in self._positions]
            step |= {"type": "integer", "minimum": min(ids), "maximum": max(ids)}
        tools = [
            Tool("get_content", "The exact text of a step.", _parameters(step=step), self._get_content),
            Tool(
                "search", "The steps that contain a text.", _parameters(text=text("Any case.")), self._search
            ),
        ]
        if len(self._levels) > 1:
            description = "The steps of a range, or finer summaries of them."
            tools.append(
                Tool("open_range", description, _parameters(first=step, last=step), self._open_range)
            )
        return tools

    def task_tool(self) -> Tool:
        def get_task(arguments: Json, tokens: int) -> str:
            return page("task", self._task, int(arguments.get("offset", 0)), tokens)

        return Tool("get_task", "The exact text of the task.", _parameters(), get_task)

    def _get_content(self, arguments: Json, tokens: int) -> str:
        if (position := self._positions.get(str(arguments["step"]))) is None:
            return "This trace has no such step."
        step = self._store.step(self._hash, position)
        return page(step.heading, step.text, int(arguments.get("offset", 0)), tokens)

    def _search(self, arguments: Json, tokens: int) -> str:
        wanted = re.compile(re.escape(arguments["text"]), re.IGNORECASE)
        hits: list[Section] = []
        for step in self._store.steps(self._hash):
            if match := wanted.search(step.text):
                start = max(0, match.start() - SNIPPET_CHARACTERS)
                snippet = step.text[start : match.start() + 2 * SNIPPET_CHARACTERS]
                hits.append((f"{step.heading} | offset {start}", snippet))
        if not hits:
            return "No step contains that text."
        return page(f"{len(hits)} steps", fence("STEPS", hits), int(arguments.get("offset", 0)), tokens)

    def _open_range(self, arguments: Json, tokens: int) -> str:
        ends = [self._positions.get(str(arguments[end])) for end in ("first", "last")]
        if ends[0] is None or ends[1] is None:
            return "This trace has no such step."
        first, last = sorted((ends[0], ends[1]))
        parts = [between(level, first, last) for level in self._levels[:-1]]
        # A level at which the range is one passage would only repeat what the judge has.
        parts = parts[:1] + [part for part in parts[1:] if len(part) > 1]
        passages = next((part for part in parts if tokens_of(part) <= tokens - WRAPPING_TOKENS), parts[-1])
        return page(
            "range", fence("STEPS", [e.section for e in passages]), int(arguments.get("offset", 0)), tokens
        )


def _parameters(**required: Json) -> Json:
    return {"type": "object", "properties": required | {"offset": OFFSET}, "required": list(required)}
