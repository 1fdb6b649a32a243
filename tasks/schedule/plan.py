"""This module says what each firing of a schedule judges, and what it is compared with. It spends nothing."""

import json
import uuid
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any, Self

import polars as pl

from autojudge.errors import InputError
from autojudge.langfuse_io.connect import connect
from autojudge.methods import models_for
from autojudge.plumbing.files import write_text
from autojudge.store import Store
from autojudge_tasks.config import RunConfig, config_kind, read_config
from autojudge_tasks.data.source import open_source
from autojudge_tasks.manifests import has_manifest, kind_of
from autojudge_tasks.runs.folder import RunFolder
from autojudge_tasks.runs.job import Job, require_models
from autojudge_tasks.schedule.history import Firing, History, HistoryFolder
from autojudge_tasks.series.cells import SeriesFolder
from autojudge_tasks.series.sweep import Sweep
from autojudge_tasks.work import Config, Work, load, prepare

LAG_SECONDS = 120  # Langfuse shows data half a minute late, and an agent may still be at work.


@dataclass(frozen=True)
class Schedule:
    file: Path
    options: Mapping[str, Any]
    config: RunConfig  # of a table or sweep, what its runs start from
    folder: HistoryFolder
    pinned: str | None
    lag: float

    @classmethod
    def load(
        cls, target: str, options: Mapping[str, Any], baseline: str | None = None, lag: float = LAG_SECONDS
    ) -> Self:
        file, values = read_config(target, config_kind(target))
        loaded = load(str(file), **{"name": values.get("name", file.stem), **options})
        config = loaded if isinstance(loaded, RunConfig) else loaded.config
        if not 0 <= lag <= 86400:
            raise InputError("lag: must be 0 to 86400 seconds")
        if baseline and config.langfuse:
            raise InputError("each firing takes other traces from Langfuse, so no --baseline can be compared")
        folder = HistoryFolder(config.parent_folder / str(config.name))
        return cls(file.absolute(), options, config, folder, baseline, lag)

    def begin(self, history: History) -> Firing:
        """Return a new firing. With Langfuse, it starts where the last one that missed nothing ended."""
        now = datetime.now(UTC)
        name = stem = f"{now:%Y-%m-%dT%H%M%SZ}"
        taken = {firing.name for firing in history.firings}
        while name in taken or (self.folder.path / name).exists():
            name = f"{stem}-{uuid.uuid4().hex[:4]}"
        # Not by its name alone: other schedules share the ledger.
        firing = Firing(name=name, measurement=f"{name}-{uuid.uuid4().hex[:8]}", started=now)
        if self.config.langfuse:
            ends = [f.until for f in history.firings if f.status in ("complete", "empty")]
            firing.since = max(filter(None, [self.config.since, *ends]), default=None)
            until = min(filter(None, [self.config.until, now - timedelta(seconds=self.lag)]))
            firing.until = max(until, firing.since or until)
        return firing

    def config_of(self, history: History, firing: Firing) -> Config:
        """Return a firing's config from the file as it is now, so that the next firing measures a change."""
        own: dict[str, Any] = {
            "within": [*self.config.within, self.config.name],
            "name": firing.name,
            "measurement": firing.measurement,
        }
        if self.config.langfuse:
            own |= {"since": firing.since, "until": firing.until, "exclude": self._judged(history, firing)}
        return load(str(self.file), **{**self.options, **own})

    def _judged(self, history: History, firing: Firing) -> Path | None:
        """Return a file of the traces in the firing's range that incomplete firings have paid for."""
        ids: set[str] = set()
        for earlier in history.firings:
            overlaps = earlier.until and not (firing.since and earlier.until <= firing.since)
            if earlier.status == "incomplete" and overlaps:
                runs = runs_in(self.folder.path / earlier.name).values()
                ids |= set.intersection(*map(_finished, runs)) if runs else set()
        if not ids:
            return None
        write_text(file := self.folder.path / firing.name / "excluded.json", json.dumps(sorted(ids)))
        return file

    def baseline(self, history: History) -> str | None:
        """Return the baseline as a firing's name or an absolute path, or None if there is none yet."""
        if not self.pinned:
            return next((firing.name for firing in history.firings if firing.status == "complete"), None)
        if any(firing.name == self.pinned for firing in history.firings):
            return self.pinned
        for path in (Path(self.pinned).expanduser(), self.config.results / self.pinned):
            if (path / "manifest.json").is_file():
                return str(path.absolute())
        raise InputError(f"--baseline: {self.pinned} is neither a firing of this schedule nor a run's folder")

    def check(self) -> Work | None:
        """Raise what a firing would about its config, keys, data and baseline.

        Return the work that a firing would do, unless its traces are still to come from Langfuse.
        """
        history = self.folder.manifest()
        loaded = load(str(self.file), **{**self.options, "name": f"check-{uuid.uuid4().hex}"})
        if self.config.langfuse:  # Its traces are for the firings to fetch.
            connect(timeout=1).close()
            Store(self.config.store_location).close()
            for config in loaded.configs if isinstance(loaded, Sweep) else [self.config]:
                open_source(config)
                require_models(config, models_for(config))
            return None
        work = prepare(loaded)
        if not (jobs := {"": work} if isinstance(work, Job) else {c.name: c.job for c in work.cells}):
            raise InputError(f"{self.file}: no benchmark's data is at hand")
        labelled = {name: job for name, job in jobs.items() if job.cases["label"].is_not_null().any()}
        if self.pinned and not labelled:
            raise InputError("the traces have no labels, so no --baseline can be compared")
        if labelled and (baseline := self.baseline(history)):
            _check_twins(labelled, self.folder.path / baseline)
        return work


def runs_in(folder: Path) -> dict[str, RunFolder]:
    """Return a table's or sweep's runs by name, those not begun included. A run alone has no name."""
    if not has_manifest(folder):
        return {}
    return SeriesFolder(folder).runs() if kind_of(folder) in ("table", "sweep") else {"": RunFolder(folder)}


def _check_twins(jobs: Mapping[str, Job], baseline: Path) -> None:
    twins = {name: run for name, run in runs_in(baseline).items() if name in jobs}
    advice = "pin another --baseline, or start a new history with --name"
    if not twins:
        raise InputError(f"the baseline {baseline} has none of this config's runs; {advice}")
    for name, twin in twins.items():
        before = twin.manifest()
        if reason := before.summary.why_incomplete:
            raise InputError(f"the baseline {twin.path} is incomplete ({reason}); {advice}")
        if (before.data.hash, before.data.labels_hash) != jobs[name].data_hashes:
            raise InputError(f"the baseline {twin.path} has other traces or labels; {advice}")


def _finished(run: RunFolder) -> set[str]:
    if not run.file("verdicts").exists():
        return set()
    rows = run.read("verdicts")
    missed = rows.filter((pl.col("status") == "pending") | (pl.col("cause") == "outage"))
    return set(rows["trace_id"]) - set(missed["trace_id"])
