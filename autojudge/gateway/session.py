"""The questions asked about one trace, and the calls that they took."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Iterable, Sequence
from contextlib import asynccontextmanager
from typing import TYPE_CHECKING, Any, Self, TypeVar, cast

from autojudge.errors import ContextOverflow, TraceFailed
from autojudge.gateway.question import Question, answer_room
from autojudge.records import Call
from autojudge.schemas.json_schema import Json

if TYPE_CHECKING:
    from autojudge.gateway.gateway import Gateway
    from autojudge.gateway.request import Request

T = TypeVar("T")


class Session:
    """Asks the questions about one trace, and keeps the calls that they took."""

    def __init__(
        self, gateway: "Gateway", subset: str = "", trace_id: str | None = None, repeat: int = 0
    ) -> None:
        self.gateway = gateway
        self.settings = gateway.settings
        self.subset, self.trace_id, self.repeat = subset, trace_id, repeat
        self.rank = next(gateway.ranks)
        self.expected_calls = 1  # how much money and how many turns are kept for this trace
        self.calls: list[Call] = []
        self.learned_window: int | None = None  # from a provider's refusal
        self._turn: int | None = None
        self._warming: dict[str, asyncio.Event] = {}
        self.overflowed: list[str] = []  # calls that led to an overflow

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.gateway.budget.release(self)

    def window(self, models: Iterable[str]) -> int | None:
        """Return the smallest context window among the models, where any is known."""
        windows = [self.learned_window, *(self.gateway.endpoint(model).window for model in models)]
        return min(filter(None, windows), default=None)

    def max_tokens(self, window: int | None) -> int:
        """Return the tokens to keep for an answer in this window."""
        return answer_room(self.settings, window)

    async def ask(self, question: Question) -> Json:
        """Return an answer that fits the question's shape, or raise TraceFailed or RunStopped."""
        from autojudge.gateway.conversation import converse  # Only now, since it needs pydantic-ai.

        return await converse(self, question)

    def labels(self, request: "Request") -> dict[str, Any]:
        """Return the fields that a call is filed under."""
        labels = {"subset": self.subset, "trace_id": self.trace_id, "repeat": self.repeat}
        return labels | {"stage": request.question.stage, "judge": request.question.judge}

    def call(self, call_id: str, request: "Request", concessions: Sequence[str] = ()) -> Call:
        """Return the record of a call that is about to be made."""
        return Call(
            id=call_id, model=request.endpoint.name, concessions=list(concessions), **self.labels(request)
        )

    def next_turn(self, request: "Request") -> int:
        """Return the turn at which a live request is due. See `Slots`."""
        if self._turn is None:
            self._turn = self.gateway.slots.book(self.expected_calls)
        # A user's own server caches only a few prompts, so there a trace's requests stay together.
        elif not request.endpoint.served.self_hosted:
            self._turn = self.gateway.slots.after(self._turn)
        return self._turn

    @asynccontextmanager
    async def warm_cache(self, request: "Request") -> AsyncIterator[None]:
        """Let one of the requests that share a start go ahead, and hold the others back until it ends."""
        if not request.question.reused:
            yield
        elif warmed := self._warming.get(request.prefix_key):
            await warmed.wait()
            yield
        else:
            warmed = self._warming[request.prefix_key] = asyncio.Event()
            try:
                yield
            finally:
                warmed.set()


async def all_of(jobs: Iterable[Awaitable[T]]) -> list[T]:
    """Run jobs side by side. A failure waits for the others, whose requests are already paid for."""
    results = await asyncio.gather(*jobs, return_exceptions=True)
    failures = [result for result in results if isinstance(result, BaseException)]
    if failures:
        gravest = min(
            failures, key=lambda e: (isinstance(e, TraceFailed), not isinstance(e, ContextOverflow))
        )
        raise gravest
    return cast(list[T], results)
