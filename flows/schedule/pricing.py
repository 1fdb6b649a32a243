"""The settings with which an estimate prices a schedule's next run."""

from collections.abc import Mapping
from typing import Any

from autojudge.plumbing.files import read_toml
from autojudge_flows.schedule.plan import SERVED_LOCK, Schedule
from autojudge_tasks.run.config import find_config
from autojudge_tasks.run.manifests import has_manifest, kind_of


def firing_options(target: str, options: Mapping[str, Any]) -> dict[str, Any] | None:
    """Return the options that make a config its next firing, or None if it is not known as a schedule's.

    It is known as one if it has a setting that only schedules use, or if its name is a schedule's folder.
    """
    if not (file := find_config(target)):
        return None
    given = {key: value for key, value in options.items() if value is not None}
    schedule = Schedule.load(target, given)
    folder = schedule.folder.path
    is_history = has_manifest(folder) and kind_of(folder) == "history"
    settings = read_toml(file) | given
    if not (is_history or (folder / SERVED_LOCK).exists() or {"monthly_budget", "notify"} & settings.keys()):
        return None
    history = schedule.folder.manifest() if is_history else schedule.folder.empty()
    return schedule.place_of(history, history.unfinished or schedule.begin(history))
