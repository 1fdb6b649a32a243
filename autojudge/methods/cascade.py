"""A few cheap verdicts first, and the pool only when they disagree."""

import json
from collections import Counter
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import replace
from typing import Any

from autojudge.errors import ContextOverflow, TraceFailed
from autojudge.gateway import all_of
from autojudge.methods.judging import Hearing
from autojudge.records import Outcome
from autojudge.schemas.json_schema import MARK

# What of a verdict counts when two are compared.
Gist = Callable[[Mapping[str, Any]], Any]

# Near zero, votes would agree by construction, and their agreement would mean nothing.
LOWEST_TEMPERATURE = 0.7


async def cascade(hearing: Hearing, gist: Gist | None, escalate: Callable[[], Awaitable[Outcome]]) -> Outcome:
    settings = hearing.session.settings
    question = replace(
        hearing.question("single", "vote", hearing.verdict_shape(), step=None),
        model=settings.cascade_model or settings.model,
        temperature=max(settings.temperature, LOWEST_TEMPERATURE),
        reused=True,
    )
    failures: list[TraceFailed] = []

    async def vote(draw: int) -> Outcome | None:
        try:
            return await hearing.verdict(replace(question, draw=draw, judge=f"vote_{draw + 1}"))
        except ContextOverflow:
            raise
        except TraceFailed as failure:
            failures.append(failure)
            return None

    votes = [outcome for outcome in await all_of(map(vote, range(settings.cascade_votes))) if outcome]
    gist = gist or (
        lambda verdict: without_free_text(verdict, hearing.objective.schema.json_schema) or verdict
    )
    tally = Counter(json.dumps(gist(outcome.verdict or {}), sort_keys=True) for outcome in votes)
    agreement = max(tally.values(), default=0) / settings.cascade_votes
    outcome = votes[0] if agreement == 1 else await escalate()
    details: dict[str, Any] = {"agreement": agreement, "escalated": agreement < 1}
    if failures and outcome.status == "ok":
        details |= {"status": "partial", "error": f"a vote failed: {failures[0]}", "cause": failures[0].cause}
    return outcome.model_copy(update=details)


def without_free_text(value: Any, schema: Any) -> Any:
    """Two judges never word a reason alike, nor list things in the same order."""
    if not isinstance(schema, dict):
        return value
    if isinstance(value, dict):
        kept = {
            key: without_free_text(item, schema.get("properties", {}).get(key)) for key, item in value.items()
        }
        return {key: item for key, item in kept.items() if item is not None}
    if isinstance(value, list):
        items = schema if MARK in schema else schema.get("items")
        return sorted({json.dumps(without_free_text(item, items), sort_keys=True) for item in value})
    free = isinstance(value, str) and not any(
        {"enum", "const", MARK} & branch.keys() for branch in (schema, *schema.get("anyOf", ()))
    )
    return None if free else value
