"""The proposer is the meta-model. It reads the judge's mistakes on training traces, and writes guidelines."""

from collections.abc import Mapping, Sequence

from autojudge.errors import ContextOverflow, RunStopped, TraceFailed
from autojudge.gateway import Question, Session
from autojudge.plumbing.text import count_tokens, digest
from autojudge.records import Outcome
from autojudge.schemas.output import Shape
from autojudge.store.outcomes import RowKey
from autojudge_flows.optimize.evaluator import WAITING, Evaluator
from autojudge_flows.optimize.excerpts import excerpt
from autojudge_flows.optimize.particulars import general
from autojudge_flows.optimize.scoring import Attempt

# Candidates are merged part by part, so the guidelines have two. A plain rewrite has one, as long as both.
PARTS = ("evidence", "decision")
WHOLE = "whole"
PART_CHARACTERS = 900
MISTAKES_SHOWN = 6
SUCCESSES_SHOWN = 2
EXCERPT_TOKENS = 5000
SHORTEST_EXCERPT = 500
SPARE_TOKENS = 700  # for the answer's shape, and for a rejected answer with its note

Parts = Mapping[str, str]


def joined(start: str, parts: Parts) -> str:
    """Return the text that judges are shown: the starting guidelines, and then the parts."""
    return "\n\n".join(dict.fromkeys(filter(None, [start, *(parts.get(name) for name in (*PARTS, WHOLE))])))


async def propose(
    evaluator: Evaluator, parts: Parts, part: str, attempts: Sequence[Attempt], round: int
) -> str:
    """Return a new text for one part of the guidelines, or the old one if the proposer gives none."""
    key = RowKey("proposal", digest([dict(parts), part, [a.example.key for a in attempts]]), round)

    async def answer(session: Session) -> Outcome:
        try:
            text = await _ask(session, evaluator, parts, part, attempts, round)
        except TraceFailed as failure:
            if failure.cause in ("outage", "too_long"):
                raise RunStopped(f"the proposer could not be asked: {failure}") from None
            return Outcome(status="failed", error=str(failure), cause=failure.cause, calls=session.calls)
        return Outcome(status="ok", verdict={"guidelines": text}, calls=session.calls)

    async def keep(key: RowKey) -> None:
        with Session(evaluator.gateway) as session:
            outcome = await answer(session)
        evaluator.outcomes.put(key, outcome)

    async def ask() -> Outcome:
        await evaluator.gateway.for_each([key], keep)
        if outcome := evaluator.outcomes.get(key):
            return outcome
        raise evaluator.gateway.stopped or RunStopped(WAITING)

    if not (outcome := evaluator.outcomes.get(key)):
        outcome = await evaluator.watcher.task("propose", f"proposal in round {round}", ask)
    evaluator.used(outcome.calls)
    if not outcome.verdict:
        evaluator.watcher.warn(f"Round {round} has no proposal: {outcome.error}")
        return parts[part]
    return general(outcome.verdict["guidelines"], evaluator.search) or parts[part]


async def _ask(
    session: Session, evaluator: Evaluator, parts: Parts, part: str, attempts: Sequence[Attempt], round: int
) -> str:
    plan, spec, settings = evaluator.plan, evaluator.search.spec, session.settings
    prompts, characters = plan.prompts, PART_CHARACTERS * (len(PARTS) if part == WHOLE else 1)
    system = prompts.text(
        "proposer_system", taxonomy=plan.objective.taxonomy, schema=plan.objective.schema.describe()
    )
    own = prompts.text(
        "proposer",
        part=part,
        current=parts[part],
        rest=joined(plan.guidelines, {**parts, part: ""}),
        words=characters // 9,
    )
    shown = [
        *[attempt for attempt in attempts if attempt.score < 1][:MISTAKES_SHOWN],
        *[attempt for attempt in attempts if attempt.score == 1][:SUCCESSES_SHOWN],
    ]
    await session.gateway.discover([settings.meta_model])
    room = EXCERPT_TOKENS * len(shown)
    if window := session.window([settings.meta_model]):
        room = min(room, window - session.max_tokens(window) - count_tokens(system + own) - SPARE_TOKENS)
    while True:
        shown = shown[: max(1, room // SHORTEST_EXCERPT)]
        excerpts = [
            excerpt(attempt, trace, spec.source.scorer, max(SHORTEST_EXCERPT, room // len(shown)))
            for attempt in shown
            if (trace := spec.trace(attempt.example.case))
        ]
        question = Question(
            stage="proposer",
            model=settings.meta_model,
            temperature=settings.meta_temperature,
            prompts=prompts,
            system=system,
            shared="\n\n".join(excerpts),
            own=own,
            shape=Shape.of(prompts.shape("proposer", characters=characters)),
            draw=round,
        )
        try:
            return str((await session.ask(question))["guidelines"])
        except ContextOverflow:
            if room <= SHORTEST_EXCERPT:
                raise
            room = min(room, count_tokens(question.shared)) // 2
