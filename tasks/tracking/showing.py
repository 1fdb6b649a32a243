"""What Prefect shows of a run: its name and tags, logs, assets and artifacts. None of it quotes a trace."""

import json
import logging
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from prefect import get_client, get_run_logger
from prefect.assets import Asset, AssetProperties
from prefect.client.schemas.actions import ArtifactCreate
from prefect.context import AssetContext
from prefect.settings import get_current_settings

from autojudge.plumbing.environment import public_url, redact
from autojudge.plumbing.text import digest, one_line
from autojudge_tasks.run.config import RunConfig
from autojudge_tasks.run.manifests import Summary
from autojudge_tasks.run.wording import amount, cost_of_calls, dollars, interval, percent, plain
from autojudge_tasks.tracking.calls import Caller, current_caller, flow_context
from autojudge_tasks.tracking.following import FlowRunWatcher

Figure = Mapping[str, Any]  # a row of metrics.parquet


@contextmanager
def _tolerating_faults() -> Iterator[None]:
    try:
        yield
    except Exception as fault:
        (current_caller() or Caller()).go_on_without_prefect(fault)


def log(message: str, level: int = logging.INFO) -> None:
    """Write a line into the log of the task run or flow run, if there is one."""
    if flow_context():
        get_run_logger().log(level, "%s", plain(redact(message)))


def run_name(text: str) -> str:
    """Return text as the name of a flow run or task run."""
    return one_line(plain(text), 200)


def describe_flow_run(name: str, configs: Iterable[RunConfig], rows: int = 0) -> None:
    """Name one of our flow runs after its folder, tag it by benchmark, method and model, and link to it."""
    context, caller = flow_context(), current_caller()
    if not (context and context.flow_run and caller and isinstance(caller.watcher, FlowRunWatcher)):
        return
    caller.watcher.rows, tags = rows, set(context.flow_run.tags)
    for config in configs:
        source = Path(config.benchmark or "traces").name
        tags |= {f"benchmark:{source}", f"method:{config.method}", f"model:{config.model}"}
    with _tolerating_faults():
        get_client(sync_client=True).update_flow_run(
            context.flow_run.id, name=run_name(name), tags=sorted(map(run_name, tags))
        )
    if (ui := get_current_settings().ui_url) and not context.flow_run.parent_task_run_id:
        caller.watcher.link(f"{public_url(ui)}/runs/flow-run/{context.flow_run.id}")


def materialized(files: Iterable[Path]) -> None:
    """Declare files as the assets that the running task writes. Their paths are not known beforehand."""
    if flow_context() and (assets := AssetContext.get()):
        for file in filter(Path.exists, files):
            path = re.sub(r"[^\w./-]", "_", file.resolve().as_posix(), flags=re.ASCII)[-500:]
            name = run_name(f"{file.parent.name}/{file.name}")
            assets.downstream_assets.add(Asset(key=f"file://{path}", properties=AssetProperties(name=name)))
        assets.update_tracked_assets()


def publish_metrics(name: str, figures: Sequence[Figure]) -> None:
    """Publish all of a run's figures, as a table."""
    if figures:
        _publish("table", "metrics", name, json.dumps(list(map(dict, figures))))


def publish_summary(folder: Path, summary: Summary, figures: Sequence[Figure], conclusion: str = "") -> None:
    """Publish and log the main figures, the cost and the report's path of a run, sweep or table."""
    cost = cost_of_calls(summary.cost_usd, summary.calls, summary.replayed)
    cost += f" Paid: {dollars(summary.paid_usd)}."
    stopped = f" Stopped early: {summary.stopped}." if summary.stopped else ""
    report = folder.resolve() / "report.html"
    log(f"{summary.statuses}.{stopped} {cost} Report: {report}")
    names = ["run", "subset", "protocol", "metric"]
    rows = [[*names, "value", "95% interval", "n", "coverage", "trivial"], ["---"] * 9] + [
        [_escaped(figure[name]) for name in names]
        + [
            amount(figure),
            interval(figure),
            str(figure["n"]),
            percent(figure["coverage"]),
            amount(figure, "baseline"),
        ]
        for figure in figures
    ]
    table = "\n".join(f"| {' | '.join(row)} |" for row in rows) if figures else ""
    parts = [
        _escaped(f"{summary.statuses}.{stopped}"),
        table,
        _escaped(conclusion),
        cost,
        f"Report: {_escaped(report)}",
    ]
    _publish("markdown", "summary", folder.name, "\n\n".join(filter(None, parts)))


def _publish(kind: str, topic: str, name: str, data: str) -> None:
    if (context := flow_context()) and context.flow_run:
        key = "-".join(["autojudge", topic, *re.findall("[a-z0-9]+", name.lower()[:60]), digest(name)[:6]])
        about = f"{topic.title()} of {_escaped(name)}"
        artifact = ArtifactCreate(
            type=kind, key=key, data=data, description=about, flow_run_id=context.flow_run.id
        )
        with _tolerating_faults():
            get_client(sync_client=True).create_artifact(artifact)


def _escaped(value: object) -> str:
    """Return a value as Markdown that shows it as text. An underscore inside a word is harmless."""
    return re.sub(r"[\\`*\[\]<>|&~]|(?<![^\W_])_", r"\\\g<0>", one_line(plain(redact(str(value))), 2000))
