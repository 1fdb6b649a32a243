"""Find candidates: by gepa's reflective, evolutionary search, or by one plain rewrite.

Both are seeded, and every answer is in the store, so a resumed search retraces its steps at no cost.
"""

import asyncio
from collections.abc import Callable, Coroutine, Mapping, Sequence
from concurrent.futures import Future
from typing import Any, TypeVar, cast

import gepa.api
from gepa.core.adapter import EvaluationBatch

from autojudge.plumbing.text import digest
from autojudge_flows.optimize.evaluator import Evaluator
from autojudge_flows.optimize.folder import Candidate
from autojudge_flows.optimize.proposer import PARTS, WHOLE, Parts, joined, propose
from autojudge_flows.optimize.scoring import Attempt, mean_score
from autojudge_flows.optimize.splits import Example
from autojudge_tasks.run.wording import percent

ROUND_TRACES = 8  # the training traces that one round looks at
REWRITE_TRACES = 32
# gepa draws a merge's ancestor with its score as the weight, and fails if that is zero.
SCORE_OFFSET = 1

T = TypeVar("T")


class Population:
    """The candidates so far, and the number of rounds that are finished."""

    def __init__(self, evaluator: Evaluator) -> None:
        self.evaluator = evaluator
        self.candidates: list[Candidate] = []
        self.rounds = 0

    @property
    def best(self) -> Candidate:
        """Return the candidate that scored highest on validation. Among equals, it is the earliest."""
        return max(self.candidates, key=lambda candidate: round(candidate.validation.value or 0, 9))

    @property
    def is_perfect(self) -> bool:
        """Return whether a candidate is right on all of validation, so that no other could be chosen."""
        return self.best.validation.value == 1

    async def add(self, parts: Parts, parents: Sequence[int]) -> list[Attempt]:
        """Judge a candidate on the validation split, keep it, and return its attempts."""
        evaluator, search = self.evaluator, self.evaluator.search
        text = joined(evaluator.plan.guidelines, parts)
        attempts = await evaluator.judge(text, search.splits.validation, "the validation split")
        candidate = Candidate(
            number=len(self.candidates),
            parents=list(parents),
            round=self.rounds + 1 if parents else 0,
            guidelines=text,
            validation=mean_score(search.spec.source.scorer, attempts),
            cost_usd=evaluator.cost_usd,
        )
        self.candidates.append(candidate)
        score = percent(candidate.validation.value)
        evaluator.watcher.warn(f"Candidate {candidate.number}, {candidate.origin}: {score} on validation.")
        return attempts


async def rewrite(population: Population) -> None:
    """Add one candidate, written from the starting point's mistakes on the training split."""
    evaluator, search = population.evaluator, population.evaluator.search
    drawn = sorted(search.splits.train, key=lambda example: digest([search.config.seed, example.key]))
    attempts = await evaluator.judge(evaluator.plan.guidelines, drawn[:REWRITE_TRACES], "the training split")
    mistaken = any(attempt.score < 1 for attempt in attempts)
    if mistaken and (text := await propose(evaluator, {WHOLE: ""}, WHOLE, attempts, 1)):
        await population.add({WHOLE: text}, [0])
    population.rounds = 1


async def evolve(population: Population) -> None:
    """Add the candidates that gepa proposes, merges and keeps. It is synchronous, so it gets a thread."""
    adapter = _Adapter(population, asyncio.get_running_loop())
    try:
        await asyncio.to_thread(adapter.optimize)
    except _Stopped as stopped:
        raise stopped.error from None
    finally:
        adapter.close()


class _Stopped(BaseException):
    """Carries an error out through gepa, which would log an ordinary one and go on."""

    def __init__(self, error: BaseException) -> None:
        self.error = error


class _Adapter:
    """The search as gepa's adapter, callback and logger. It hands all judging back to the event loop."""

    def __init__(self, population: Population, loop: asyncio.AbstractEventLoop) -> None:
        self._population, self._loop = population, loop
        self._evaluator, self._search = population.evaluator, population.evaluator.search
        self._pending: Future[Any] | None = None
        self._closed = False

    def optimize(self) -> None:
        """Run the search to its end."""
        search = self._search
        gepa.api.optimize(
            seed_candidate=dict.fromkeys(PARTS, ""),
            trainset=search.splits.train,
            valset=search.splits.validation,
            adapter=cast(Any, self),
            reflection_minibatch_size=min(ROUND_TRACES, len(search.splits.train)),
            perfect_score=1 + SCORE_OFFSET,
            use_merge=True,
            stop_callbacks=cast(Any, self._is_over),
            callbacks=[cast(Any, self)],
            logger=self,
            track_best_outputs=False,
            seed=search.config.seed,
        )

    def close(self) -> None:
        """Make the thread give up, if it is still at work."""
        self._closed = True
        if self._pending:
            self._pending.cancel()

    def _wait(self, work: Callable[[], Coroutine[Any, Any, T]]) -> T:
        try:
            if self._closed:
                raise asyncio.CancelledError
            self._pending = pending = asyncio.run_coroutine_threadsafe(work(), self._loop)
            return pending.result()
        except BaseException as error:
            raise _Stopped(error) from None

    def _is_over(self, state: Any) -> bool:
        self._population.rounds = state.i + 1
        return self._population.rounds >= self._search.config.rounds or self._population.is_perfect

    def evaluate(
        self, batch: list[Example], candidate: Parts, capture_traces: bool = False
    ) -> EvaluationBatch[Attempt, None]:
        """Judge a batch with a candidate's guidelines."""
        text = joined(self._evaluator.plan.guidelines, candidate)
        purpose = f"round {self._population.rounds + 1} of {self._search.config.rounds}"
        attempts = self._wait(lambda: self._evaluator.judge(text, batch, purpose))
        scores = [attempt.score + SCORE_OFFSET for attempt in attempts]
        return EvaluationBatch([None] * len(batch), scores, attempts if capture_traces else None)

    def make_reflective_dataset(
        self, candidate: Parts, batch: EvaluationBatch[Attempt, None], parts: list[str]
    ) -> dict[str, list[dict[str, Attempt]]]:
        """Return the attempts that the proposer is to read, which gepa takes from the training split."""
        return {part: [{"attempt": attempt} for attempt in batch.trajectories or ()] for part in parts}

    def propose_new_texts(
        self, candidate: Parts, dataset: Mapping[str, Sequence[Mapping[str, Attempt]]], parts: list[str]
    ) -> dict[str, str]:
        """Return a new text for the one part whose turn it is."""
        [part], round = parts, self._population.rounds + 1
        attempts = [record["attempt"] for record in dataset[part]]
        return {part: self._wait(lambda: propose(self._evaluator, candidate, part, attempts, round))}

    def on_valset_evaluated(self, event: Mapping[str, Any]) -> None:
        """Keep a candidate that gepa has accepted. The starting point is there already."""
        if event["candidate_idx"]:
            self._wait(lambda: self._population.add(event["candidate"], event["parent_ids"]))

    def log(self, message: str) -> None:
        """Drop gepa's own account of the search."""
