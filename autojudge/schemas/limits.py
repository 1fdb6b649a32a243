"""Limits that keep a schema within what a model can be sent, and what can be checked quickly."""

from autojudge.errors import InputError

MAX_CHARACTERS = 2_000_000  # as written, and again with the references written out
MAX_SUBSCHEMAS = 5000
MAX_NESTING = 50
MAX_ENUM = 100  # Providers refuse or stall on longer lists of ids, so those are checked locally only.
PATTERN_SECONDS = 0.5


def check_nesting(depth: int) -> None:
    """Refuse a schema that is nested too deeply. Each of its levels may take two of `depth`."""
    if depth > 2 * MAX_NESTING:
        raise InputError(f"the schema is nested deeper than the limit of {MAX_NESTING} levels")
