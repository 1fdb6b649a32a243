"""A run's figures, from its folder alone: the benchmark's metrics, and the quality of the judging."""

import json
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import combinations
from typing import Any

import polars as pl

from autojudge_benchmarks.base import Benchmark, Judged, Metric
from autojudge_benchmarks.stats import metrics
from autojudge_benchmarks.stats.scoring import Figure, score
from autojudge_tasks.folder import COLUMNS, RunFolder, as_judged
from autojudge_tasks.parquet import writing

QUALITY = ("quotations_verified", "findings_citing_label", "repeat_agreement", "escalated")
# Fixed bands of characters, so that runs on different data can be set side by side.
LENGTHS = {"under_10k": 0, "10k_to_50k": 10_000, "50k_to_250k": 50_000, "over_250k": 250_000}


def score_run(folder: RunFolder) -> list[Figure]:
    benchmark, rows = folder.benchmark(), folder.judged()
    return [*score(benchmark, rows), *_by_length(folder, benchmark, rows), *_quality(folder, benchmark)]


def save_scores(folder: RunFolder) -> list[Figure]:
    figures = score_run(folder)
    with writing(folder.file("metrics"), COLUMNS["metrics"]) as rows:
        for figure in figures:
            rows.add(vars(figure))
    return figures


def _by_length(folder: RunFolder, benchmark: Benchmark, rows: list[Judged]) -> Iterator[Figure]:
    lengths = folder.read("labels").select("subset", "trace_id", "characters").iter_rows()
    band_of = {
        (subset, trace_id): [band for band, least in LENGTHS.items() if characters >= least][-1]
        for subset, trace_id, characters in lengths
    }

    def headline(rows: Sequence[Judged]) -> Iterator[Metric]:
        return (m for m in benchmark.scorer(rows) if m.protocol == "strict" and m.name in benchmark.headline)

    for band in LENGTHS:
        within = [row for row in rows if band_of[row.subset, row.trace_id] == band]
        for figure in score(replace(benchmark, scorer=headline), within):
            yield replace(figure, metric=f"{figure.metric}/length:{band}")


def _quality(folder: RunFolder, benchmark: Benchmark) -> list[Figure]:
    """Of labelled and unlabelled rows alike."""
    cited: defaultdict[tuple[Any, ...], list[list[dict[str, Any]]]] = defaultdict(list)
    findings = folder.read("findings").filter(pl.col("error").is_null())
    for *key, evidence in findings.select("subset", "trace_id", "repeat", "evidence").iter_rows():
        cited[tuple(key)].append(
            [{"step": e["step"], "verified": e["verified"]} for e in json.loads(evidence)]
        )

    rows, facts = [], {}
    gists: defaultdict[tuple[str, str], list[str]] = defaultdict(list)
    verdicts = (
        folder.read("verdicts").drop("pool", "graph").join(folder.read("labels"), on=["subset", "trace_id"])
    )
    for row in verdicts.iter_rows(named=True):
        judged = as_judged(row, json.loads(row["verdict"] or "null"), row["repeat"])
        by_judge = cited[judged.subset, judged.trace_id, judged.repeat]
        checks = [
            item["verified"] for items in (*by_judge, json.loads(row["evidence"] or "[]")) for item in items
        ]
        labelled = {str(step) for step in benchmark.labelled_steps(judged.label)} if row["label"] else set()
        citing = [any(str(item["step"]) in labelled for item in items) for items in by_judge if labelled]
        escalated = [] if row["escalated"] is None else [row["escalated"]]
        facts[judged.subset, judged.trace_id, judged.repeat] = [checks, citing, escalated]
        if judged.verdict is not None:
            gists[judged.subset, judged.trace_id].append(
                json.dumps(benchmark.gist_of(judged.verdict), sort_keys=True)
            )
        rows.append(judged)

    def scorer(rows: Sequence[Judged]) -> Iterator[Metric]:
        agreeing = [[a == b for a, b in combinations(gists[row.subset, row.trace_id], 2)] for row in rows]
        checks, citing, escalated = zip(
            *(facts[row.subset, row.trace_id, row.repeat] for row in rows), strict=True
        )
        for name, trials in zip(QUALITY, (checks, citing, agreeing, escalated), strict=True):
            if any(tried := [bool(row) for row in trials]):
                hits, totals = [sum(row) for row in trials], [len(row) for row in trials]
                yield metrics.ratio(name, hits, totals, included=tried, better="neither")

    return score(replace(benchmark, scorer=scorer, baselines=lambda rows: {}, best_verdict=None), rows)
