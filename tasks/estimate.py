"""An estimate is a dry run against the ledger. It needs no key, sends nothing and changes no run."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from autojudge.gateway import Gateway
from autojudge.gateway.transports.dry_run import DryRun
from autojudge.records import Call, Outcome, total
from autojudge.store import Store
from autojudge.store.ledger import Payer
from autojudge.store.outcomes import RowKey
from autojudge_tasks.runs.job import Job
from autojudge_tasks.runs.outcomes import ReadOnlyOutcomes, as_replayed, batch_key
from autojudge_tasks.runs.restore import restore_outcomes
from autojudge_tasks.runs.rows import RowLoop


@dataclass(frozen=True)
class Stage:
    """This is what a stage has still to pay for. Counts are the high end; an unknown cost is None."""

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
    """Return what the jobs would cost if they ran one after another on one ledger."""
    light, heavy = _DryPass(heavy=False), _DryPass(heavy=True)
    for job in jobs:
        await light.add(job)
        await heavy.add(job)

    def stage(name: str) -> Stage:
        low, high = ([c for c in dry.calls if name in (c.stage, "total")] for dry in (light, heavy))
        return Stage(
            stage=name,
            calls=len(high),
            input_tokens=sum(call.input_tokens for call in high),
            output_tokens=sum(call.output_tokens for call in high),
            calls_low=len(low),
            usd_low=total(call.cost_usd for call in low),
            usd_high=total(call.cost_usd for call in high),
        )

    stages = [stage(name) for name in dict.fromkeys(call.stage for call in (*heavy.calls, *light.calls))]
    return Estimate(sum(job.row_count for job in jobs), len(heavy.held), stages, stage("total"))


class _DryPass:
    """This collects the calls that jobs would make, and the ids of those that the ledger holds."""

    def __init__(self, *, heavy: bool) -> None:
        self._heavy = heavy
        self._asked: set[str] = set()
        self.calls: list[Call] = []
        self.held: set[str] = set()

    async def add(self, job: Job) -> None:
        if job.prompts_lost:
            return
        location = job.config.store_location
        run = job.folder.manifest().id if job.folder.exists else ""
        with Store(location if "://" in location or Path(location).expanduser().exists() else None) as store:
            outcomes = ReadOnlyOutcomes(store, run)
            if run:
                restore_outcomes(job.folder, outcomes)
            batches = [batch_key(repeat) for repeat in range(job.config.repeats)]
            written = {key for key in batches if outcomes.get(key)}
            transport = DryRun(heavy=self._heavy, asked=self._asked)
            gateway = Gateway(job.config, store, Payer(run, ""), transport=transport)
            await RowLoop(job.plan, gateway, outcomes, self._judged, self._skipped).run(
                job.rows(), job.batch_samples
            )
            if gateway.stopped:
                raise gateway.stopped
            for key in batches:
                if pool := outcomes.get(key):
                    (self._skipped if key in written else self._judged)(key, pool)
            self.calls += transport.calls

    def _judged(self, key: RowKey, outcome: Outcome) -> None:
        self.held |= {call.id for call in outcome.calls if call.replayed}

    def _skipped(self, key: RowKey, outcome: Outcome) -> None:
        self._judged(key, as_replayed(outcome))
