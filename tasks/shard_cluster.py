"""Reaching a Dask cluster, and refusing one that cannot do a job. Nothing is spent here."""

import uuid
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

from autojudge.errors import InputError
from autojudge.plumbing.environment import redact
from autojudge.plumbing.text import one_line
from autojudge_tasks.job import Job
from autojudge_tasks.shard import Order, unfit

if TYPE_CHECKING:
    from prefect_dask.task_runners import DaskTaskRunner

CONNECT_SECONDS = 10


def check_cluster(job: Job) -> None:
    with connected(job):
        pass


@contextmanager
def connected(job: Job) -> Iterator[tuple["DaskTaskRunner", Order]]:
    """Raises InputError unless there are workers, and each has this release, the keys and the store."""
    address = job.config.cluster
    if not find_spec("prefect_dask"):
        raise InputError('--cluster needs a package that is not installed: pip install ".[cluster]"')
    if not job.config.store_location.startswith(("postgresql://", "postgres://", "postgresql+")):
        raise InputError("--cluster needs a store that all machines reach: --store postgresql://HOST/NAME")

    from prefect_dask.task_runners import DaskTaskRunner

    # The benchmark itself stays here: it holds labels, and may be a user's code.
    fields = job.benchmark.scored_fields
    plan = replace(job.plan, gist=job.benchmark.gist or (lambda verdict: [verdict.get(f) for f in fields]))
    order = Order(f"autojudge-{uuid.uuid4().hex}", plan, job.config.store_location)
    with ExitStack() as stack:
        runner = stack.enter_context(
            DaskTaskRunner(address=address, client_kwargs={"timeout": CONNECT_SECONDS})
        )
        try:
            with warnings.catch_warnings(action="ignore"):  # of versions that differ, in a table
                client = runner.client
        except (OSError, ValueError) as error:
            cause = one_line(redact(str(error)), 100)
            raise InputError(f"--cluster: no Dask scheduler answers at {address} ({cause})") from None
        _check_workers(client, order)
        yield runner, order


def _check_workers(client: Any, order: Order) -> None:
    try:
        client.wait_for_workers(1, timeout=CONNECT_SECONDS)
    except TimeoutError:
        raise InputError("--cluster: the scheduler has no workers; start some with `dask worker`") from None
    try:
        problems = client.run(unfit, order)
    except Exception as error:
        raise InputError(
            f"--cluster: a worker cannot load the job ({one_line(redact(repr(error)), 200)}); "
            "install the same Python and autojudge[cluster] on all of them"
        ) from None
    for worker, problem in problems.items():
        if problem:
            raise InputError(f"--cluster: the worker at {worker} cannot take part: {problem}")
