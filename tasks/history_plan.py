"""A schedule made concrete: what each firing judges, and what it is compared with. Nothing is spent here."""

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
from autojudge.methods import models_asked
from autojudge.plumbing.files import read_json, write_text
from autojudge.pool import fixed_pool
from autojudge.store import Store
from autojudge_tasks.comparison import why_incomplete
from autojudge_tasks.config import RunConfig, config_kind, read_config
from autojudge_tasks.folder import RunFolder
from autojudge_tasks.history import Firing, History, HistoryFolder
from autojudge_tasks.job import Job, require_models
from autojudge_tasks.run import check_ready
from autojudge_tasks.series import SeriesFolder
from autojudge_tasks.source import open_source
from autojudge_tasks.sweep import Sweep
from autojudge_tasks.table import Table

LAG_SECONDS = 120  # Langfuse shows data half a minute late, and an agent may still be at work.

Subject = RunConfig | Sweep | Table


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
        subject = _load(file, {"name": values.get("name", file.stem), **options})
        config = subject if isinstance(subject, RunConfig) else subject.config
        if not 0 <= lag <= 86400:
            raise InputError("lag: must be 0 to 86400 seconds")
        if baseline and config.langfuse:
            raise InputError("each firing takes other traces from Langfuse, so no --baseline can be compared")
        folder = HistoryFolder(config.results.joinpath(*config.within, str(config.name)))
        return cls(file.absolute(), options, config, folder, baseline, lag)

    def begin(self, history: History) -> Firing:
        """A new firing. With Langfuse, it starts where the last one that missed nothing ended."""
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

    def subject(self, history: History, firing: Firing) -> Subject:
        """From the file as it is now, so that a change to it is measured by the next firing."""
        own: dict[str, Any] = {
            "within": [*self.config.within, self.config.name],
            "name": firing.name,
            "measurement": firing.measurement,
        }
        if self.config.langfuse:
            own |= {"since": firing.since, "until": firing.until, "exclude": self._judged(history, firing)}
        return _load(self.file, {**self.options, **own})

    def _judged(self, history: History, firing: Firing) -> Path | None:
        """A file of the traces in the firing's range that incomplete firings have paid for already."""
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
        """A firing's name or an absolute path, so that it is found from the schedule's folder."""
        if not self.pinned:
            return next((firing.name for firing in history.firings if firing.status == "complete"), None)
        if any(firing.name == self.pinned for firing in history.firings):
            return self.pinned
        for path in (Path(self.pinned).expanduser(), self.config.results / self.pinned):
            if (path / "manifest.json").is_file():
                return str(path.absolute())
        raise InputError(f"--baseline: {self.pinned} is neither a firing of this schedule nor a run's folder")

    def check(self) -> None:
        """Raises what a firing would about its config, keys, data, store and baseline."""
        history = self.folder.manifest()
        subject = _load(self.file, {**self.options, "name": f"check-{uuid.uuid4().hex}"})
        if self.config.langfuse:  # Its traces are for the firings to fetch.
            connect(timeout=1).close()
            Store(self.config.store_location).close()
            for config in subject.configs if isinstance(subject, Sweep) else [self.config]:
                open_source(config)
                require_models(config, models_asked(config, fixed_pool(config)))
            return
        if isinstance(subject, RunConfig):
            jobs = {"": Job.prepare(subject)}
        elif not (jobs := {cell.name: cell.job for cell in subject.series.cells}):
            raise InputError(f"{self.file}: no benchmark's data is at hand")
        for job in jobs.values():
            check_ready(job)
        labelled = {name: job for name, job in jobs.items() if job.cases["label"].is_not_null().any()}
        if self.pinned and not labelled:
            raise InputError("the traces have no labels, so no --baseline can be compared")
        if labelled and (baseline := self.baseline(history)):
            _check_twins(labelled, self.folder.path / baseline)


def runs_in(folder: Path) -> dict[str, RunFolder]:
    """A table's or sweep's runs by name, those not begun included; a run alone has no name."""
    if not (file := folder / "manifest.json").exists():
        return {}
    if isinstance(plain := read_json(file), dict) and plain.get("kind") in ("table", "sweep"):
        return {run.name: RunFolder(folder / run.name) for run in SeriesFolder(folder).manifest().runs}
    return {"": RunFolder(folder)}


def _check_twins(jobs: Mapping[str, Job], baseline: Path) -> None:
    twins = {name: run for name, run in runs_in(baseline).items() if name in jobs}
    advice = "pin another --baseline, or start a new history with --name"
    if not twins:
        raise InputError(f"the baseline {baseline} has none of this config's runs; {advice}")
    for name, twin in twins.items():
        before, now = twin.manifest(), jobs[name].manifest()
        if reason := why_incomplete(before.summary):
            raise InputError(f"the baseline {twin.path} is incomplete ({reason}); {advice}")
        if (before.data.hash, before.data.labels_hash) != (now.data.hash, now.data.labels_hash):
            raise InputError(f"the baseline {twin.path} has other traces or labels; {advice}")


def _finished(run: RunFolder) -> set[str]:
    if not run.file("verdicts").exists():
        return set()
    rows = run.read("verdicts")
    missed = rows.filter((pl.col("status") == "pending") | (pl.col("cause") == "outage"))
    return set(rows["trace_id"]) - set(missed["trace_id"])


def _load(file: Path, options: Mapping[str, Any]) -> Subject:
    match config_kind(target := str(file)):
        case "run":
            return RunConfig.load(target, **options)
        case "sweep":
            return Sweep.load(target, **options)
        case "table":
            return Table.load(target, **options)
