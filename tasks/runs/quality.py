"""These figures describe the judging itself, such as its quotations, and not the agent that was judged."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import combinations
from typing import Any

import polars as pl

from autojudge.methods.candidates import named_step, step_fields
from autojudge_benchmarks.base import Judged, Metric, Predictor, Scorer
from autojudge_benchmarks.scorers.verdicts import always, step_id
from autojudge_benchmarks.stats import metrics
from autojudge_tasks.runs.folder import RunFolder

QUALITY = ("quotations_verified", "findings_citing_label", "repeat_agreement", "escalated")
TOP_THREE = "step_in_top_3"


def quality_scorer(folder: RunFolder, scorer: Scorer, rows: Sequence[Judged]) -> Scorer:
    """Return the scorer of the figures that `QUALITY` names, for any of these rows, labelled or not."""
    cited: defaultdict[tuple[Any, ...], list[list[dict[str, Any]]]] = defaultdict(list)
    findings = folder.read("findings").filter(pl.col("error").is_null())
    for *key, evidence in findings.select("subset", "trace_id", "repeat", "evidence").iter_rows():
        cited[tuple(key)].append(
            [{"step": e["step"], "verified": e["verified"]} for e in json.loads(evidence)]
        )
    verdicts = _by_row(folder, "evidence", "escalated")

    facts = {}
    scored_parts: defaultdict[tuple[str, str], list[str]] = defaultdict(list)
    for row in rows:
        by_judge, (evidence, escalated) = cited[_key(row)], verdicts[_key(row)]
        checks = [item["verified"] for items in (*by_judge, json.loads(evidence or "[]")) for item in items]
        labelled = {str(step) for step in scorer.labelled_steps(row.label)} if row.label else set()
        citing = [any(str(item["step"]) in labelled for item in items) for items in by_judge if labelled]
        facts[_key(row)] = [checks, citing, [] if escalated is None else [escalated]]
        if row.verdict is not None:
            part = json.dumps(scorer.scored_part(row.verdict), sort_keys=True)
            scored_parts[row.subset, row.trace_id].append(part)

    def quality(rows: Sequence[Judged]) -> Iterator[Metric]:
        agreeing = [
            [a == b for a, b in combinations(scored_parts[row.subset, row.trace_id], 2)] for row in rows
        ]
        checks, citing, escalated = zip(*(facts[_key(row)] for row in rows), strict=True)
        for name, trials in zip(QUALITY, (checks, citing, agreeing, escalated), strict=True):
            if any(tried := [bool(row) for row in trials]):
                hits, totals = [sum(row) for row in trials], [len(row) for row in trials]
                yield metrics.ratio(name, hits, totals, included=tried, better="neither")

    return replace(scorer, metrics=quality, baselines=lambda rows: {}, best_verdicts=())


def top_three(folder: RunFolder, scorer: Scorer, rows: Sequence[Judged]) -> tuple[Scorer, list[Judged]]:
    """Return the scorer of `TOP_THREE`, and the rows with their first three steps in place of a verdict.

    There are no rows unless verdicts name one step and the run kept their runners-up.
    """
    schema, runners_up = folder.manifest().verdict_schema, _by_row(folder, "runners_up")

    def labelled(row: Judged) -> set[Any]:
        return {step_id(step) for step in scorer.labelled_steps(row.label)} - {None}

    def shortlisted(row: Judged) -> Judged:
        if row.verdict is None:
            return row
        others = [item["step"] for item in json.loads(runners_up[_key(row)][0] or "[]")]
        return replace(row, verdict=[step_id(s) for s in (named_step(schema, row.verdict), *others[:2])])

    def measure(rows: Sequence[Judged]) -> Iterator[Metric]:
        if any(included := [bool(labelled(row)) for row in rows]):
            hits = [bool(labelled(row).intersection(row.verdict or ())) for row in rows]
            yield metrics.share(TOP_THREE, hits, included=included)

    def baselines(rows: Sequence[Judged]) -> dict[str, Predictor]:
        counts = Counter(step for row in rows for step in labelled(row))
        steps = sorted(counts, key=lambda step: (-counts[step], str(step)))[:3]
        return {
            "the three commonest steps": always(steps),
            "the first three steps": lambda row: [step_id(step) for step in row.step_ids[:3]],
            "the last three steps": lambda row: [step_id(step) for step in row.step_ids[-3:]],
        }

    kept = len(step_fields(schema)) == 1 and any(text for (text,) in runners_up.values())
    ranking = Scorer(metrics=measure, baselines=baselines, subsets=scorer.subsets, pooled=scorer.pooled)
    return ranking, [shortlisted(row) for row in rows if kept]


def _key(row: Judged) -> tuple[str, str, int]:
    return row.subset, row.trace_id, row.repeat


def _by_row(folder: RunFolder, *columns: str) -> dict[tuple[Any, ...], tuple[Any, ...]]:
    rows = folder.read("verdicts").select("subset", "trace_id", "repeat", *columns).iter_rows()
    return {row[:3]: row[3:] for row in rows}
