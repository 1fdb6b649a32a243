"""Whether one run really differs from another on the same traces, from their folders alone."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from autojudge.errors import InputError
from autojudge_benchmarks.base import Benchmark, Judged
from autojudge_benchmarks.stats.paired import Difference, Flip, compare, flipped
from autojudge_benchmarks.stats.scoring import POOLED
from autojudge_tasks.folder import Manifest, RunFolder, Summary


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
    """In the named strict metrics, or else the headline ones. Raises InputError if they cannot be paired."""
    manifests = baseline.manifest(), candidate.manifest()
    if mismatch := _mismatch(*manifests):
        raise InputError(f"{baseline.path} and {candidate.path} cannot be compared: {mismatch}")
    benchmark = replace(baseline.benchmark(), pooled=False)
    old, new = baseline.judged(), candidate.judged()
    if not old:
        raise InputError(f"{baseline.path} has no labels, so neither run can be called the better")

    # A change spread over the subsets shows only in all together, and one that another subset makes up
    # for only in its own. Each family of two-sided tests calls noise a regression about 2.5% of the time.
    differences = compare(benchmark, old, new, metrics)
    if len({row.subset for row in old}) > 1:
        differences = compare(benchmark, _pooled(old), _pooled(new), metrics) + differences

    incomplete = [
        f"{folder.path} is incomplete: {reason}"
        for folder, manifest in zip((baseline, candidate), manifests, strict=True)
        if (reason := why_incomplete(manifest.summary))
    ]
    if incomplete:
        differences = [replace(found, regression=False, improvement=False) for found in differences]
    return Comparison(differences, flipped(benchmark, old, new), list(dict.fromkeys(incomplete)))


def difference_in(
    benchmark: Benchmark, baseline: Sequence[Judged], candidate: Sequence[Judged], metric: str
) -> Difference:
    """One test of one strict metric, over all these rows together."""
    (found,) = compare(replace(benchmark, pooled=False), _pooled(baseline), _pooled(candidate), [metric])
    return found


def why_incomplete(summary: Summary) -> str | None:
    counts = {"pending": summary.pending, "lost to an outage": summary.lost_to_outage}
    return ", ".join(f"{n} row{'s' * (n != 1)} {state}" for state, n in counts.items() if n) or None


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
