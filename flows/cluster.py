"""Judging a run's rows on a Dask cluster. The flow hands out shards, and hears how they go."""

import asyncio
import math
import time
from collections import deque
from collections.abc import Callable
from contextlib import ExitStack, suppress
from functools import partial
from itertools import count
from typing import TYPE_CHECKING, Any, cast

from prefect import Flow, Task, get_client
from prefect.cache_policies import NO_CACHE
from prefect.context import FlowRunContext
from prefect.settings import PREFECT_API_KEY, PREFECT_API_URL, temporary_settings

from autojudge.errors import BudgetReached, RunStopped
from autojudge.gateway import Gateway
from autojudge.plumbing.environment import redact, variable
from autojudge.plumbing.text import one_line
from autojudge.records import Call
from autojudge.store.outcomes import RowKey
from autojudge_flows.server import OWN_SERVER
from autojudge_flows.tracker import Tracker
from autojudge_flows.watch import watcher
from autojudge_tasks import prefect_tasks as tasks
from autojudge_tasks.run import Run
from autojudge_tasks.shard import TOPIC, Order, Receipt, Shard, judge_shard, sender
from autojudge_tasks.shard_cluster import connected

if TYPE_CHECKING:
    from prefect_dask.task_runners import DaskTaskRunner

# A shard's slots stand partly idle while its last traces end, so it has many traces for each.
TRACES_A_SLOT = 16
POLL_SECONDS = 0.2
NO_WORKERS_SECONDS = 300

_as_task: Any = partial(
    Task,
    name="judge-shard",
    task_run_name="shard {shard.number}",
    cache_policy=NO_CACHE,
    persist_result=False,
)


async def judge_on_cluster(run: Run, gateway: Gateway, tracker: Tracker) -> None:
    """The flow's own gateway writes a batch's pools, and holds the reason for a stop."""
    with ExitStack() as stack:
        runner, order = await asyncio.to_thread(stack.enter_context, connected(run.job))
        for repeat in range(run.job.config.repeats if run.job.needs_batch_pool else 0):
            await tasks.generate_pool(run, gateway, repeat)
        await _Dispatcher(run, gateway, tracker, runner, order).work()


class _Dispatcher:
    def __init__(
        self, run: Run, gateway: Gateway, tracker: Tracker, runner: "DaskTaskRunner", order: Order
    ) -> None:
        self._run, self._gateway, self._tracker = run, gateway, tracker
        self._runner, self._order = runner, order
        self._client: Any = runner.client
        self._waiting = deque(run.job.row_keys())
        self._out: dict[asyncio.Task[None], int] = {}  # each shard's slots
        self._numbers = count(1)
        self._workers: set[str] = set()
        self._staffed = time.monotonic()
        self._heard: set[RowKey | str] = set()  # rows and calls, which a shard done again tells again
        self._workers_report = False

    async def work(self) -> None:
        from distributed import Event

        halt: Any = Event(self._order.name, client=self._client)  # type: ignore[no-untyped-call]
        news: deque[dict[str, Any]] = deque()
        self._client.subscribe_topic(TOPIC, lambda event: news.append(event[1]))
        self._workers_report = await _dask(partial(_workers_reach_prefect, self._client))
        try:
            while self._out or (self._waiting and not self._gateway.stopped):
                await self._count_workers()
                self._hand_out()
                await asyncio.sleep(POLL_SECONDS)
                while news:
                    self._hear(news.popleft())
                for shard in [shard for shard in self._out if shard.done()]:
                    del self._out[shard]
                    shard.result()
                # At the budget, each shard finishes what there is money for, and stops by itself.
                if self._gateway.stopped and not isinstance(self._gateway.stopped, BudgetReached):
                    await _dask(halt.set)
            await _dask(halt.clear)
        finally:
            # Shards that are still out stop when the client closes.
            for shard in self._out:
                shard.cancel()
            await asyncio.gather(*self._out, return_exceptions=True)

    async def _count_workers(self) -> None:
        workers = set(await _dask(self._client.nthreads))
        for gone in self._workers - workers:
            # Or the others would wait for its reservations until their deadline.
            self._run.store.ledger.abandon(self._run.payer.run, sender(gone))
            watcher.get().warn(f"The worker at {gone} is gone. Its shard is done again; {len(workers)} left.")
        self._workers = workers
        if workers:
            self._staffed = time.monotonic()
        elif time.monotonic() - self._staffed > NO_WORKERS_SECONDS:
            raise RunStopped(f"the cluster has had no workers for {NO_WORKERS_SECONDS} seconds")

    def _hand_out(self) -> None:
        """A shard for each worker, since threads add nothing to an event loop."""
        job = self._run.job
        total = job.config.concurrency
        while self._waiting and not self._gateway.stopped:
            free, idle = total - sum(self._out.values()), len(self._workers) - len(self._out)
            if free < 1 or idle < 1:
                return
            slots = min(math.ceil(free / idle), math.ceil(total / len(self._workers)))
            size = min(TRACES_A_SLOT * slots, math.ceil(len(self._waiting) * slots / free))
            keys = [self._waiting.popleft() for _ in range(size)]
            self._out[asyncio.create_task(self._see_through(keys, slots))] = slots

    async def _see_through(self, keys: list[RowKey], slots: int) -> None:
        rows = await asyncio.to_thread(self._upload, keys)
        for key in (
            key for key in keys if key not in rows
        ):  # It has no trace, so it fails without a request.
            await tasks.judge_trace(self._run, self._gateway, key, self._tracker.row, return_state=True)  # type: ignore[misc]
        receipt = await self._send(Shard(self._order, self._run.payer, next(self._numbers), rows, slots))
        for settlement in receipt.unsettled:
            self._run.spill.keep(settlement)
        if isinstance(receipt.stopped, BudgetReached):
            self._gateway.budget.reached = receipt.stopped
        elif receipt.stopped:
            self._gateway.stop(receipt.stopped)
        self._count(receipt.done, receipt.costs)
        # A worker that is being shut down hands back what it has not judged.
        self._waiting.extendleft(reversed([key for key in rows if key not in self._heard]))

    def _upload(self, keys: list[RowKey]) -> dict[RowKey, str]:
        job, traces = self._run.job, self._run.store.traces
        return {key: traces.put(trace) for key in keys if (trace := job.trace(job.case(key)))}

    async def _send(self, shard: Shard) -> Receipt:
        """Its task run is reported by the worker if that can reach Prefect, and else from here."""

        async def by_dask(shard: Shard) -> Any:
            return await _result(self._client.submit(judge_shard, shard, pure=False))

        if not self._workers_report:
            return cast(Receipt, await _as_task(by_dask)(shard))
        # Prefect sends a task's flow along. Ours cannot be pickled, and a worker needs only its name.
        context = FlowRunContext.get()
        assert context is not None
        assert context.flow is not None
        with context.model_copy(update={"flow": Flow(judge_shard, context.flow.name), "parameters": {}}):
            future = self._runner.submit(_as_task(judge_shard), {"shard": shard})
        state = await _result(future.wrapped_future)
        return cast(Receipt, await state.aresult())

    def _hear(self, news: dict[str, Any]) -> None:
        if news["order"] == self._order.name:
            if news["fault"]:
                self._gateway.stop(RunStopped(news["fault"]))
            self._count([RowKey(*key) for key in news["done"]], news["costs"])

    def _count(self, done: list[RowKey], costs: dict[str, float | None]) -> None:
        for call_id in costs.keys() - self._heard:
            self._heard.add(call_id)
            self._tracker.call(Call(id=call_id, stage="", model="", cost_usd=costs[call_id]))
        try:
            for key in (key for key in done if key not in self._heard):
                if outcome := self._run.store.outcomes.get(self._run.payer.run, key):
                    self._heard.add(key)
                    self._tracker.row(key, outcome)
        except RunStopped as error:  # The other shards are still waited for: they may have answers to keep.
            self._gateway.stop(error)


async def _result(future: Any) -> Any:
    while not future.done():
        await asyncio.sleep(POLL_SECONDS / 4)
    return await _dask(future.result)


async def _dask(ask: Callable[[], Any]) -> Any:
    """The scheduler may be gone, or a shard may have ended one worker after another."""
    try:
        return await asyncio.to_thread(ask)
    except Exception as error:
        cause = one_line(redact(f"{type(error).__name__}: {error}"), 200)
        raise RunStopped(f"the cluster failed ({cause})") from None


def _workers_reach_prefect(client: Any) -> bool:
    """Never a server that we started: it listens on loopback only, and workers outlive it."""
    url = PREFECT_API_URL.value()
    if not url or url == variable(OWN_SERVER):
        return False
    return all(client.run(_answers, url, PREFECT_API_KEY.value()).values())


async def _answers(url: str, key: str | None) -> bool:
    with temporary_settings({PREFECT_API_URL: url, PREFECT_API_KEY: key}), suppress(Exception):
        async with asyncio.timeout(5), get_client() as client:
            return await client.api_healthcheck() is None
    return False
