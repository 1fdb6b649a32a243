"""Price a search with a dry run of each of its steps. It needs no key and sends nothing."""

from dataclasses import replace
from pathlib import Path

from autojudge.gateway.gateway import open_gateway
from autojudge.gateway.transports.dry_run import DryRun
from autojudge.records import Call, total
from autojudge.store import Store
from autojudge.store.ledger import Payer
from autojudge_flows.estimate import Estimate, Stage
from autojudge_flows.optimize.evaluator import Evaluator
from autojudge_flows.optimize.evolution import REWRITE_TRACES, ROUND_TRACES
from autojudge_flows.optimize.plan import Search
from autojudge_flows.optimize.proposer import MISTAKES_SHOWN, PART_CHARACTERS, PARTS, WHOLE, joined, propose
from autojudge_tasks.run.outcomes import ReadOnlyOutcomes
from autojudge_tasks.run.watcher import Watcher

STAGES = ("start", "training", "proposer", "validation", "test")


async def estimate_search(search: Search) -> Estimate:
    """Return the cost of a search that finds its winner in one round, and of one that uses every round."""
    light, heavy = await _dry_run(search, heavy=False), await _dry_run(search, heavy=True)
    *stages, whole = (
        Stage(
            stage=name,
            calls=len(high := heavy.stages[name]),
            input_tokens=sum(call.input_tokens for call in high),
            output_tokens=sum(call.output_tokens for call in high),
            calls_low=len(light.stages[name]),
            usd_low=total(call.cost_usd for call in light.stages[name]),
            usd_high=total(call.cost_usd for call in high),
        )
        for name in (*STAGES, "total")
    )
    return Estimate(
        rows=sum(map(len, search.splits)),
        calls_in_ledger=heavy.held,
        stages=stages,
        total=whole,
        live_usd=(light.live_usd, heavy.live_usd),
        batch_usd=(light.batch_usd, heavy.batch_usd),
        budget_needed=total([whole.usd_high, heavy.transport.largest_reservation]),
    )


class _Tally:
    """Sorts a dry run's calls into stages. One round stands for all, so its calls count many times."""

    def __init__(self, transport: DryRun) -> None:
        self.transport = transport
        self.stages: dict[str, list[Call]] = {"total": []}
        self.live_usd: float | None = 0
        self.batch_usd: float | None = 0
        self.held = 0  # the calls that the ledger holds

    def close(self, stage: str, times: int = 1) -> None:
        """Take the calls since the last stage, so many times over."""
        transport = self.transport
        self.stages[stage] = transport.calls * times
        self.stages["total"] += self.stages[stage]
        self.live_usd = total([self.live_usd, *[transport.live_usd] * times])
        self.batch_usd = total([self.batch_usd, *[transport.batch_usd] * times])
        transport.calls, transport.live_usd, transport.batch_usd = [], 0, 0


async def _dry_run(search: Search, *, heavy: bool) -> _Tally:
    """Return the calls that each stage would pay for, at one end of the estimate."""
    config, splits, start = search.config, search.splits, search.spec.plan.guidelines
    rounds = config.rounds if heavy and not config.rewrite else 1
    by_length = sorted(splits.train, key=lambda example: example.case["characters"], reverse=heavy)
    batch = by_length[: REWRITE_TRACES if config.rewrite else ROUND_TRACES]
    parent, child = (
        joined(start, {WHOLE: letter * (PART_CHARACTERS * len(PARTS) if heavy else 100)}) for letter in "ab"
    )
    tally, location = _Tally(DryRun(heavy=heavy)), config.store_location
    with Store(location if "://" in location or Path(location).expanduser().exists() else None) as store:
        async with open_gateway(config, store, Payer("", ""), dry_run=tally.transport) as gateway:
            evaluator = Evaluator(search, gateway, ReadOnlyOutcomes(store, ""), Watcher())
            await evaluator.judge(start, splits.validation, "")
            tally.close("start")
            attempts = await evaluator.judge(parent if rounds > 1 else start, batch, "")
            await evaluator.judge(child, [] if config.rewrite else batch, "")
            tally.close("training", rounds)
            # The proposer is shown as many mistakes and successes as it can be, or else one mistake.
            shown = [replace(attempt, scores=[at >= MISTAKES_SHOWN]) for at, attempt in enumerate(attempts)]
            await propose(evaluator, {WHOLE: parent}, WHOLE, shown if heavy else shown[:1], 1)
            tally.close("proposer", rounds)
            await evaluator.judge(child, splits.validation, "")
            tally.close("validation", rounds)
            for guidelines in (start, child):
                await evaluator.judge(guidelines, splits.test, "")
            tally.close("test")
    tally.held = sum(call.replayed for call in evaluator.calls.values())
    return tally
