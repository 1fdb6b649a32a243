"""What a model costs, and how much its price list says that it can read."""

import re
from dataclasses import dataclass
from functools import cached_property

import genai_prices
from genai_prices.types import PriceCalculation

from autojudge.settings import Price


def listed_name(model: str) -> str:
    """Return a model's name without OpenRouter's routing suffixes, which no price list has."""
    return re.sub(r"(:(nitro|floor|exacto|online))+$", "", model)


@dataclass(frozen=True)
class PriceList:
    """Prices tokens by the user's own price, or else genai-prices' bundled list, or else the catalogue."""

    model: str
    provider: str | None
    given: Price | None = None
    catalogue: Price | None = None
    use_listing: bool = True  # not for a model that the user hosts, whatever it is called

    @cached_property
    def _listing(self) -> PriceCalculation | None:
        if not self.use_listing:
            return None
        try:
            return genai_prices.calc_price(
                genai_prices.Usage(), listed_name(self.model), provider_id=self.provider
            )
        except LookupError:
            return None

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
        if self._listing and not self.given:
            usage = genai_prices.Usage(
                input_tokens=input_tokens,
                cache_read_tokens=cached_tokens,
                cache_write_tokens=min(written, input_tokens - cached_tokens),
                output_tokens=output_tokens,
            )
            context = {"service_tier": tier} if tier else None
            listed = self._listing.model.calc_price(usage, self._listing.provider, price_context=context)
            return float(listed.total_price)
        if price := self.given or self.catalogue:
            cached_price = price.input if price.cached_input is None else price.cached_input
            fresh_tokens = input_tokens - cached_tokens
            return (
                fresh_tokens * price.input + cached_tokens * cached_price + output_tokens * price.output
            ) / 1e6
        return None
