"""What a model costs, and how much its price list says that it can read."""

import re
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import genai_prices
from genai_prices.types import PriceCalculation

from autojudge.settings import Price

BATCH_SHARE = 0.5  # of the live price, where no list says otherwise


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
            return listed
        return (
            replace(self, use_listing=False, catalogue=None) if by_files else replace(self, share=BATCH_SHARE)
        )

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
            context = {"service_tier": tier} if tier else {"processing": "batch"} if self.batch else None
            listed = self._listing.model.calc_price(usage, self._listing.provider, price_context=context)
            return float(listed.total_price) * self.share
        if price := self.given or self.catalogue:
            cached_price = price.input if price.cached_input is None else price.cached_input
            fresh_tokens = input_tokens - cached_tokens
            return (
                (fresh_tokens * price.input + cached_tokens * cached_price + output_tokens * price.output)
                * self.share
                / 1e6
            )
        return None
