"""What a model costs, and how much its price list says that it can read."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import genai_prices
from genai_prices.types import PriceCalculation

from autojudge.settings import Price

BATCH_SHARE = 0.5  # of the live price, where no list says otherwise
_GOOGLE_TIERS = {"flex": 0.5, "priority": 1.8}  # of the standard price; the bundled list has neither


def listed_name(model: str) -> str:
    """Return a model's name without OpenRouter's routing suffixes, which no price list has."""
    return re.sub(r"(:(nitro|floor|exacto|online))+$", "", model)


def tier_named(name: Any) -> str | None:
    """Return a service tier's usual name. Google Cloud's are such as `flex_only` and `ON_DEMAND_FLEX`."""
    return next((tier for tier in _GOOGLE_TIERS if tier in str(name).lower()), str(name)) if name else None


def stated_cost(usage: Mapping[str, Any]) -> float | None:
    """Return the cost that a reply's usage states, or None if it states none that can be believed."""
    parts: list[Any] = [usage.get("cost")]
    if usage.get("is_byok"):  # With the user's own provider key, OpenRouter's cost is only its fee.
        parts.append((usage.get("cost_details") or {}).get("upstream_inference_cost") or 0)
    believable = all(type(part) in (int, float) and 0 <= part < math.inf for part in parts)
    return float(sum(parts)) if believable else None


@dataclass(frozen=True)
class PriceList:
    """Prices tokens by the user's own price, or else the catalogue, or else genai-prices' bundled list."""

    model: str
    provider: str | None
    given: Price | None = None
    catalogue: Price | None = None
    use_listing: bool = True  # not for a model that the user hosts, whatever it is called
    batch: bool = False  # whether to ask the bundled list for its batch price
    share: float = 1

    def in_batches(self, *, by_files: bool) -> Self:
        """Return the prices of a batch. Files may go to the user's own GPUs, so there no price is guessed."""
        if self.given:
            return self if by_files else replace(self, share=BATCH_SHARE)
        # OpenRouter lists a batch's price as a model of its own.
        model = f"{listed_name(self.model)}:batch" if self.provider == "openrouter" else self.model
        listed = replace(self, model=model, catalogue=None, batch=True)
        live, batch = self.cost(1000, 0, 1000), listed.cost(1000, 0, 1000)
        if batch is not None and (live is None or batch < live):
            return replace(self, share=BATCH_SHARE) if self._listing and self._flat_price else listed
        return (
            replace(self, use_listing=False, catalogue=None) if by_files else replace(self, share=BATCH_SHARE)
        )

    @cached_property
    def _listing(self) -> PriceCalculation | None:
        return _look_up(listed_name(self.model), self.provider) if self.use_listing else None

    @cached_property
    def _flat_price(self) -> Price | None:
        """Return the price that counts in place of the bundled list's, if one does.

        While the list is up to date it is the better source, as it also prices long prompts and cache writes.
        """
        if self.given or not self._listing:
            return self.given or self.catalogue
        listed = _base_price(self._listing)
        if self.catalogue:
            same = all(
                math.isclose(today, getattr(listed, kind), rel_tol=0.001)
                for kind, today in self.catalogue.model_dump(exclude_none=True).items()
            )
            return None if same else self.catalogue
        # The list has Google's announced rises under Google alone, and OpenRouter is likely to follow.
        resold = re.fullmatch(r"google/(gemini[^:]+)", listed_name(self.model))
        own = _look_up(resold[1], "google") if resold else None
        return _base_price(own) if own and _base_price(own).input > listed.input else None

    @property
    def window(self) -> int | None:
        return self._listing.model.context_window if self._listing else None

    def cost(
        self,
        input_tokens: int,
        cached_tokens: int,
        output_tokens: int,
        written: int = 0,
        tier: str | None = None,
    ) -> float | None:
        """Return the cost in US dollars, or None if no price is known.

        `written` counts the input tokens that were written to a cache, which some providers charge for.
        """
        cached_tokens = min(cached_tokens, input_tokens)
        if self._listing and not self._flat_price:
            usage = genai_prices.Usage(
                input_tokens=input_tokens,
                cache_read_tokens=cached_tokens,
                cache_write_tokens=min(written, input_tokens - cached_tokens),
                output_tokens=output_tokens,
            )
            context = {"service_tier": tier} if tier else {"processing": "batch"} if self.batch else None
            listed = self._listing.model.calc_price(usage, self._listing.provider, price_context=context)
            markup = _GOOGLE_TIERS.get(tier or "", 1) if self._listing.provider.id == "google" else 1
            return float(listed.total_price) * markup * self.share
        if price := self._flat_price:
            cached_price = price.input if price.cached_input is None else price.cached_input
            fresh_tokens = input_tokens - cached_tokens
            return (
                (fresh_tokens * price.input + cached_tokens * cached_price + output_tokens * price.output)
                * self.share
                / 1e6
            )
        return None


def _look_up(model: str, provider: str | None) -> PriceCalculation | None:
    # A suffix names one of a provider's APIs, which has no bearing on the price.
    provider = provider and provider.removesuffix("-chat").removesuffix("-responses")
    try:
        return genai_prices.calc_price(genai_prices.Usage(), model, provider_id=provider)
    except LookupError:
        return None


def _base_price(listing: PriceCalculation) -> Price:
    """Return today's listed price for a short prompt."""

    def a_million(usage: genai_prices.Usage) -> float:
        return float(listing.model.calc_price(usage, listing.provider).total_price) * 1000

    return Price(
        input=a_million(genai_prices.Usage(input_tokens=1000)),
        cached_input=a_million(genai_prices.Usage(input_tokens=1000, cache_read_tokens=1000)),
        output=a_million(genai_prices.Usage(output_tokens=1000)),
    )
