"""Keep back the part of a budget that the test will need."""

from collections.abc import Sequence

from autojudge.gateway.gateway import Gateway
from autojudge.plumbing.text import BYTES_PER_TOKEN
from autojudge_flows.optimize.plan import Search
from autojudge_flows.optimize.proposer import PART_CHARACTERS, PARTS
from autojudge_flows.optimize.scoring import Attempt

MARGIN = 1.3  # Guidelines can make answers longer, and a cache can miss.


def cost_of_test(search: Search, gateway: Gateway, start: Sequence[Attempt]) -> float:
    """Return what to keep for judging the test split twice, given the starting point's validation."""
    calls = [call for attempt in start for outcome in attempt.outcomes for call in outcome.calls]
    test, validation = (
        [example.case["characters"] for example in part]
        for part in (search.splits.test, search.splits.validation)
    )
    scale = max(len(test) / len(validation), sum(test) / sum(validation))

    def reading(model: str, tokens: int) -> float:
        return gateway.endpoint(model).worst_cost(tokens, 0) or 0

    once = sum(call.cost_usd or 0 for call in calls)
    guidelines = len(calls) * reading(search.config.model, PART_CHARACTERS * len(PARTS) // BYTES_PER_TOKEN)
    # A request is sent only if its worst case fits, and the longest trace may be in the test split.
    return MARGIN * scale * (2 * once + guidelines) + reading(search.config.model, max(test))


def keep_back(gateway: Gateway, usd: float) -> None:
    """Let the gateway spend all of its budget but this much, even if it had reached an earlier cap."""
    if (budget := gateway.settings.budget) is not None:
        gateway.budget.usd, gateway.budget.reached = max(0, budget - usd), None
