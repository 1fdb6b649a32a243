"""A config describes a run, a sweep or a table. This module loads and prepares any of the three."""

from typing import TYPE_CHECKING, Any, TypeAlias

from autojudge.plumbing.files import disk_errors
from autojudge.store import Store
from autojudge_tasks.config import RunConfig, config_kind
from autojudge_tasks.manifests import check_unlocked
from autojudge_tasks.runs.job import Job
from autojudge_tasks.series.cells import Series

if TYPE_CHECKING:
    from autojudge_tasks.series.sweep import Sweep
    from autojudge_tasks.series.table import Table

Config: TypeAlias = "RunConfig | Sweep | Table"
Work = Job | Series


def load(target: str, **options: Any) -> Config:
    """Return the config of a benchmark or a TOML file, with the options laid over it."""
    from autojudge_tasks.series.sweep import Sweep
    from autojudge_tasks.series.table import Table

    match config_kind(target):
        case "run":
            return RunConfig.load(target, **options)
        case "sweep":
            return Sweep.load(target, **options)
        case "table":
            return Table.load(target, **options)


def prepare(config: Config, *, check_models: bool = True) -> Work:
    """Read the config's data and find its folder. Raise InputError for all that is wrong before a request."""
    if isinstance(config, RunConfig):
        return Job.prepare(config, check_models=check_models)
    return config.prepare(check_models=check_models)


def check_ready(work: Work) -> None:
    """Raise what `execute` would about the folders, the store and the cluster, before it starts."""
    with disk_errors():
        check_unlocked(work.folder.path)
        Store(work.config.store_location).close()
        for job in jobs_of(work):
            check_unlocked(job.folder.path)
    for job in jobs_of(work):
        if job.config.cluster:
            from autojudge_tasks.cluster.connection import check_cluster

            check_cluster(job)


def jobs_of(work: Work) -> list[Job]:
    return [work] if isinstance(work, Job) else work.jobs


def rows_left(work: Work) -> int:
    """Return about how many rows are still to be judged, from the runs' manifests alone."""

    def finished(job: Job) -> int:
        summary = job.folder.manifest().summary if job.folder.exists else None
        return summary.ok if summary else 0

    return sum(max(0, job.row_count - finished(job)) for job in jobs_of(work))
