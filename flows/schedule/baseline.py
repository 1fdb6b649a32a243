"""Which scheduled run the others are compared with, and when a new one must take its place."""

from collections.abc import Mapping
from pathlib import Path

from autojudge_benchmarks import registry
from autojudge_flows.schedule.history import History
from autojudge_flows.series.cells import SeriesFolder
from autojudge_tasks.run.folder import Manifest, RunFolder
from autojudge_tasks.run.manifests import has_manifest, kind_of
from autojudge_tasks.run.wording import counted
from autojudge_tasks.score.comparison import Basis, judge_changes

Runs = Mapping[str, RunFolder]


def runs_in(folder: Path) -> dict[str, RunFolder]:
    """Return a table's or sweep's runs by name, those not begun included. A run alone has no name."""
    if not has_manifest(folder):
        return {}
    return SeriesFolder(folder).runs() if kind_of(folder) in ("table", "sweep") else {"": RunFolder(folder)}


def too_few_verdicts(runs: Runs) -> str | None:
    """Return in words which run has verdicts for no more than half of its rows, or None if none has."""
    for name, run in runs.items():
        summary = run.manifest().summary
        given = summary.ok + summary.partial
        if given <= summary.failed:
            rows = counted(given + summary.failed, "row") + f" of {name}" * bool(name)
            error = run.read("verdicts").filter(status="failed")["error"].first()
            return f"too few verdicts: only {given} of {rows} got one ({error!s})"
    return None


def own_baseline(folder: Path, history: History) -> str | None:
    """Return the latest firing that started a new baseline, or else the first that is fit to be one."""
    complete = [firing for firing in history.firings if firing.status == "complete"]
    if renewed := [firing.name for firing in complete if firing.new_baseline]:
        return renewed[-1]
    # In format 1, a firing without any verdict counted as complete.
    return next((f.name for f in complete if not too_few_verdicts(runs_in(folder / f.name))), None)


def why_new_baseline(twins: Runs, runs: Runs, by: Basis) -> str | None:
    """Return why the baseline's runs are no longer a fair measure of these, or None if they are.

    With labels, a change in the user's settings is what a schedule measures. Without them, any change
    in the judge would be blamed on the agent.
    """
    pairs = [(twins[name].manifest(), run.manifest()) for name, run in runs.items() if name in twins]
    changes = [
        change
        for old, new in pairs
        for change in (judge_changes(old, new) if by == "rates" else _changed_wording(old, new))
    ]
    return f"the judge's {', '.join(dict.fromkeys(changes))} changed" if changes else None


def _changed_wording(old: Manifest, new: Manifest) -> list[str]:
    """Return which of the prompts, and of a taxonomy and schema that ship with AutoJudge, have changed."""
    source = ("objective", "benchmark")
    ships = new.settings["objective"] or new.settings["benchmark"] in registry.NAMES
    ships = ships and all(old.settings[key] == new.settings[key] for key in source)

    def bundled(key: str) -> bool:
        return bool(ships) and not (old.settings[key] or new.settings[key])

    changed = {
        "prompts": old.prompt_hash != new.prompt_hash,
        "taxonomy": bundled("taxonomy") and old.taxonomy != new.taxonomy,
        "schema": bundled("schema") and old.output_schema != new.output_schema,
    }
    return [name for name, differs in changed.items() if differs]
