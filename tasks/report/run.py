"""This module gathers what a run's page says about its figures, its cost and its failures."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from autojudge_benchmarks.base import Scorer
from autojudge_tasks.report.accounts import accounts
from autojudge_tasks.runs.folder import Manifest, RunFolder
from autojudge_tasks.runs.scores import QUALITY

Row = dict[str, Any]


def run_view(folder: RunFolder, scorer: Scorer) -> dict[str, Any]:
    manifest, figures = folder.manifest(), folder.read("metrics").to_dicts()
    main = headline(figures, scorer.headline)
    groups: defaultdict[str, defaultdict[str, list[Row]]] = defaultdict(lambda: defaultdict(list))
    for figure in figures:
        groups["headline" if figure in main else _group(figure)][figure["subset"]].append(figure)
    calls = folder.read("calls")
    return {
        "manifest": manifest,
        "summary": manifest.summary,
        "scorer": scorer,
        "subject": bundled.title if (bundled := manifest.bundled_benchmark) else manifest.benchmark,
        "how": _how(manifest),
        "figures": groups,
        "tokens": calls.select("input_tokens", "cached_tokens", "output_tokens").sum().row(0, named=True),
        "served_models": calls["served_model"].drop_nulls().unique().sort().to_list(),
        **accounts([folder]),
    }


def _how(manifest: Manifest) -> dict[str, Any]:
    """Return the run's identity and selection, with masked settings in place of their hashes."""
    shown = {key: manifest.settings[key] for key in ("base_url", "provider_settings")}
    return dict(manifest.identity) | shown | manifest.selection.model_dump(exclude_defaults=True)


def headline(figures: Sequence[Row], names: Sequence[str]) -> list[Row]:
    """Return the strict figures of these names; if there are none, those of the scorer's first metric."""
    strict = [figure for figure in figures if _group(figure) == "strict"]
    named = [figure for figure in strict if figure["metric"] in names]
    return named or [figure for figure in strict if figure["metric"] == strict[0]["metric"]]


def _group(figure: Row) -> str:
    if figure["metric"] in QUALITY:
        return "quality"
    return "length" if "/length:" in figure["metric"] else str(figure["protocol"])
