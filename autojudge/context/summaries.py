"""Summarizing a trace: step by step, then range by range until it fits. Nothing is cut."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from autojudge.context.view import Level, Passage, raw_level, tokens_of
from autojudge.errors import TraceFailed
from autojudge.gateway import Question, Session, all_of
from autojudge.plumbing.text import Section, count_tokens, fence, head
from autojudge.prompts import Prompts
from autojudge.schemas.json_schema import Json, record
from autojudge.schemas.output import Shape
from autojudge.trace import Trace

SHORT_TOKENS = 100  # A step this short stands for itself.
LONGEST_BATCH_TOKENS = 24_000  # Summaries of more get careless, whatever the window.
MOST_ITEMS = 40
ITEM_ANSWER_TOKENS = 150
TASK_CONTEXT_TOKENS = 300
TEMPERATURE = 0.1  # Fixed, like the prompts' ignorance of the taxonomy, so that runs share summaries.


@dataclass(frozen=True)
class Summarizer:
    """Summarizes one trace. `room` is the most tokens of trace that one request may hold."""

    session: Session
    prompts: Prompts
    trace: Trace
    room: int

    async def outline(self, tokens: int) -> tuple[Section, list[Level]]:
        """Return the task, and ever coarser levels, of which the last fits in `tokens` beside the task."""
        task = await self._task(tokens // 3)
        levels = [await self._each(raw_level(self.trace))]
        while tokens_of(levels[-1]) > tokens - count_tokens(task[1]):
            levels.append(await self._ranges(levels[-1]))
        return task, levels

    async def _task(self, tokens: int) -> Section:
        if count_tokens(self.trace.task) <= tokens:
            return "task", self.trace.task
        parts = await self._each([Passage(0, 0, "task", self.trace.task)])
        while tokens_of(parts) > tokens:
            parts = [replace(part, heading="task") for part in await self._ranges(parts)]
        return "task | summary", "\n".join(part.text for part in parts)

    @property
    def _model(self) -> str:
        return self.session.settings.summary_model or self.session.settings.model

    @property
    def _batch_tokens(self) -> int:
        return min(self.room, LONGEST_BATCH_TOKENS)

    async def _each(self, passages: Level) -> Level:
        pieces = [piece for passage in passages for piece in _split(passage, self._batch_tokens)]
        long = [piece for piece in pieces if count_tokens(piece.text) > SHORT_TOKENS]
        # Half of the answer's tokens are left for reasoning.
        answer_tokens = self.session.max_tokens(self.session.window([self._model])) // 2
        most = max(1, min(MOST_ITEMS, answer_tokens // ITEM_ANSWER_TOKENS))
        batches = await all_of(self._items(batch) for batch in _pack(long, self._batch_tokens, most))
        summaries = (summary for batch in batches for summary in batch)
        return [next(summaries) if count_tokens(piece.text) > SHORT_TOKENS else piece for piece in pieces]

    async def _items(self, batch: Level) -> list[Passage]:
        items = {f"item_{number}": passage for number, passage in enumerate(batch, start=1)}
        sections = [(f"{key} | {passage.heading}", passage.text) for key, passage in items.items()]
        answer = await self._ask("summarize_steps", sections, list(items))
        return [replace(e, heading=f"{e.heading} | summary", text=answer[key]) for key, e in items.items()]

    async def _ranges(self, level: Level) -> Level:
        coarser = await all_of(
            self._range(group) for group in _pack(level, self._batch_tokens // 2, len(level))
        )
        if tokens_of(coarser) >= tokens_of(level):
            raise TraceFailed("the trace is too long: its summaries do not get any shorter", "too_long")
        return coarser

    async def _range(self, group: Level) -> Passage:
        first, last = group[0].first, group[-1].last
        answer = await self._ask("summarize_range", [passage.section for passage in group], ["summary"])
        heading = f"steps {self.trace.steps[first].id} to {self.trace.steps[last].id} | summary"
        return Passage(first, last, heading, answer["summary"])

    async def _ask(self, name: str, sections: list[Section], keys: Sequence[str]) -> Json:
        task = ("task, or its start", head(self.trace.task, TASK_CONTEXT_TOKENS))
        question = Question(
            stage="summary",
            model=self._model,
            temperature="none" if self.session.settings.temperature == "none" else TEMPERATURE,
            prompts=self.prompts,
            system=self.prompts.text("summarizer"),
            shared=fence("STEPS", [task, *sections]),
            own=self.prompts.text(name),
            shape=Shape.of(record(**{key: {"type": "string"} for key in keys})),
        )
        return await self.session.ask(question)


def _split(passage: Passage, tokens: int) -> list[Passage]:
    if passage.tokens <= tokens:
        return [passage]
    texts: list[str] = []
    start, size = 0, max(SHORT_TOKENS, tokens - count_tokens(passage.heading) - 20)
    while start < len(passage.text):
        texts.append(head(passage.text, size, start))
        start += len(texts[-1])
    return [
        replace(passage, heading=f"{passage.heading} | part {number} of {len(texts)}", text=text)
        for number, text in enumerate(texts, start=1)
    ] or [passage]


def _pack(passages: Level, tokens: int, most: int) -> Iterator[Level]:
    batch: list[Passage] = []
    size = 0
    for passage in passages:
        if batch and (size + passage.tokens > tokens or len(batch) == most):
            yield batch
            batch, size = [], 0
        batch.append(passage)
        size += passage.tokens
    if batch:
        yield batch
