"""This is the one loop over a run's rows. A run, a cluster's worker and an estimate all use it."""

import asyncio
import traceback
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import compress
from pathlib import Path
from typing import TYPE_CHECKING

from autojudge.errors import AutoJudgeError, BudgetReached, RunStopped, TraceFailed
from autojudge.gateway import Session
from autojudge.methods import Plan, judge_trace
from autojudge.methods.design import write_pool
from autojudge.plumbing.environment import redact
from autojudge.plumbing.text import one_line
from autojudge.pool import Pool
from autojudge.records import Outcome
from autojudge.store.outcomes import RowKey
from autojudge.trace import Trace
from autojudge_tasks.run.outcomes import Row, RunOutcomes, batch_key
from autojudge_tasks.run.watcher import Watcher

if TYPE_CHECKING:
    from autojudge.gateway import Gateway


# Given as a function that yields the same rows each time, they are never all in memory.
RowSource = Iterable[Row] | Callable[[], Iterable[Row]]


class Unfinished:
    """This yields the rows that are still to be judged. It keeps one byte for each."""

    def __init__(self, rows: RowSource) -> None:
        self._rows = rows if callable(rows) else list(rows).__iter__
        self._open = bytearray(1 for _ in self._rows())

    def __len__(self) -> int:
        return self._open.count(1)

    def __iter__(self) -> Iterator[Row]:
        return (row for _, row in self.numbered())

    def numbered(self) -> Iterator[tuple[int, Row]]:
        """Yield each unfinished row with its place among all the rows."""
        return compress(enumerate(self._rows()), self._open)

    def finish(self, place: int) -> None:
        self._open[place] = 0


def _ignore(key: RowKey, outcome: Outcome) -> None:
    pass


@dataclass
class RowLoop:
    """This judges rows through a gateway and saves their outcomes. The gateway says why it stopped."""

    plan: Plan
    gateway: "Gateway"
    outcomes: RunOutcomes
    on_judged: Callable[[RowKey, Outcome], None] = _ignore
    on_skipped: Callable[[RowKey, Outcome], None] = _ignore
    watcher: Watcher = field(default_factory=Watcher)

    async def run(self, rows: RowSource, samples: Callable[[int], Sequence[Trace]]) -> None:
        """Judge the rows that are not finished. `samples` gives the traces for a repeat's shared pool."""
        await self.judge(await self.prepare(rows, samples))

    async def prepare(self, rows: RowSource, samples: Callable[[int], Sequence[Trace]]) -> Unfinished:
        """Report the finished rows, write the shared pools that the others need, and return the others.

        While a shared pool waits in a batch, no row can be judged, so none is returned.
        """
        unfinished, repeats = Unfinished(rows), set()
        stored = self.outcomes.each(row.outcome_key for row in unfinished)
        for (place, row), outcome in zip(unfinished.numbered(), stored, strict=True):
            if outcome and outcome.status == "ok":
                unfinished.finish(place)
                self.on_skipped(row.key, outcome)
            elif self.plan.needs_batch_pool:
                repeats.add(row.key.repeat)

        def without_pool() -> list[int]:
            return [repeat for repeat in sorted(repeats) if not self.outcomes.get(batch_key(repeat))]

        async def write_pools() -> None:
            for repeat in without_pool():
                write = partial(self._write_pool, samples(repeat), repeat)
                await self.watcher.task("generate-pool", f"pool for repeat {repeat}", write)

        if without_pool():
            await self.gateway.rounds.run(write_pools)
        return Unfinished([]) if without_pool() else unfinished

    async def judge(self, rows: Unfinished | Sequence[Row]) -> None:
        """Judge these rows side by side, until all are done or wait for a batch, or the gateway stops."""
        unfinished = rows if isinstance(rows, Unfinished) else Unfinished(rows)
        # More traces than slots, so that a request is ready whenever one frees.
        workers = self.gateway.settings.slots * 3 // 2
        if self.gateway.rounds.enabled and self.gateway.budget.usd is not None:
            workers = 1  # The traces that are begun come first, and must have their money before others.

        async def one_pass() -> None:
            waiting = unfinished.numbered()
            await asyncio.gather(
                *(self._work(unfinished, waiting) for _ in range(min(workers, len(unfinished))))
            )

        try:
            await self.gateway.rounds.run(one_pass)
        except RunStopped as error:
            self.gateway.stop(error)

    async def _work(self, unfinished: Unfinished, waiting: Iterator[tuple[int, Row]]) -> None:
        while not self.gateway.stopped and (numbered := next(waiting, None)):
            place, row = numbered
            try:
                if not self.gateway.rounds.enabled:
                    await self.watcher.task("judge-trace", row.name, partial(self._judge_now, row))
                elif outcome := await self._judge_row(row):
                    # A row is one step, however many rounds it took.
                    await self.watcher.task("judge-trace", row.name, partial(asyncio.sleep, 0, outcome))
                    unfinished.finish(place)
            except BudgetReached:
                pass  # The traces that are begun go on while there is money for them.
            except Exception as error:
                self.gateway.stop(self._reason(error))

    def _reason(self, error: Exception) -> RunStopped:
        """Return an error as the reason to stop. One from a user's method is reported with its line."""
        if isinstance(error, AutoJudgeError):
            return error if isinstance(error, RunStopped) else RunStopped(str(error))
        module = type(self.plan.method).__module__
        frames = traceback.walk_tb(error.__traceback__)
        own = [(frame, line) for frame, line in frames if frame.f_globals.get("__name__") == module]
        if not (own and self.plan.method.version):
            return RunStopped(redact(f"internal error: {error!r}"))
        place = f"{Path(own[-1][0].f_code.co_filename).name}, line {own[-1][1]}"
        cause = one_line(redact(f"{type(error).__name__}: {error}"))
        return RunStopped(f"the method {self.plan.method.name} failed at {place}: {cause}")

    async def _judge_now(self, row: Row) -> Outcome:
        outcome = await self._judge_row(row)
        assert outcome, "only a batch makes a row wait"
        return outcome

    async def _judge_row(self, row: Row) -> Outcome | None:
        """Judge a row and save its outcome, or return None if it waits for a batch."""
        if trace := row.load():
            plan = self.plan
            if plan.needs_batch_pool and (batch := self.outcomes.get(batch_key(row.key.repeat))):
                plan = replace(plan, pool=Pool.from_dict(batch.pool))
            with Session(self.gateway, *row.key) as session:
                outcome = await self.gateway.rounds.attempt(session, judge_trace(session, plan, trace))
            if not outcome:
                return None
        else:
            outcome = Outcome(status="failed", error=row.error or "there is no trace", cause="unreadable")
        outcome = self.outcomes.save(row.outcome_key, outcome)
        self.on_judged(row.key, outcome)
        return outcome

    async def _write_pool(self, samples: Sequence[Trace], repeat: int) -> None:
        with Session(self.gateway, repeat=repeat) as session:
            try:
                pool = await self.gateway.rounds.attempt(
                    session, write_pool(session, self.plan, samples, batch=True)
                )
            except TraceFailed as failure:
                raise RunStopped(f"no pool could be written for the batch: {failure}") from None
        if pool is not None:
            self.outcomes.put(
                batch_key(repeat), Outcome(status="ok", pool=pool.to_dict(), calls=session.calls)
            )
