"""Figures as people read them, in the terminal, in files and on pages."""

from collections.abc import Mapping
from typing import Any

NOTHING = "–"


def dollars(usd: float | None) -> str:
    return "unknown" if usd is None else f"${usd:,.2f}" if usd >= 1 or not usd else f"${usd:.4f}"


def percent(fraction: float | None) -> str:
    return NOTHING if fraction is None else f"{100 * fraction:.1f}%"


def p_value(p: float | None) -> str:
    return NOTHING if p is None else "<0.0001" if p < 1e-4 else f"{p:.4f}"


def amount(figure: Mapping[str, Any], column: str = "value") -> str:
    """A value, baseline or ceiling from a row of metrics.parquet."""
    value = figure[column]
    return f"{value:.4g}" if value is not None and figure["unit"] == "count" else percent(value)


def interval(figure: Mapping[str, Any]) -> str:
    if figure["ci_low"] is None:
        return NOTHING
    return f"{amount(figure, 'ci_low').removesuffix('%')} to {amount(figure, 'ci_high')}"
