"""A run in progress: a job, with its folder locked and its store open."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager

from autojudge.gateway import Gateway
from autojudge.plumbing.files import disk_errors, replacing
from autojudge.records import Call
from autojudge.store import Store
from autojudge.store.ledger import Payer
from autojudge.store.spill import Spill
from autojudge_tasks.folder import Manifest, Summary, in_use
from autojudge_tasks.job import Job
from autojudge_tasks.shard_cluster import check_cluster


class Run:
    # Not a dataclass: Prefect would search through one for every task that is given it.
    def __init__(self, job: Job, manifest: Manifest, store: Store, payer: Payer, spill: Spill) -> None:
        self.job = job
        self.manifest = manifest
        self.store = store
        self.payer = payer
        self.spill = spill

    def gateway(self, on_call: Callable[[Call], None]) -> Gateway:
        return Gateway(self.job.config, self.store, self.payer, spill=self.spill, on_call=on_call)


@contextmanager
def open_run(job: Job, account: str | None = None) -> Iterator[Run]:
    """`account` names a budget that several runs share. Without it the run has its own."""
    folder = job.folder
    with ExitStack() as stack:
        stack.enter_context(disk_errors())
        stack.enter_context(in_use(folder.path))
        store = stack.enter_context(Store(job.config.store_location))
        manifest = job.manifest()
        spill = stack.enter_context(closing(Spill(folder.path / ".spill", store.ledger, job.config.slots)))
        store.ledger.abandon(manifest.id)
        with replacing(folder.file("labels")) as scratch:
            job.cases.drop("answer").write_parquet(scratch, use_pyarrow=True)
        if not folder.exists:
            folder.save(manifest.model_copy(update={"summary": Summary(pending=job.rows)}))
        yield Run(job, manifest, store, Payer(manifest.id, account or manifest.id), spill)


def check_ready(job: Job) -> None:
    """Raises what `open_run` would about the folder and the store, before anything slow is started."""
    with disk_errors(), Store(job.config.store_location):
        if job.folder.exists:
            with in_use(job.folder.path):
                pass
    if job.config.cluster:
        check_cluster(job)
