"""What jobs would cost, found by rehearsing them against the ledger. It needs no key, and sends nothing."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from autojudge.gateway.transports.dry_run import Rehearsal
from autojudge.records import Call, total
from autojudge.store import Store
from autojudge_tasks.job import Job
from autojudge_tasks.judging import batch_pool, judge_row


@dataclass(frozen=True)
class Stage:
    """What is still to pay for. Counts are the high end; dollars are None where a price is unknown."""

    stage: str
    calls: int
    input_tokens: int
    output_tokens: int
    calls_low: int
    usd_low: float | None
    usd_high: float | None


@dataclass(frozen=True)
class Estimate:
    rows: int
    calls_in_ledger: int
    stages: list[Stage]
    total: Stage


async def estimate(jobs: Sequence[Job]) -> Estimate:
    (light, _), (heavy, held) = await _rehearse(jobs, heavy=False), await _rehearse(jobs, heavy=True)

    def stage(name: str) -> Stage:
        low, high = ([call for call in calls if name in (call.stage, "total")] for calls in (light, heavy))
        return Stage(
            stage=name,
            calls=len(high),
            input_tokens=sum(call.input_tokens for call in high),
            output_tokens=sum(call.output_tokens for call in high),
            calls_low=len(low),
            usd_low=total(call.cost_usd for call in low),
            usd_high=total(call.cost_usd for call in high),
        )

    stages = [stage(name) for name in dict.fromkeys(call.stage for call in (*heavy, *light))]
    return Estimate(sum(job.rows for job in jobs), held, stages, stage("total"))


async def _rehearse(jobs: Sequence[Job], *, heavy: bool) -> tuple[list[Call], int]:
    """The calls that would be made, and how many the ledger holds."""
    calls: list[Call] = []
    asked: set[str] = set()
    held: set[str] = set()
    for job in jobs:
        location = job.config.store_location
        with Store(location if "://" in location or Path(location).exists() else None) as store:
            gateway = Rehearsal(job.config, store, heavy=heavy, asked=asked)
            batches = {}
            for repeat in range(job.config.repeats if job.needs_batch_pool else 0):
                batches[repeat] = await batch_pool(job, gateway, repeat)
                held |= {call.id for call in batches[repeat].calls if call.replayed}
            for key in job.row_keys():
                outcome = await judge_row(job, gateway, key, batches.get(key.repeat))
                held |= {call.id for call in outcome.calls if call.replayed}
            calls += gateway.calls
    return calls, len(held)
