"""What a model costs, and how much it can read."""

from dataclasses import dataclass
from functools import cached_property

import genai_prices
from genai_prices.types import PriceCalculation

from autojudge.settings import Price


@dataclass(frozen=True)
class PriceList:
    """The bundled list of genai-prices, else the price that the user gave."""

    model: str
    provider: str | None
    given: Price | None
    service_tier: str | None = None

    @cached_property
    def _listing(self) -> PriceCalculation | None:
        try:
            return genai_prices.calc_price(genai_prices.Usage(), self.model, provider_id=self.provider)
        except LookupError:
            return None

    @property
    def window(self) -> int | None:
        return self._listing.model.context_window if self._listing else None

    def cost(
        self, input_tokens: int, cached_tokens: int, output_tokens: int, written: int = 0
    ) -> float | None:
        """`written` counts the input tokens that were written to a cache, which some providers charge for."""
        cached_tokens = min(cached_tokens, input_tokens)
        if self._listing:
            usage = genai_prices.Usage(
                input_tokens=input_tokens,
                cache_read_tokens=cached_tokens,
                cache_write_tokens=min(written, input_tokens - cached_tokens),
                output_tokens=output_tokens,
            )
            tier = {"service_tier": self.service_tier} if self.service_tier else None
            listed = self._listing.model.calc_price(usage, self._listing.provider, price_context=tier)
            return float(listed.total_price)
        if price := self.given:
            cached_price = price.input if price.cached_input is None else price.cached_input
            fresh_tokens = input_tokens - cached_tokens
            return (
                fresh_tokens * price.input + cached_tokens * cached_price + output_tokens * price.output
            ) / 1e6
        return None
