"""A few cheap verdicts first, and the pool only when they disagree."""

import json
from collections import Counter
from functools import partial
from typing import Any

from autojudge.errors import TraceFailed
from autojudge.gateway import all_of
from autojudge.methods.brief import Brief
from autojudge.methods.judging import Judging, or_failure
from autojudge.methods.pool import PoolMethod
from autojudge.records import Outcome
from autojudge.schemas.json_schema import MARK, Json

# Near zero, votes would agree by construction, and their agreement would mean nothing.
LOWEST_TEMPERATURE = 0.7


class Cascade(PoolMethod):
    """Takes a few single verdicts as votes, and calls the pool unless they agree on what is scored."""

    name = "cascade"

    def models(self, plan: Brief) -> list[str]:
        return [*super().models(plan), plan.settings.cascade_model or plan.settings.model]

    async def judge(self, judging: Judging) -> Outcome:
        settings, text = judging.settings, judging.prompt("single", step=None)
        usual = settings.temperature
        vote = partial(
            judging.verdict,
            text,
            stage="vote",
            model=settings.cascade_model or settings.model,
            temperature=usual if usual == "none" else max(usual, LOWEST_TEMPERATURE),
            reused=True,
        )
        draws = range(settings.cascade_votes)
        cast = await all_of(or_failure(vote(judge=f"vote_{draw + 1}", draw=draw)) for draw in draws)
        votes = [outcome for outcome in cast if isinstance(outcome, Outcome)]
        failures = [failure for failure in cast if isinstance(failure, TraceFailed)]
        tally = Counter(_scored_text(judging.plan, outcome.verdict or {}) for outcome in votes)
        agreement = max(tally.values(), default=0) / settings.cascade_votes
        outcome = votes[0] if agreement == 1 else await super().judge(judging)
        details: dict[str, Any] = {"agreement": agreement, "escalated": agreement < 1}
        if failures and outcome.status == "ok":
            details |= {
                "status": "partial",
                "error": f"a vote failed: {failures[0]}",
                "cause": failures[0].cause,
            }
        return outcome.model_copy(update=details)


def _scored_text(plan: Brief, verdict: Json) -> str:
    """Return a text that two verdicts share when they agree."""
    if plan.scored_part:
        return json.dumps(plan.scored_part(verdict), sort_keys=True)
    return json.dumps(
        _without_free_text(verdict, plan.objective.schema.json_schema) or verdict, sort_keys=True
    )


def _without_free_text(value: Any, schema: Any) -> Any:
    """Return the value without its free text and with its lists sorted, as no two judges word those alike."""
    if not isinstance(schema, dict):
        return value
    if isinstance(value, dict):
        kept = {
            key: _without_free_text(item, schema.get("properties", {}).get(key))
            for key, item in value.items()
        }
        return {key: item for key, item in kept.items() if item is not None}
    if isinstance(value, list):
        items = schema if MARK in schema else schema.get("items")
        return sorted({json.dumps(_without_free_text(item, items), sort_keys=True) for item in value})
    free = isinstance(value, str) and not any(
        {"enum", "const", MARK} & branch.keys() for branch in (schema, *schema.get("anyOf", ()))
    )
    return None if free else value
