"""The table flow: try each model, run each variant on each benchmark at hand, and write the table."""

from pathlib import Path

from prefect import flow

from autojudge.errors import RunStopped
from autojudge.gateway import Gateway
from autojudge.plumbing.interrupts import gently
from autojudge.records import Call
from autojudge.store import Store
from autojudge.store.ledger import Payer
from autojudge_flows.series import named, run_series
from autojudge_flows.watch import watcher
from autojudge_tasks.config import RunConfig
from autojudge_tasks.series import SeriesFolder
from autojudge_tasks.table import Table, write_table
from autojudge_tasks.table.probe import probe, probes, substitutions


@flow(name="autojudge-table", validate_parameters=False, persist_result=False)
async def table_flow(table: Table) -> Path:
    """Returns the table's folder, or raises Unfinished with it. The same table again resumes."""
    series = table.series
    warnings: list[str] = []

    async def try_models(account: str) -> None:
        if not series.cells:
            raise RunStopped("no benchmark's data is at hand")
        for config, model in probes(series.jobs, account):
            calls = await _probe(config, model, account)
            for warning in substitutions((call.model, call.served_model) for call in calls):
                watcher.get().warn(warning)
                warnings.append(warning)

    return await run_series(series, lambda manifest: write_table(series, manifest, warnings), try_models)


async def run_table(table: Table) -> SeriesFolder:
    """`table_flow` under its folder's name. How it ended is in the folder's manifest."""
    return await named(table_flow, table.series.folder.path.name, table)


async def _probe(config: RunConfig, model: str, account: str) -> list[Call]:
    with Store(config.store_location) as store:
        store.ledger.abandon(account)
        async with Gateway(config, store, Payer(account, account)) as gateway:
            work = await gently(probe(gateway, model), gateway.stop, watcher.get().warn)
            if gateway.stopped:
                if not work.cancelled():
                    work.exception()  # It is the same stop, and asyncio would report it as lost.
                raise gateway.stopped
            return work.result()
