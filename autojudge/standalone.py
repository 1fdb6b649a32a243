"""Judging outside a run: a gateway that lives for one call from Python."""

import asyncio
import logging
import uuid
from collections.abc import AsyncIterator, Callable, Coroutine, Sequence
from contextlib import asynccontextmanager
from typing import Any, TypeVar

from autojudge.errors import TraceFailed
from autojudge.gateway import Session
from autojudge.gateway.gateway import Gateway, open_gateway
from autojudge.plumbing.interrupts import finish_if_cancelled
from autojudge.records import Call, Outcome, total
from autojudge.settings import Settings
from autojudge.store import Store
from autojudge.store.ledger import Payer

T = TypeVar("T")

_log = logging.getLogger("autojudge")


class Metered:
    """Keeps the calls that were made, and adds them up."""

    def __init__(self) -> None:
        self.calls: list[Call] = []

    @property
    def cost(self) -> float | None:
        """Return the cost in US dollars, or None where a price is unknown."""
        return total(call.cost_usd for call in self.calls)

    @property
    def total_tokens(self) -> int:
        return sum(call.input_tokens + call.output_tokens for call in self.calls)


class Verdict(dict[str, Any], Metered):
    """Maps the schema's fields to their values. The evidence, findings and calls are attributes."""

    def __init__(self, outcome: Outcome) -> None:
        if outcome.verdict is None:
            raise TraceFailed(outcome.error or "no verdict", outcome.cause or "invalid_answer")
        super().__init__(outcome.verdict)
        self.status = outcome.status
        self.evidence = outcome.evidence
        self.runners_up = outcome.runners_up
        self.findings = outcome.findings
        self.calls = outcome.calls


@asynccontextmanager
async def standalone_gateway(
    settings: Settings,
    models: Sequence[str],
    account: str | None = None,
    on_notice: Callable[[str], None] = _log.warning,
) -> AsyncIterator[Gateway]:
    """Yield a gateway for these models, outside any run. Without a `store` setting, its ledger is in memory.

    A budget caps `account`, or else this gateway alone.
    """
    name = account or f"python-{uuid.uuid4().hex}"
    location = settings.store.get_secret_value() if settings.store else None
    with Store(location) as store:
        async with open_gateway(settings, store, Payer(name, name), on_notice=on_notice) as gateway:
            gateway.check(models)
            await gateway.discover(models)
            yield gateway


async def in_session(
    owner: Metered,
    settings: Settings,
    models: Sequence[str],
    work: Callable[[Session], Coroutine[Any, Any, T]],
) -> T:
    """Do the work in a new session, and add its calls to the owner's, whatever happens."""
    async with standalone_gateway(settings, models) as gateway:
        session = Session(gateway)
        try:
            if not settings.store:  # No answer would be kept, so a cancellation need not wait for any.
                return await work(session)
            task = asyncio.create_task(work(session))
            return (await finish_if_cancelled(task, gateway.stop)).result()
        finally:
            owner.calls += session.calls
