"""Judging outside a run: a gateway that lives for one call from Python."""

import asyncio
import uuid
from collections.abc import AsyncIterator, Coroutine, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager
from typing import Any, TypeVar

from autojudge.errors import TraceFailed
from autojudge.gateway import Gateway, Session
from autojudge.records import Call, Outcome, total
from autojudge.settings import Settings
from autojudge.store import Store
from autojudge.store.ledger import Payer

T = TypeVar("T")


class Metered:
    """Something that made calls, and knows what they came to."""

    calls: list[Call]

    @property
    def cost(self) -> float | None:
        """US dollars, or None where a price is unknown."""
        return total(call.cost_usd for call in self.calls)

    @property
    def total_tokens(self) -> int:
        return sum(call.input_tokens + call.output_tokens for call in self.calls)


class Verdict(dict[str, Any], Metered):
    """The fields of the output schema, with what stands behind them as attributes."""

    def __init__(self, outcome: Outcome) -> None:
        if outcome.verdict is None:
            raise TraceFailed(outcome.error or "no verdict", outcome.cause or "invalid_answer")
        super().__init__(outcome.verdict)
        self.status = outcome.status
        self.evidence = outcome.evidence
        self.findings = outcome.findings
        self.calls = outcome.calls


def blocking(work: Coroutine[Any, Any, T]) -> T:
    """In a thread of its own, since a notebook's is already running an event loop."""
    with ThreadPoolExecutor(1) as thread:
        return thread.submit(asyncio.run, work).result()


@asynccontextmanager
async def open_session(
    settings: Settings, models: Iterable[str], account: str | None = None
) -> AsyncIterator[Session]:
    """Without a `store` setting, the ledger is in memory. A budget caps `account`, or this session alone."""
    name = account or uuid.uuid4().hex
    with Store(settings.store.get_secret_value() if settings.store else None) as store:
        async with Gateway(settings, store, Payer(name, name)) as gateway:
            gateway.check(models)
            with Session(gateway) as session:
                yield session
