"""Reading from a reply how many tokens it used, and what they cost."""

from typing import Any

from pydantic_ai.messages import ModelResponse

from autojudge.gateway.servers.endpoint import Endpoint


def billed(endpoint: Endpoint, body: Any, response: ModelResponse | None, *, batch: bool) -> dict[str, Any]:
    """Return a call's fields for tokens and cost, or nothing if the reply gave no usage."""
    if not (usage := _usage(body, response)):
        return {}
    details = usage.get("prompt_tokens_details") or {}
    read, cached = int(usage.get("prompt_tokens") or 0), int(details.get("cached_tokens") or 0)
    # Gemini's compatible endpoint counts thinking in the total alone.
    written = max(int(usage.get("completion_tokens") or 0), int(usage.get("total_tokens") or 0) - read)
    # What was billed can differ from what was asked for.
    said = body if isinstance(body, dict) else (response and response.provider_details) or {}
    tier = None if batch else said.get("service_tier", endpoint.service_tier)

    prices = endpoint.batch_prices if batch else endpoint.prices
    stored = int(details.get("cache_write_tokens") or 0)
    listed = prices.cost(read, cached, written, stored, tier) if read else None
    uncached = prices.cost(read, 0, written, tier=tier) if cached else listed
    cost = usage.get("cost")
    if isinstance(cost, int | float) and usage.get("is_byok"):
        # With the user's own provider key, OpenRouter's cost is only its fee.
        cost += (usage.get("cost_details") or {}).get("upstream_inference_cost") or 0
    return {
        "input_tokens": read,
        "cached_tokens": cached,
        "output_tokens": written,
        "cost_usd": float(cost) if isinstance(cost, int | float) else listed,
        "saved_usd": None if listed is None or uncached is None else uncached - listed,
    }


def _usage(body: Any, response: ModelResponse | None) -> dict[str, Any]:
    """Return the usage in the words of Chat Completions."""
    if isinstance(body, dict):
        return usage if isinstance(usage := body.get("usage"), dict) else {}
    if not response or not (counted := response.usage).input_tokens:
        return {}
    details = {"cached_tokens": counted.cache_read_tokens, "cache_write_tokens": counted.cache_write_tokens}
    return {
        "prompt_tokens": counted.input_tokens,
        "completion_tokens": counted.output_tokens,
        "prompt_tokens_details": details,
    }
