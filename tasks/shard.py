"""A worker's part of a run on a cluster: judging a shard of rows, from the store into the store."""

import asyncio
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

from autojudge.errors import AutoJudgeError, BudgetReached, InputError, RunStopped
from autojudge.gateway import Gateway, Session
from autojudge.gateway.servers.endpoint import Endpoint
from autojudge.methods import Plan, judge_trace
from autojudge.plumbing.environment import load_dotenv, redact
from autojudge.plumbing.text import digest
from autojudge.pool import Pool
from autojudge.prompts import prompts_hash
from autojudge.store import Store
from autojudge.store.ledger import Payer, Settlement
from autojudge.store.outcomes import RowKey
from autojudge.store.spill import Spill
from autojudge_tasks.dataset import VERSION
from autojudge_tasks.judging import batch_key

if TYPE_CHECKING:
    from distributed import Worker

TOPIC = "autojudge"  # One for all runs, since a scheduler keeps each topic's last messages for ever.
PULSE_SECONDS = 0.25


class Order:
    """What the shards of one pass over a run have in common. It holds no label, and needs no file."""

    # Not a dataclass: Dask logs the arguments of a task that fails, and Prefect searches through them.
    def __init__(self, name: str, plan: Plan, store: str) -> None:
        self.name = name  # of its news, and of the event that stops it
        self.plan = plan
        self.store = store
        self.release = _release()

    def check_here(self) -> None:
        if self.release != _release():
            raise InputError(f"it has autojudge {_release()}, and the run has {self.release}")
        load_dotenv()
        for model in self.plan.models:
            Endpoint(model, self.plan.settings).check()


class Shard:
    def __init__(self, order: Order, payer: Payer, number: int, rows: dict[RowKey, str], slots: int) -> None:
        self.order = order
        self.payer = payer
        self.number = number
        self.rows = rows  # each with its trace's hash in the store
        self.slots = slots


@dataclass
class Receipt:
    """How a shard ended. `unsettled` are the answers that the store could not take."""

    done: list[RowKey] = field(default_factory=list)
    costs: dict[str, float | None] = field(default_factory=dict)  # by call
    stopped: RunStopped | None = None
    unsettled: list[Settlement] = field(default_factory=list)


class _Dismissed(RunStopped):
    """A shard was told to stop, so it has no reason of its own to give."""


class _SpillToFlow(Spill):
    """The run's spill file is on the flow's disk."""

    def __init__(self, receipt: Receipt) -> None:
        self._receipt = receipt

    def keep(self, settlement: Settlement) -> None:
        self._receipt.unsettled.append(settlement)


def sender(worker_address: str) -> str:
    """What the ids of a worker's calls start with, so that they can be written off when it dies."""
    return digest(worker_address)[:10]


async def unfit(order: Order) -> str | None:
    """Why this worker cannot take part. It runs in the worker's own loop, which must not wait."""
    try:
        await asyncio.to_thread(order.check_here)
        await asyncio.to_thread(lambda: Store(order.store).close())
    except AutoJudgeError as error:
        return redact(str(error))
    return None


def judge_shard(shard: Shard) -> Receipt:
    """Never raises: a traceback in Dask's or Prefect's logs might quote a secret."""
    from distributed import get_worker

    receipt, worker = Receipt(), get_worker()
    try:
        shard.order.check_here()
        with Store(shard.order.store) as store:
            asyncio.run(_Shift(shard, store, worker, receipt).run())
    except Exception as error:
        receipt.stopped = _reason(error, worker)
    return receipt


class _Shift:
    """A shard being judged."""

    def __init__(self, shard: Shard, store: Store, worker: "Worker", receipt: Receipt) -> None:
        from distributed import Event

        self._shard, self._store, self._worker, self._receipt = shard, store, worker, receipt
        settings = shard.order.plan.settings
        self._gateway = Gateway(
            settings.model_copy(update={"concurrency": shard.slots}),
            store,
            shard.payer,
            spill=_SpillToFlow(receipt),
            on_call=lambda call: receipt.costs.update({call.id: call.cost_usd}),
            sender=sender(worker.address),
        )
        self._gateway.budget.share = shard.slots / settings.concurrency
        self._halt: Any = Event(shard.order.name, client=worker.client)  # type: ignore[no-untyped-call]
        self._task = worker.state.tasks[worker.get_current_task()]
        self._told = 0, 0

    async def run(self) -> None:
        rows = iter(self._shard.rows.items())
        async with self._gateway as gateway:
            await self._pulse()
            pulsing = asyncio.create_task(self._keep_pulse())
            await asyncio.gather(*(self._work(rows) for _ in range(gateway.settings.slots)))
            pulsing.cancel()
            if gateway.stopped:
                raise gateway.stopped

    async def _work(self, rows: Iterator[tuple[RowKey, str]]) -> None:
        while not self._gateway.stopped and (row := next(rows, None)):
            try:
                await self._judge(*row)
            except BudgetReached:
                pass
            except Exception as error:
                self._stop(error)

    async def _judge(self, key: RowKey, trace_hash: str) -> None:
        plan, outcomes, run = self._shard.order.plan, self._store.outcomes, self._shard.payer.run
        if plan.settings.pool == "per-batch" and (batch := outcomes.get(run, batch_key(key.repeat))):
            plan = replace(plan, pool=Pool.from_dict(batch.pool))
        with Session(self._gateway, *key) as session:
            outcome = await judge_trace(session, plan, self._store.traces.get(trace_hash))
        outcomes.put(run, key, outcome)
        self._receipt.done.append(key)

    def _stop(self, error: Exception) -> None:
        self._gateway.stop(error if isinstance(error, RunStopped) else RunStopped(_fault(error)))

    async def _keep_pulse(self) -> None:
        while True:
            await asyncio.sleep(PULSE_SECONDS)
            self._tell()
            try:
                await self._pulse()
            except Exception:  # It lost the scheduler, and so the flow.
                self._stop(_Dismissed())

    async def _pulse(self) -> None:
        # Dask cannot end a thread. It only marks the task, when the flow that wanted it is gone.
        unwanted = self._task.state == "cancelled" or self._worker.status.name in ("closing", "closed")
        if unwanted or await asyncio.to_thread(self._halt.is_set):
            self._stop(_Dismissed())

    def _tell(self) -> None:
        """What is new, for the flow's progress. The receipt has it all again."""
        done, costs, stopped = self._receipt.done, list(self._receipt.costs.items()), self._gateway.stopped
        fault = None if not stopped or isinstance(stopped, BudgetReached) else _reason(stopped, self._worker)
        news = {
            "done": [list(key) for key in done[self._told[0] :]],
            "costs": dict(costs[self._told[1] :]),
            "fault": fault and str(fault),
        }
        self._told = len(done), len(costs)
        if any(news.values()):
            self._worker.log_event(TOPIC, news | {"order": self._shard.order.name})


def _reason(error: Exception, worker: "Worker") -> RunStopped | None:
    if isinstance(error, _Dismissed):
        return None
    if isinstance(error, BudgetReached):
        return error
    return RunStopped(redact(f"worker {worker.name}: {_fault(error)}"))


def _fault(error: Exception) -> str:
    return str(error) if isinstance(error, AutoJudgeError) else f"internal error: {error!r}"


def _release() -> str:
    return f"{VERSION} (prompts {prompts_hash()[:8]})"
