"""Reword why a run stopped, with a next step that works from a page and not a terminal."""

import re

_BUDGET = re.compile(r"budget of \$\S+ is reached")
_OUTAGE = re.compile(
    r"connect|reach|deadline|timed? ?out|\b(429|5\d\d)\b|outage|unavailable|overloaded", re.IGNORECASE
)
_KEY = re.compile(r"\bkey\b|API_KEY", re.IGNORECASE)
_PRICE = re.compile(r"\bprices?\b")


def advice(problem: str, button: str) -> str:
    """Return the problem as a sentence, and what to do before pressing this button."""
    # What follows the last semicolon is the advice for someone at a terminal.
    cause = re.sub(r";[^;]*(?:\s--|run again)[^;]*$", "", problem).rstrip(".")
    again = f"Then press {button}: nothing that was answered is paid for twice."
    if _BUDGET.search(problem):
        return (
            f"This Workbench’s budget does not cover it: {cause}. The budget caps all that one "
            f"`autojudge serve` spends, so start that again with a higher --budget, and reload. {again}"
        )
    if problem == "interrupted":
        return f"It was stopped. Press {button} to go on: nothing that was answered is paid for twice."
    if _OUTAGE.search(problem):
        return f"The model’s server does not answer ({cause}). Start it, or wait until it is back. {again}"
    if _PRICE.search(problem):
        return f"{cause}. Give the price in a config, and start `autojudge serve CONFIG` again."
    if _KEY.search(problem):
        return f"{cause}. Put a working key in .env, and start `autojudge serve` again. {again}"
    return f"{problem.rstrip('.')}."
