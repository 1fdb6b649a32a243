"""A filter chooses among a run's traces. It lives in a page's address, so that it can be sent on and kept."""

import json
from collections import Counter, defaultdict
from functools import lru_cache
from pathlib import Path
from typing import Any

import polars as pl
from pydantic import BaseModel

from autojudge_tasks.report.traces import Listing
from autojudge_tasks.run.metadata import values_of

MOST_CHOICES = 30  # values of a metadata key; one with more, such as a time, is left to the search

_JSON_KEY = r'"\w+": '


class Filter(BaseModel, frozen=True):
    """A row passes if it meets every part. The random queue is an order, and takes no other part."""

    q: str = ""  # words
    show: str = ""  # an outcome, or "partial"
    within: str = ""  # a subset
    value: list[str] = []  # FIELD=VALUE, in the verdict
    label: list[str] = []  # FIELD=VALUE, in the label
    meta: list[str] = []  # KEY=VALUE
    theme: str = ""
    queue: bool = False

    @property
    def parts(self) -> list[tuple[str, str]]:
        """Return each name and value that is set."""
        own = ((name, getattr(self, name)) for name in Filter.model_fields)
        given = ((name, value if isinstance(value, list) else [value]) for name, value in own)
        return [(name, str(one)) for name, values in given for one in dict.fromkeys(values) if one]

    def query(self, without: tuple[str, str] | None = None) -> dict[str, Any]:
        """Return the filter as the query of an address."""
        query = defaultdict(list)
        for name, value in self.parts:
            if (name, value) != without:
                query[name].append(value)
        return dict(query)

    def rows(self, listing: Listing) -> pl.DataFrame:
        """Return the rows that pass, in the run's order or in that of the queue."""
        if self.queue:
            return _queue(listing)
        tests = [pl.lit(True), *(_has_word(listing, word) for word in self.q.split())]
        for name, value in self.parts:
            if name == "show":
                tests.append((pl.col("outcome") == value) | (pl.col("status") == value))
            elif name == "within":
                tests.append(pl.col("subset") == value)
            elif name == "meta":
                tests.append(pl.lit(_metadata(listing)).list.contains(value))
            elif column := {"value": "values", "label": "label_values", "theme": "themes"}.get(name):
                tests.append(pl.col(column).list.contains(value))
        return listing.rows.filter(tests)


@lru_cache(maxsize=4)
def choices(listing: Listing) -> dict[str, dict[str, int]]:
    """Return what each menu of the filter offers, with the number of rows."""
    metadata = Counter(_metadata(listing).explode().drop_nulls())
    sizes = Counter(text.partition("=")[0] for text in metadata)
    subsets = Counter(listing.rows["subset"])
    tallies = listing.tallies.items()
    return {
        "value": {f"{field}={name}": n for field, counts in tallies for name, n in counts.items() if n},
        "theme": {theme.name: theme.count for theme in (listing.themes.themes if listing.themes else ())},
        "within": subsets if len(subsets) > 1 else {},
        "meta": {
            text: n for text, n in sorted(metadata.items()) if sizes[text.partition("=")[0]] <= MOST_CHOICES
        },
    }


@lru_cache(maxsize=4)
def _metadata(listing: Listing) -> pl.Series:
    """Return each row's metadata as texts such as `release=2`."""
    texts = listing.rows["metadata"].fill_null("{}")
    named = {
        text: [f"{key}={value}" for key in json.loads(text) for value in values_of(text, key)]
        for text in texts.unique()
    }
    return pl.Series([named[text] for text in texts], dtype=pl.List(pl.String))


@lru_cache(maxsize=4)
def _queue(listing: Listing) -> pl.DataFrame:
    """Return the judged traces in a random order, in which each keeps its place as others come and go."""
    return listing.rows.filter(pl.col("verdict").is_not_null(), repeat=0).sort("content_hash")


def _has_word(listing: Listing, word: str) -> pl.Expr:
    """Return whether a row has the word, in any case: in its id, what was said of it, or its trace."""
    spellings = {word, json.dumps(word, ensure_ascii=False)[1:-1]}
    pattern = f"(?i){'|'.join(map(pl.escape_regex, sorted(spellings)))}"
    columns = ("trace_id", "task", "verdict", "label", "error", "metadata")
    said = pl.concat_str(columns, separator=" ", ignore_nulls=True).str.replace_all(_JSON_KEY, "")
    found = pl.lit(False)
    for file in _trace_files(listing):
        found |= pl.struct("subset", "trace_id").is_in(_matching(file, pattern).implode())
    return said.str.contains(pattern) | found


@lru_cache(maxsize=4)
def _trace_files(listing: Listing) -> list[Path]:
    folder = listing.folder
    files = (
        folder.data_folder() / name / "traces.parquet" for name in folder.read("labels")["data"].unique()
    )
    return [file for file in files if file.exists()]


@lru_cache(maxsize=64)
def _matching(file: Path, pattern: str) -> pl.Series:
    """Return the keys of a data set's traces whose text has the pattern."""
    text = pl.col("trace")
    likely = pl.scan_parquet(file, glob=False).filter(text.str.contains(pattern))
    found = likely.filter(text.str.replace_all(_JSON_KEY, "").str.contains(pattern))
    return found.select(pl.struct("subset", "trace_id")).collect().to_series()
