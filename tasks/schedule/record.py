"""This module closes a firing: it tests the figures against the baseline, and adds them to the history."""

import json
import os
from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from typing import Any

from autojudge.errors import InputError
from autojudge.plumbing.text import to_json
from autojudge.schemas.json_schema import MARK
from autojudge_benchmarks.base import Judged, Metric, Scorer
from autojudge_benchmarks.stats import metrics
from autojudge_benchmarks.stats.paired import Difference
from autojudge_benchmarks.stats.scoring import POOLED, score
from autojudge_tasks.runs.comparison import compare_runs
from autojudge_tasks.runs.folder import RunFolder
from autojudge_tasks.schedule.history import Firing, History
from autojudge_tasks.schedule.plan import Schedule, runs_in

Row = dict[str, Any]


def record(schedule: Schedule, history: History, firing: Firing) -> None:
    """Add a firing that has ended to the history. Until the manifest is saved, a crash leaves it open."""
    runs = runs_in(schedule.folder.path / firing.name)
    runs = {name: run for name, run in runs.items() if run.file("metrics").exists()}
    labelled = {name: run for name, run in runs.items() if run.read("labels")["label"].is_not_null().any()}
    history.gated = not schedule.config.langfuse and (bool(labelled) if runs else history.gated)

    differences: dict[str, list[Difference]] = {}
    try:
        history.baseline = schedule.baseline(history) if history.gated else None
        if firing.status == "complete" and history.baseline not in (None, firing.name):
            differences = _compare(labelled, runs_in(schedule.folder.path / str(history.baseline)))
            firing.baseline = history.baseline
    except InputError as error:
        firing.note = firing.note or f"it could not be compared with the baseline: {error}"
    firing.regressions = [
        _sentence(name, found) for name, every in differences.items() for found in every if found.regression
    ]

    about = {"firing": firing.name, "started": firing.started, "complete": firing.status == "complete"}
    rows = [
        about | {"run": name, "folder": os.path.relpath(run.path, schedule.folder.path)} | row
        for name, run in runs.items()
        for row in _rows(run, differences.get(name, []), labelled=name in labelled)
    ]
    firing.ended = datetime.now(UTC)
    schedule.folder.put(firing, rows)
    schedule.folder.save(history)


def _compare(runs: dict[str, RunFolder], twins: dict[str, RunFolder]) -> dict[str, list[Difference]]:
    comparisons = {name: compare_runs(twins[name], run) for name, run in runs.items() if name in twins}
    if not comparisons:
        raise InputError("it is gone, or has none of this firing's runs")
    if reasons := [reason for comparison in comparisons.values() for reason in comparison.incomplete]:
        raise InputError(reasons[0])
    return {name: comparison.differences for name, comparison in comparisons.items()}


def _sentence(run: str, found: Difference) -> str:
    where = ", ".join(filter(None, [run, found.subset]))
    change = f"from {found.baseline:.3f} to {found.candidate:.3f}"
    return f"{found.metric} ({where}) went {change}, p = {found.p_adjusted:.2g}"


def _rows(run: RunFolder, differences: Sequence[Difference], *, labelled: bool) -> Iterator[Row]:
    manifest = run.manifest()
    about = {
        "served_models": ", ".join(sorted(run.read("calls")["served_model"].drop_nulls().unique())) or None,
        "benchmark": manifest.benchmark,
        "traces": manifest.data.traces,
        "cost_usd": manifest.summary.cost_usd,
    }
    tested = {(found.subset, found.metric): found for found in differences}
    for figure in _headline(run) if labelled else _shares(run):
        row = about | figure
        if found := tested.get((figure["subset"], figure["metric"])):
            row |= {
                "reference": found.baseline,
                "difference": found.difference,
                "difference_low": found.ci_low,
                "difference_high": found.ci_high,
                "p_adjusted": found.p_adjusted,
                "regression": found.regression,
            }
        yield row


def _headline(run: RunFolder) -> list[Row]:
    """Return the headline figures, also of several subsets together, since the gate tests that."""
    scorer, rows = run.scorer(), run.judged()
    figures = score(replace(scorer, pooled=len({row.subset for row in rows} - {POOLED}) > 1), rows)
    return [vars(f) for f in figures if f.protocol == "strict" and f.metric in scorer.headline]


def _shares(run: RunFolder) -> list[Row]:
    """Return the share of verdicts with each value of the yes-or-no and enum fields."""
    fields = run.manifest().verdict_schema.fields
    choices = [(name, value) for name, field in fields.items() for value in _values(field)]

    def shares(rows: Sequence[Judged]) -> Iterator[Metric]:
        given = [row.verdict is not None for row in rows]
        for name, value in choices:
            hits = [row.verdict is not None and _has(row.verdict.get(name), value) for row in rows]
            label = value if isinstance(value, str) else to_json(value)
            yield metrics.share(f"{name}={label}", hits, included=given, better="neither")
        if not choices:
            yield metrics.share("coverage", given, better="neither")

    verdicts = run.read("verdicts").select("subset", "trace_id", "verdict", "repeat").iter_rows()
    rows = [Judged(subset, key, {}, json.loads(text or "null"), n) for subset, key, text, n in verdicts]
    return [vars(figure) for figure in score(Scorer(metrics=shares), rows)]


def _values(field: Any) -> list[Any]:
    """Return the values that a field or its items can take. False is left out, being the rest of true."""
    if not isinstance(field, dict) or MARK in field:
        return []
    if "enum" in field:
        return list(field["enum"])
    if "boolean" in (kind if isinstance(kind := field.get("type"), list) else [kind]):
        return [True]
    parts = [field.get("items"), *field.get("anyOf", ()), *field.get("oneOf", ())]
    return [value for part in parts for value in _values(part)]


def _has(said: Any, value: Any) -> bool:
    return bool(said == value or (isinstance(said, list) and value in said))
