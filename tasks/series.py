"""What a sweep and a table share: several runs, the cells, in one folder and under one budget."""

import json
import re
import uuid
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel

from autojudge.errors import InputError
from autojudge.plumbing.files import disk_errors
from autojudge.plumbing.text import digest
from autojudge.records import total
from autojudge.store import Store
from autojudge_tasks.comparison import why_incomplete
from autojudge_tasks.config import RunConfig
from autojudge_tasks.dataset import VERSION
from autojudge_tasks.folder import Summary, in_use
from autojudge_tasks.job import Job
from autojudge_tasks.manifests import read_manifest, write_manifest
from autojudge_tasks.run import check_ready

FORMAT = 1
SHARED = ("budget", "results", "within", "name", "store")  # settings that no cell has to itself

Status = Literal["complete", "incomplete", "not run"]


class Member(BaseModel):
    """How a cell stands."""

    name: str  # its run's folder, inside that of the series
    label: str
    values: dict[str, Any]  # the settings that tell it from the others
    status: Status
    summary: Summary

    @property
    def state(self) -> str:
        reason = why_incomplete(self.summary)
        return f"incomplete: {reason}" if self.status == "incomplete" else self.status


class SeriesManifest(BaseModel):
    format: int = FORMAT
    kind: Literal["sweep", "table"]
    id: str  # also the account of its budget
    name: str
    created: str
    version: str
    settings: dict[str, Any]  # those that the cells start from, without secrets
    runs: list[Member]
    summary: Summary  # of all the runs together
    notices: list[str] = []
    grid: dict[str, list[Any]] = {}  # a sweep's
    choices: list[dict[str, Any]] = []  # a sweep's
    wins: list[dict[str, Any]] = []  # a table's


@dataclass(frozen=True)
class SeriesFolder:
    path: Path

    @property
    def exists(self) -> bool:
        return (self.path / "manifest.json").exists()

    def manifest(self) -> SeriesManifest:
        return read_manifest(self.path, SeriesManifest, ["sweep", "table"], "a sweep or table")

    def save(self, manifest: SeriesManifest) -> None:
        write_manifest(self.path, manifest)


@dataclass(frozen=True)
class Cell:
    label: str
    values: dict[str, Any]
    job: Job

    @property
    def name(self) -> str:
        return self.job.folder.path.name

    def member(self) -> Member:
        """From its folder, whichever process wrote that."""
        summary, status = Summary(pending=self.job.rows), "not run"
        if self.job.folder.exists:
            summary = self.job.folder.manifest().summary
            status = "complete" if summary.complete else "incomplete"
        return Member.model_validate(vars(self) | {"name": self.name, "status": status, "summary": summary})


@dataclass(frozen=True)
class Series:
    """A sweep or table made concrete. Nothing is spent here."""

    kind: Literal["sweep", "table"]
    config: RunConfig
    folder: SeriesFolder
    cells: Sequence[Cell]

    @property
    def jobs(self) -> list[Job]:
        return [cell.job for cell in self.cells]

    def check_ready(self) -> None:
        """Raises what the flow would about the folders and the store, before anything slow is started."""
        if self.folder.exists:
            before = self.folder.manifest()
            if before.kind != self.kind:
                raise InputError(f"{self.folder.path} holds a {before.kind}; choose another --name")
            with disk_errors(), in_use(self.folder.path):
                pass
        for job in self.jobs:
            check_ready(job)

    def manifest(self, stopped: str | None = None) -> SeriesManifest:
        """As the cells' folders stand now. What was paid includes the series' own requests, the probes."""
        before = self.folder.manifest() if self.folder.exists else None
        account = before.id if before else uuid.uuid4().hex
        members = [cell.member() for cell in self.cells]
        with Store(self.config.store_location) as store:
            own = Summary(**vars(store.ledger.spending(account)))
        notices = [n for job in self.jobs if job.folder.exists for n in job.folder.manifest().notices]
        return SeriesManifest(
            kind=self.kind,
            id=account,
            name=self.folder.path.name,
            created=before.created if before else datetime.now(UTC).isoformat(timespec="seconds"),
            version=VERSION,
            settings=self.config.without_secrets(),
            runs=members,
            summary=_sum([own, *(member.summary for member in members)], stopped),
            notices=list(dict.fromkeys(notices)),
        )


def folder_for(config: RunConfig, title: str, identity: Any) -> SeriesFolder:
    """Without a name, the same settings find the same folder."""
    stamp = digest(json.dumps(identity, sort_keys=True))[:8]
    return SeriesFolder(config.results.joinpath(*config.within, config.name or f"{slug(title)}-{stamp}"))


def inside(folder: SeriesFolder, config: RunConfig, name: str) -> RunConfig:
    return config.model_copy(update={"within": [*config.within, folder.path.name], "name": name})


def slug(text: str) -> str:
    return re.sub(r"[^A-Za-z0-9._]+", "-", text)[:60].strip("-.")


def refuse_keys(values: Mapping[str, Any], keys: Collection[str], where: str, reason: str) -> None:
    if found := [key for key in values if key in keys]:
        raise InputError(f"{where}: cannot set {found[0]!r}: {reason}")


def _sum(summaries: Sequence[Summary], stopped: str | None) -> Summary:
    figures = [name for name in Summary.model_fields if name != "stopped"]
    sums = {name: total(getattr(summary, name) for summary in summaries) for name in figures}
    return Summary.model_validate(sums | {"stopped": stopped})
