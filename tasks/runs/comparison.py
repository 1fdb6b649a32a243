"""This module tests whether two runs on the same traces really differ, from their folders alone."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from autojudge.errors import InputError
from autojudge_benchmarks.base import Judged, Scorer
from autojudge_benchmarks.stats.paired import Difference, Flip, compare, flipped
from autojudge_benchmarks.stats.scoring import POOLED
from autojudge_tasks.runs.folder import Manifest, RunFolder


@dataclass(frozen=True)
class Comparison:
    differences: list[Difference]  # of several subsets together, as "all", and then of each
    flips: list[Flip]
    incomplete: list[str]  # a reason for each run that is; then no difference counts as real

    @property
    def regressed(self) -> bool:
        return any(difference.regression for difference in self.differences)


def compare_runs(
    baseline: RunFolder, candidate: RunFolder, metrics: Sequence[str] | None = None
) -> Comparison:
    """Compare the named strict metrics, or the headline ones. Raise InputError if runs cannot be paired."""
    manifests = baseline.manifest(), candidate.manifest()
    if mismatch := _mismatch(*manifests):
        raise InputError(f"{baseline.path} and {candidate.path} cannot be compared: {mismatch}")
    scorer = replace(baseline.scorer(), pooled=False)
    old, new = baseline.judged(), candidate.judged()
    if not old:
        raise InputError(f"{baseline.path} has no labels, so neither run can be called the better")

    # A change spread over the subsets shows only in all together, and one that another subset makes up
    # for only in its own. Each family of two-sided tests calls noise a regression about 2.5% of the time.
    differences = compare(scorer, old, new, metrics)
    if len({row.subset for row in old}) > 1:
        differences = compare(scorer, _pooled(old), _pooled(new), metrics) + differences

    incomplete = [
        f"{folder.path} is incomplete: {reason}"
        for folder, manifest in zip((baseline, candidate), manifests, strict=True)
        if (reason := manifest.summary.why_incomplete)
    ]
    if incomplete:
        differences = [replace(found, regression=False, improvement=False) for found in differences]
    return Comparison(differences, flipped(scorer, old, new), list(dict.fromkeys(incomplete)))


def difference_in(
    scorer: Scorer, baseline: Sequence[Judged], candidate: Sequence[Judged], metric: str
) -> Difference:
    """Return one test of one strict metric, over all these rows together."""
    (found,) = compare(replace(scorer, pooled=False), _pooled(baseline), _pooled(candidate), [metric])
    return found


def _mismatch(old: Manifest, new: Manifest) -> str | None:
    if old.benchmark != new.benchmark:
        return f"they judged different data ({old.benchmark} and {new.benchmark})"
    if old.data.hash != new.data.hash:
        return (
            f"they judged different data ({old.data.traces} and {new.data.traces} traces); "
            "give both the same data, subset, limit and seed"
        )
    return "they have different labels" if old.data.labels_hash != new.data.labels_hash else None


def _pooled(rows: Sequence[Judged]) -> list[Judged]:
    return [replace(row, subset=POOLED, trace_id=repr((row.subset, row.trace_id))) for row in rows]
