"""Read a run's themes.parquet, which has a row for each failed trace."""

from collections import defaultdict
from dataclasses import dataclass
from typing import Any

from autojudge.plumbing.text import digest
from autojudge_tasks.run.folder import RunFolder

OTHER, NOT_ASSIGNED = "Other", "Not assigned"


@dataclass(frozen=True)
class Theme:
    """One way of failing. `traces` are its rows of themes.parquet, those with a quotation first."""

    name: str
    description: str
    count: int
    traces: list[dict[str, Any]]


@dataclass(frozen=True)
class Themes:
    """A run's themes, the commonest first and the leftovers last."""

    themes: list[Theme]
    failed: int  # the number of failed traces, which the counts add up to
    outdated: bool  # whether the run's verdicts have changed since


def read_themes(folder: RunFolder) -> Themes | None:
    """Return the run's themes, or None if `autojudge themes` has not been given its folder."""
    if not folder.file("themes").exists():
        return None
    rows, groups = folder.read("themes"), defaultdict(list)
    for row in sorted(rows.to_dicts(), key=lambda row: row["quote"] is None):
        groups[row["theme"]].append(row)
    themes = [Theme(name, found[0]["description"], len(found), found) for name, found in groups.items()]
    themes.sort(key=lambda theme: (theme.name == NOT_ASSIGNED, theme.name == OTHER, -theme.count, theme.name))
    return Themes(themes, len(rows), bool(themes) and rows["verdicts_hash"][0] != verdicts_hash(folder))


def verdicts_hash(folder: RunFolder) -> str:
    """Return a hash of all the run's verdicts, by which themes are known to be of today's."""
    rows = folder.read("verdicts").drop_nulls("verdict").select("subset", "trace_id", "repeat", "verdict")
    return digest(sorted(rows.rows()))
