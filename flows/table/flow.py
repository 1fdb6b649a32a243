"""The flow of a table."""

from typing import Any

from prefect import flow

from autojudge_flows.series.subflows import ingest_cells, report_cells, run_cells
from autojudge_flows.table import Table
from autojudge_tasks.run.parameters import RunSettings, as_options
from autojudge_tasks.tracking.calls import call
from autojudge_tasks.tracking.flow_runs import Tracking


@flow(name="autojudge-table", persist_result=False)
def table_flow(config: str = "paper", settings: RunSettings | None = None) -> Any:
    """Run the paper's variants on each benchmark at hand. The same parameters again resume.

    Args:
        config: A TOML file's path, or the name of one that ships with AutoJudge.
        settings: Keys of a config, which beat the file's.
    """
    with Tracking() as tracking:
        series = call(ingest_cells, lambda: Table.load(config, **as_options(settings))).unwrap()
        run_cells(series, tracking)
        result = call(report_cells, series.folder.path)
        tracking.finished(result, result.summary)
    return tracking.ending()
