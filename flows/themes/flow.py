"""The flow that finds a run's themes. The same call again replays what was paid for."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from prefect import flow
from pydantic import SecretStr

from autojudge.errors import RunStopped
from autojudge.plumbing.files import disk_errors
from autojudge.plumbing.interrupts import run_to_its_end, with_graceful_stop
from autojudge.records import total
from autojudge.standalone import standalone_gateway
from autojudge_flows.themes.failures import find_failures
from autojudge_flows.themes.sorting import Assignment, Sorter
from autojudge_tasks.report.run import write_report
from autojudge_tasks.report.themes import verdicts_hash
from autojudge_tasks.run.config import RunConfig
from autojudge_tasks.run.folder import COLUMNS, RunFolder
from autojudge_tasks.run.manifests import Summary, check_unlocked
from autojudge_tasks.run.parameters import RunSettings, as_options
from autojudge_tasks.run.parquet import writing
from autojudge_tasks.run.wording import counted
from autojudge_tasks.tracking.flow_runs import Tracking

# By default, the verdicts go to the model that made them, and to no other server.
_FROM_THE_RUN = ("model", "base_url", "good", "prices", "timeout", "retry_wait", "concurrency")
_OF_ITS_MODEL = ("temperature", "max_tokens", "reasoning", "context_window", "provider_settings")


@flow(name="autojudge-themes", persist_result=False)
def themes_flow(run: Path, settings: RunSettings | None = None) -> Any:
    """Name a run's commonest failures, and count them. The same parameters again resume.

    Args:
        run: The run's folder.
        settings: Keys of a config, which beat the run's own.
    """
    with Tracking() as tracking:
        folder, caller = RunFolder(run), tracking.caller
        config = caller.given or themes_config(folder, as_options(settings))
        summary = run_to_its_end(_find_themes(folder, config, caller.watcher.warn))
        if not summary.stopped:
            write_report(run)
        tracking.finished(summary, summary)
    return tracking.ending()


def themes_config(folder: RunFolder, options: Mapping[str, Any]) -> RunConfig:
    """Return the options, laid over the run's own model, server, prices, `good` and results folder."""
    settings = folder.manifest().settings
    same_model = options.get("model") in (None, settings["model"])
    values = {key: settings.get(key) for key in (*_FROM_THE_RUN, *_OF_ITS_MODEL * same_model)}
    # The manifest has only the names of headers.
    extra = values.get("provider_settings") or {}
    values["provider_settings"] = {key: value for key, value in extra.items() if key != "extra_headers"}
    config = RunConfig.of(values | {"results": folder.data_folder().parent}, options)
    return config.model_copy(update={"store": SecretStr(config.store_location)})


async def _find_themes(folder: RunFolder, config: RunConfig, say: Callable[[str], None]) -> Summary:
    """Sort the run's failed traces into themes, and write themes.parquet unless that stops early."""
    with disk_errors():
        check_unlocked(folder.path)
    manifest, failures, of_verdicts = (
        folder.manifest(),
        find_failures(folder, config.good),
        verdicts_hash(folder),
    )
    about = {"run": manifest.run, "benchmark": manifest.benchmark, "verdicts_hash": of_verdicts}
    if not failures:
        _write(folder, about, [], {})
        return Summary()

    async with standalone_gateway(config, [config.model], f"themes-{manifest.id}", say) as gateway:
        say(f"Finding the themes of {counted(len(failures), 'failed trace')} with {config.model}.")
        sorter, stopped = Sorter(gateway, say), None
        try:
            assigned = await with_graceful_stop(sorter.sort(failures), gateway.stop, say)
            _write(folder, about, assigned, sorter.descriptions)
        except RunStopped as reason:
            stopped = str(reason)
    calls = {call.id: call for call in reversed(sorter.calls)}.values()
    cost, replayed = total(call.cost_usd for call in calls), sum(call.replayed for call in calls)
    return Summary(calls=len(calls), replayed=replayed, cost_usd=cost, stopped=stopped)


def _write(
    folder: RunFolder, about: dict[str, str], assigned: Sequence[Assignment], descriptions: Mapping[str, str]
) -> None:
    with disk_errors(), writing(folder.file("themes"), COLUMNS["themes"]) as rows:
        for failure, theme, chosen in assigned:
            step, quote = failure.quotations[chosen][:2] if failure.quotations else (failure.step, None)
            keys = {"subset": failure.subset, "trace_id": failure.trace_id, "repeat": failure.repeat}
            rows.add(
                about
                | keys
                | {"theme": theme, "description": descriptions[theme], "step": step, "quote": quote}
            )
