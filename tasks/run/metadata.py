"""Choose and slice traces by their metadata."""

import json
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from decimal import Decimal, InvalidOperation

import polars as pl

from autojudge.errors import InputError
from autojudge.importers.imported import Scalar
from autojudge.plumbing.text import one_line
from autojudge_benchmarks.scorers.verdicts import value_name
from autojudge_tasks.run.wording import counted


def values_of(metadata: str | None, key: str) -> list[str]:
    """Return a key's values in a trace's metadata, which is JSON text. Tags and sessions can have several."""
    return list(dict.fromkeys(map(value_name, _values(metadata, key))))


def _values(metadata: str | None, key: str) -> list[Scalar]:
    found = json.loads(metadata or "{}").get(key, [])
    values = found if isinstance(found, list) else [found]
    if key != "tags":
        return values
    return [tag.strip() for value in values for tag in value_name(value).split(",") if tag.strip()]


def conditions(where: Sequence[str]) -> dict[str, set[str]]:
    """Return the values that are wanted for each key, from `KEY=VALUE` texts."""
    wanted = defaultdict(set)
    for text in where:
        key, _, value = (part.strip() for part in text.partition("="))
        if not key or not value:
            raise InputError(f"where: expected KEY=VALUE, such as release=v2, not {text!r}")
        wanted[key].add(value)
    return dict(wanted)


def matching(cases: pl.DataFrame, where: Sequence[str]) -> pl.DataFrame:
    """Return the cases that have, for every key in `where`, one of the values given for it."""
    for key, values in conditions(where).items():
        kept = [any(_is_among(value, values) for value in _values(text, key)) for text in cases["metadata"]]
        cases = cases.filter(pl.Series(kept, dtype=pl.Boolean))
    return cases


def left_out_by(cases: pl.DataFrame, where: Sequence[str]) -> Iterator[str]:
    """Yield sentences on the cases that `where` leaves out without knowing that they differ."""
    unread = pl.col("error").is_not_null() & (pl.col("metadata") == "{}")
    if unknown := len(cases.filter(unread)):
        yield f"--where left out {counted(unknown, 'unreadable trace')}, whose metadata is unknown."
    for key in conditions(where):
        if lacking := sum(not _values(text, key) for text in cases.filter(~unread)["metadata"]):
            yield f"--where left out {counted(lacking, 'trace')} whose metadata has no {key}."


def describe_keys(cases: pl.DataFrame, keys: Iterable[str]) -> str:
    """Return words that say which values these keys have, or else which keys there are."""
    texts = cases["metadata"].unique().to_list()
    found = {key: sorted({value for text in texts for value in values_of(text, key)}) for key in keys}
    if all(found.values()):
        return "; ".join(f"{key} is {one_line(', '.join(values), 200)}" for key, values in found.items())
    known = sorted({key for text in texts for key in json.loads(text or "{}")})
    return f"the keys are {one_line(', '.join(known))}" if known else "these traces have no metadata"


def _is_among(value: Scalar, wanted: set[str]) -> bool:
    if isinstance(value, str):
        # Readers store a yes or no in lower case, however the source spelt it.
        return value in wanted or (value in ("true", "false") and value in map(str.lower, wanted))
    for text in wanted:
        with suppress(InvalidOperation):
            if Decimal(text) == Decimal(str(value)):
                return True
    return False
