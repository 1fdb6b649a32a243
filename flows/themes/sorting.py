"""A model names themes from a sample of the failures, and then assigns every failure to one of them.

What fits no theme gets another round, which finds the kinds that were too rare for the first sample.
"""

import asyncio
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

from autojudge.errors import RunStopped, TraceFailed
from autojudge.gateway import Session, all_of
from autojudge.gateway.gateway import Gateway
from autojudge.gateway.question import Question
from autojudge.plumbing.text import count_tokens, digest, fence, one_line
from autojudge.prompts import Prompts
from autojudge.records import Call
from autojudge.schemas.json_schema import Json
from autojudge.schemas.output import Shape
from autojudge_benchmarks.scorers.verdicts import text_key
from autojudge_flows.themes.failures import Failure
from autojudge_tasks.report.themes import NOT_ASSIGNED, OTHER
from autojudge_tasks.run.wording import counted

ROUNDS = 3
THEMES_A_ROUND = 10
SAMPLE = 150  # failures from which themes are named
BATCH = 20  # failures that one request assigns
MOST_TOKENS = 40_000  # of failures in one request

_LEFTOVERS = {
    OTHER: "These failures fit none of the themes.",
    NOT_ASSIGNED: "The model gave no usable answer about these failures.",
}


class Assignment(NamedTuple):
    """A failure's theme. `quotation` is the position of the one that shows it best."""

    failure: Failure
    theme: str
    quotation: int = 0


@cache
def theme_prompts() -> Prompts:
    """Return the prompts for themes, with the built-in ones, from which the gateway takes its notes."""
    return Prompts.load(Path(__file__).parent / "prompts")


class Sorter:
    """Sorts failures into themes through a gateway, and keeps the calls that it took."""

    def __init__(self, gateway: Gateway, say: Callable[[str], None]) -> None:
        self._gateway, session = gateway, Session(gateway)
        self._say = say
        window = session.window([session.settings.model])
        # The other half is for the themes, the answer's schema and a correction.
        self._room = min(MOST_TOKENS, (window - session.max_tokens(window)) // 2) if window else MOST_TOKENS
        self.descriptions = dict(_LEFTOVERS)
        self.calls: list[Call] = []

    async def sort(self, failures: Sequence[Failure]) -> list[Assignment]:
        """Return every failure's theme, or raise RunStopped."""
        order = sorted(failures, key=lambda failure: digest([failure.subset, failure.trace_id]))
        done, left = list[Assignment](), [Assignment(failure, OTHER) for failure in order]
        for number in range(ROUNDS):
            waiting = [assignment.failure for assignment in left]
            if len(waiting) < (2 if number else 1):
                break
            if not await self._propose(next(self._batches(waiting, SAMPLE))):
                break
            self._say(
                f"Sorting {counted(len(waiting), 'failure')} into {counted(len(self._themes), 'theme')}."
            )
            assigned = await self._assign_all(waiting)
            done += [assignment for assignment in assigned if assignment.theme != OTHER]
            left = [assignment for assignment in assigned if assignment.theme == OTHER]
        return done + left

    @property
    def _themes(self) -> dict[str, str]:
        return {name: text for name, text in self.descriptions.items() if name not in _LEFTOVERS}

    async def _propose(self, sample: Sequence[Failure]) -> bool:
        """Add the themes that the model sees in these failures, and return whether any is new."""
        prompts, known = theme_prompts(), self._themes
        listed = fence("THEMES", known.items()) if known else ""
        text = prompts.text("themes_propose", failures=_fenced(sample), known=listed, most=THEMES_A_ROUND)
        try:
            answer = await self._ask("themes", "", text, prompts.shape("themes_propose", most=THEMES_A_ROUND))
        except TraceFailed as failure:
            if failure.cause in ("refused", "too_long") and len(sample) > 1:
                return await self._propose(sample[len(sample) // 2 :])
            raise RunStopped(f"no themes could be named: {failure}") from None
        for theme in answer["themes"]:
            name = one_line(theme["name"], 80)
            if name and text_key(name) not in map(text_key, self.descriptions):
                self.descriptions[name] = one_line(theme["description"])
        return len(self._themes) > len(known)

    async def _assign_all(self, failures: Sequence[Failure]) -> list[Assignment]:
        batches = list(self._batches(failures, BATCH))
        at_once = asyncio.Semaphore(self._gateway.settings.slots)

        async def assign(batch: Sequence[Failure]) -> list[Assignment]:
            async with at_once:
                if stopped := self._gateway.stopped:
                    raise stopped
                try:
                    return await self._assign(batch)
                except RunStopped as reason:
                    raise self._gateway.stopped or self._gateway.stop(reason) from None

        return [assignment for found in await all_of(map(assign, batches)) for assignment in found]

    async def _assign(self, batch: Sequence[Failure]) -> list[Assignment]:
        prompts, themes = theme_prompts(), self._themes
        text = prompts.text("themes_assign", failures=_fenced(batch), other=OTHER)
        counts = [len(failure.quotations) for failure in batch]
        schema = prompts.shape("themes_assign", names=[*themes, OTHER], quotations=counts)
        try:
            answer = await self._ask("assign", fence("THEMES", themes.items()), text, schema)
        except TraceFailed as failure:
            if failure.cause == "outage":
                raise RunStopped(str(failure)) from None
            if len(batch) == 1:
                return [Assignment(batch[0], NOT_ASSIGNED)]
            # One report that the model refuses must not cost the others their themes.
            half = len(batch) // 2
            return await self._assign(batch[:half]) + await self._assign(batch[half:])
        return [
            Assignment(failure, answer[f"failure_{n}"], int(answer.get(f"quotation_{n}", 1)) - 1)
            for n, failure in enumerate(batch, start=1)
        ]

    def _batches(self, failures: Sequence[Failure], most: int) -> Iterator[list[Failure]]:
        """Yield the failures in groups of at most this many, each of which fits one request."""
        batch: list[Failure] = []
        tokens = 0
        for failure in failures:
            size = count_tokens(failure.report) + 10
            if batch and (len(batch) == most or tokens + size > self._room):
                yield batch
                batch, tokens = [], 0
            batch.append(failure)
            tokens += size
        yield batch

    async def _ask(self, stage: str, shared: str, own: str, schema: Mapping[str, object]) -> Json:
        settings, prompts = self._gateway.settings, theme_prompts()
        question = Question(
            stage=stage,
            model=settings.model,
            temperature=settings.temperature,
            prompts=prompts,
            system=prompts.text("themes_system"),
            shared=shared,
            own=own,
            shape=Shape.of(dict(schema)),
        )
        with Session(self._gateway) as session:
            try:
                return await session.ask(question)
            finally:
                self.calls += session.calls


def _fenced(failures: Sequence[Failure]) -> str:
    return fence("FAILURES", ((f"failure_{n}", f.report) for n, f in enumerate(failures, start=1)))
