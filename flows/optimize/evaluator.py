"""Judge examples with a candidate's guidelines, through the loop that every run uses."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial

from autojudge.errors import RunStopped
from autojudge.gateway.gateway import Gateway
from autojudge.methods.design import BATCH_SAMPLES
from autojudge.plumbing.text import digest, one_line
from autojudge.records import Call, Outcome, total
from autojudge.store.outcomes import RowKey
from autojudge.trace import Trace
from autojudge_flows.optimize.plan import Search
from autojudge_flows.optimize.scoring import Attempt
from autojudge_flows.optimize.splits import Example
from autojudge_tasks.judge.rows import RowLoop
from autojudge_tasks.run.outcomes import Row, RunOutcomes, batch_key
from autojudge_tasks.run.watcher import Progress, Watcher

WAITING = "the search is waiting for the answers of a batch"


class CandidateOutcomes(RunOutcomes):
    """Keeps the outcomes of one text of guidelines apart from the others of the same search."""

    def __init__(self, outcomes: RunOutcomes, guidelines: str) -> None:
        self._outcomes = outcomes
        self._prefix = digest(guidelines)[:16]

    def _own(self, key: RowKey) -> RowKey:
        return key._replace(subset=f"{self._prefix}/{key.subset}")

    def _read(self, keys: Sequence[RowKey]) -> list[Outcome | None]:
        return list(self._outcomes.each(map(self._own, keys)))

    def put(self, key: RowKey, outcome: Outcome) -> None:
        self._outcomes.put(self._own(key), outcome)


class Evaluator:
    """Judges and scores examples, and keeps in `calls` every call that the search has used."""

    def __init__(self, search: Search, gateway: Gateway, outcomes: RunOutcomes, watcher: Watcher) -> None:
        self.search, self.gateway, self.outcomes, self.watcher = search, gateway, outcomes, watcher
        self.plan = replace(search.spec.plan, prompts=search.prompts)
        self.calls: dict[str, Call] = {}
        self.paid_usd: float | None = 0  # for showing progress

    @property
    def cost_usd(self) -> float | None:
        """Return what the calls so far would cost without the ledger."""
        return total(call.cost_usd for call in self.calls.values())

    def used(self, calls: Iterable[Call]) -> None:
        """Note that the search has used these calls."""
        for call in calls:
            self.calls.setdefault(call.id, call)

    async def judge(self, guidelines: str, examples: Sequence[Example], purpose: str) -> list[Attempt]:
        """Return an attempt for each example, or raise RunStopped. `purpose` is shown with the progress."""
        spec, repeats = self.search.spec, range(self.search.config.repeats)
        outcomes = CandidateOutcomes(self.outcomes, guidelines)
        rows = {RowKey(*example.key, repeat): example.case for repeat in repeats for example in examples}
        # Unlike a run, a search keeps a failure: asked again, it could send a resumed search another way.
        waiting = [
            Row(key, key, partial(spec.trace, case))
            for key, case in rows.items()
            if not is_settled(outcomes.get(key))
        ]
        if waiting:
            await self._judge_rows(guidelines, outcomes, waiting, purpose)
        found = {}
        for key in rows:
            if not (outcome := outcomes.get(key)) or not is_settled(outcome):
                # Counting it as wrong could pass an outage off as a difference between guidelines.
                if self.gateway.stopped or self.gateway.waiting or not outcome:
                    raise self.gateway.stopped or RunStopped(WAITING)
                raise RunStopped(f"{key.trace_id} has no verdict: {one_line(outcome.error)}")
            found[key] = outcome
        pools = filter(None, (outcomes.get(batch_key(repeat)) for repeat in repeats))
        self.used(call for outcome in (*pools, *found.values()) for call in outcome.calls)
        return [
            Attempt.of(spec.source.scorer, example, [found[RowKey(*example.key, n)] for n in repeats])
            for example in examples
        ]

    async def _judge_rows(
        self, guidelines: str, outcomes: RunOutcomes, rows: list[Row], purpose: str
    ) -> None:
        progress = Progress(name=purpose, rows=len(rows), paid_usd=self.paid_usd)

        def judged(key: RowKey, outcome: Outcome) -> None:
            progress.done += 1
            progress.failed += outcome.status == "failed"
            progress.paid_usd = self.paid_usd
            self.watcher.progress(progress)

        self.watcher.progress(progress)
        plan = replace(self.plan, guidelines=guidelines)
        judge = partial(RowLoop(plan, self.gateway, outcomes, judged).run, rows, self._samples)
        await self.watcher.task("judge-trace", purpose, judge)
        for row in rows:
            if (outcome := outcomes.get(row.key)) and outcome.status == "failed":
                self.watcher.warn(f"failed: {row.key.trace_id}: {one_line(outcome.error)}")
                # A server that refuses requests until the search stops is out of order, whatever it says.
                if outcome.cause == "refused" and self.gateway.stopped:
                    outcomes.put(row.key, outcome.model_copy(update={"cause": "outage"}))

    def _samples(self, repeat: int) -> list[Trace]:
        """Return the traces from which a shared pool is written, which are all training traces."""
        search = self.search
        drawn = sorted(search.splits.train, key=lambda e: digest([search.config.seed, repeat, e.key]))
        return [trace for example in drawn[:BATCH_SAMPLES] if (trace := search.spec.trace(example.case))]


def is_settled(outcome: Outcome | None) -> bool:
    """Return whether an outcome is the model's own answer or failure, and not the result of an outage."""
    return outcome is not None and outcome.cause != "outage"
