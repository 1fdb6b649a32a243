"""This module prices a search with a dry run of each of its steps. It needs no key and sends nothing."""

from dataclasses import replace
from pathlib import Path

from autojudge.gateway import Gateway
from autojudge.gateway.transports.dry_run import DryRun
from autojudge.records import Call, total
from autojudge.store import Store
from autojudge.store.ledger import Payer
from autojudge_tasks.estimate import Estimate, Stage
from autojudge_tasks.optimize.evaluator import Evaluator
from autojudge_tasks.optimize.evolution import REWRITE_TRACES, ROUND_TRACES
from autojudge_tasks.optimize.plan import Search
from autojudge_tasks.optimize.proposer import MISTAKES_SHOWN, PART_CHARACTERS, PARTS, WHOLE, joined, propose
from autojudge_tasks.runs.outcomes import ReadOnlyOutcomes
from autojudge_tasks.watcher import Watcher


async def estimate_search(search: Search) -> Estimate:
    """Return the cost of a search that finds its winner in one round, and of one that uses every round."""
    (light, _), (heavy, held) = await _dry_run(search, heavy=False), await _dry_run(search, heavy=True)
    for calls in (light, heavy):
        calls["total"] = [call for stage in calls.values() for call in stage]
    *stages, whole = (
        Stage(
            stage=name,
            calls=len(high),
            input_tokens=sum(call.input_tokens for call in high),
            output_tokens=sum(call.output_tokens for call in high),
            calls_low=len(light[name]),
            usd_low=total(call.cost_usd for call in light[name]),
            usd_high=total(call.cost_usd for call in high),
        )
        for name, high in heavy.items()
    )
    return Estimate(sum(map(len, search.splits)), held, stages, whole)


async def _dry_run(search: Search, *, heavy: bool) -> tuple[dict[str, list[Call]], int]:
    """Return the calls that each stage would pay for, and the number of others that the ledger holds."""
    config, splits, start = search.config, search.splits, search.job.plan.guidelines
    rounds = config.rounds if heavy and not config.rewrite else 1
    by_length = sorted(splits.train, key=lambda example: example.case["characters"], reverse=heavy)
    batch = by_length[: REWRITE_TRACES if config.rewrite else ROUND_TRACES]
    parent, child = (
        joined(start, {WHOLE: letter * (PART_CHARACTERS * len(PARTS) if heavy else 100)}) for letter in "ab"
    )
    transport, location = DryRun(heavy=heavy, asked=set()), config.store_location
    stages: dict[str, list[Call]] = {}

    def close(stage: str, times: int = 1) -> None:
        stages[stage] = transport.calls * times
        transport.calls.clear()

    with Store(location if "://" in location or Path(location).expanduser().exists() else None) as store:
        gateway = Gateway(config, store, Payer("", ""), transport=transport)
        evaluator = Evaluator(search, gateway, ReadOnlyOutcomes(store, ""), Watcher())
        await evaluator.judge(start, splits.validation, "")
        close("start")
        attempts = await evaluator.judge(parent if rounds > 1 else start, batch, "")
        await evaluator.judge(child, [] if config.rewrite else batch, "")
        close("training", rounds)
        # The proposer is shown as many mistakes and successes as it can be, or else one mistake.
        shown = [replace(attempt, scores=[at >= MISTAKES_SHOWN]) for at, attempt in enumerate(attempts)]
        await propose(evaluator, {WHOLE: parent}, WHOLE, shown if heavy else shown[:1], 1)
        close("proposer", rounds)
        await evaluator.judge(child, splits.validation, "")
        close("validation", rounds)
        for guidelines in (start, child):
            await evaluator.judge(guidelines, splits.test, "")
        close("test")
    return stages, sum(call.replayed for call in evaluator.calls.values())
