"""This module scores a run from its folder alone: the benchmark's metrics, and the quality of the judging."""

import json
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import combinations
from typing import Any

import polars as pl

from autojudge_benchmarks.base import Judged, Metric, Scorer
from autojudge_benchmarks.stats import metrics
from autojudge_benchmarks.stats.scoring import Figure, score
from autojudge_tasks.parquet import writing
from autojudge_tasks.runs.folder import COLUMNS, RunFolder, as_judged

QUALITY = ("quotations_verified", "findings_citing_label", "repeat_agreement", "escalated")
# Fixed bands of characters, so that runs on different data can be set side by side.
LENGTHS = {"under_10k": 0, "10k_to_50k": 10_000, "50k_to_250k": 50_000, "over_250k": 250_000}


def score_run(folder: RunFolder) -> list[dict[str, Any]]:
    """Return the rows of the run's metrics.parquet, worked out from its other files."""
    scorer, rows = folder.scorer(), folder.judged()
    figures = [*score(scorer, rows), *_by_length(folder, scorer, rows), *_quality(folder, scorer)]
    return as_rows(folder.manifest().benchmark, figures)


def as_rows(benchmark: str, figures: Iterable[Figure]) -> list[dict[str, Any]]:
    """Return figures as rows of metrics.parquet."""
    return [{"benchmark": benchmark, **vars(figure)} for figure in figures]


def save_scores(folder: RunFolder) -> list[dict[str, Any]]:
    """Write the run's metrics.parquet, and return its rows."""
    figures = score_run(folder)
    with writing(folder.file("metrics"), COLUMNS["metrics"]) as rows:
        for figure in figures:
            rows.add(figure)
    return figures


def _by_length(folder: RunFolder, scorer: Scorer, rows: list[Judged]) -> Iterator[Figure]:
    lengths = folder.read("labels").select("subset", "trace_id", "characters").iter_rows()
    band_of = {
        (subset, trace_id): [band for band, least in LENGTHS.items() if characters >= least][-1]
        for subset, trace_id, characters in lengths
    }

    def headline(rows: Sequence[Judged]) -> Iterator[Metric]:
        return (m for m in scorer.metrics(rows) if m.protocol == "strict" and m.name in scorer.headline)

    for band in LENGTHS:
        within = [row for row in rows if band_of[row.subset, row.trace_id] == band]
        for figure in score(replace(scorer, metrics=headline), within):
            yield replace(figure, metric=f"{figure.metric}/length:{band}")


def _quality(folder: RunFolder, scorer: Scorer) -> list[Figure]:
    """Return the figures about the judging itself, over labelled and unlabelled rows alike."""
    cited: defaultdict[tuple[Any, ...], list[list[dict[str, Any]]]] = defaultdict(list)
    findings = folder.read("findings").filter(pl.col("error").is_null())
    for *key, evidence in findings.select("subset", "trace_id", "repeat", "evidence").iter_rows():
        cited[tuple(key)].append(
            [{"step": e["step"], "verified": e["verified"]} for e in json.loads(evidence)]
        )

    rows, facts = [], {}
    scored_parts: defaultdict[tuple[str, str], list[str]] = defaultdict(list)
    verdicts = (
        folder.read("verdicts").drop("pool", "graph").join(folder.read("labels"), on=["subset", "trace_id"])
    )
    for row in verdicts.iter_rows(named=True):
        judged = as_judged(row, json.loads(row["verdict"] or "null"), row["repeat"])
        by_judge = cited[judged.subset, judged.trace_id, judged.repeat]
        checks = [
            item["verified"] for items in (*by_judge, json.loads(row["evidence"] or "[]")) for item in items
        ]
        labelled = {str(step) for step in scorer.labelled_steps(judged.label)} if row["label"] else set()
        citing = [any(str(item["step"]) in labelled for item in items) for items in by_judge if labelled]
        escalated = [] if row["escalated"] is None else [row["escalated"]]
        facts[judged.subset, judged.trace_id, judged.repeat] = [checks, citing, escalated]
        if judged.verdict is not None:
            scored_parts[judged.subset, judged.trace_id].append(
                json.dumps(scorer.scored_part(judged.verdict), sort_keys=True)
            )
        rows.append(judged)

    def quality(rows: Sequence[Judged]) -> Iterator[Metric]:
        agreeing = [
            [a == b for a, b in combinations(scored_parts[row.subset, row.trace_id], 2)] for row in rows
        ]
        checks, citing, escalated = zip(
            *(facts[row.subset, row.trace_id, row.repeat] for row in rows), strict=True
        )
        for name, trials in zip(QUALITY, (checks, citing, agreeing, escalated), strict=True):
            if any(tried := [bool(row) for row in trials]):
                hits, totals = [sum(row) for row in trials], [len(row) for row in trials]
                yield metrics.ratio(name, hits, totals, included=tried, better="neither")

    return score(replace(scorer, metrics=quality, baselines=lambda rows: {}, best_verdicts=()), rows)
