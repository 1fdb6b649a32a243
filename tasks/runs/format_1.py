"""This module reads what was stored in format 1. Files are changed only when their run goes on."""

import json
from pathlib import Path
from typing import Any

import polars as pl

from autojudge.plumbing.environment import redact
from autojudge.plumbing.text import digest
from autojudge_tasks.config import RunConfig, masked
from autojudge_tasks.runs.identity import JudgingSettings, hashed_settings, places

# The hash of the built-in prompts, which were the only ones, and of which a run kept no copy.
PROMPT_HASH = "76c450d826f5c48dbe0b26a712bdd9c77547ed4ba347d40f62081356098a11ca"
# The settings in a table's name, in the order in which they were hashed.
_NAMED = (
    "model meta_model summary_model cascade_model base_url temperature meta_temperature max_tokens reasoning "
    "provider_settings method pool graph max_judges cascade_votes context context_window measurement "
    "benchmark show_answer langfuse limit seed repeats box"
)


def table_name_hash(root: str | None, configs: list[RunConfig]) -> str:
    """Return the eight characters that ended the name of a table with this data folder and these sections."""
    settings = [json.loads(redact(json.dumps(config.as_json()))) for config in configs]
    named = [repr({key: values[key] for key in _NAMED.split()}) for values in settings]
    return digest(json.dumps([PROMPT_HASH, root, *named]))[:8]


def upgrade_manifest(plain: dict[str, Any]) -> dict[str, Any]:
    """Return a run's manifest with its one `identity` split into an identity and a selection."""
    old, settings = plain["identity"], plain["settings"]
    identity = {key: old[key] for key in JudgingSettings.model_fields if key in old and key != "prompts"}
    identity |= hashed_settings(old["base_url"], old["provider_settings"])
    identity |= {"taxonomy": old["taxonomy"], "output_schema": old["schema"]}
    selection = {key: old[key] for key in ("benchmark", "subset", "limit", "seed", "repeats")}
    if settings["benchmark"]:
        selection |= {"data": old["data"], "workspaces": old.get("workspaces")}
    else:
        files = places([Path(path) for path in settings["traces"]], Path(settings["results"]))
        selection["traces"] = [*files, *(["some excluded"] if settings["exclude"] else [])]
    return plain | {"identity": identity, "selection": selection, "settings": masked(settings)}


def upgrade_labels(labels: pl.DataFrame, data_folder: str) -> pl.DataFrame:
    """Return labels.parquet with the columns that it gained."""
    return labels.with_columns(
        **dict.fromkeys(("metadata", "task", "task_hash"), pl.lit(None, pl.String)),
        **dict.fromkeys(("source_random_queue", "random_queue", "fitted"), pl.lit(False)),
        data=pl.lit(Path(data_folder).name),
        source_label=pl.col("label"),
    )


def upgrade_verdicts(verdicts: pl.DataFrame, labels: pl.DataFrame) -> pl.DataFrame:
    """Return verdicts.parquet with the columns that it gained."""
    gained = labels.select("subset", "trace_id", "trace_hash", "metadata", "fitted")
    verdicts = verdicts.with_columns(runners_up=pl.lit(None, pl.String))
    return verdicts.join(gained, on=["subset", "trace_id"], how="left", maintain_order="left")


def upgrade_calls(calls: pl.DataFrame, paid_usd: float | None) -> pl.DataFrame:
    """Return calls.parquet with the columns that it gained.

    The file did not say who paid for a replayed call. The run is taken to have paid for as many of them,
    the last first, as add up to what its manifest says that it paid.
    """
    cost = pl.col("cost_usd").fill_null(0)
    rest = float("inf") if paid_usd is None else paid_usd + 1e-12 - cost.filter(~pl.col("replayed")).sum()
    paid = ~pl.col("replayed") | ((cost * pl.col("replayed")).cum_sum(reverse=True) <= rest)
    return calls.with_columns(
        concessions=pl.lit([], pl.List(pl.String)), paid=paid, batch=pl.lit(None, pl.String)
    )
