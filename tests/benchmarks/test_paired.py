from dataclasses import replace

import numpy as np
import pytest
from scipy.stats import binomtest, permutation_test

from autojudge.errors import InputError
from autojudge_benchmarks.base import Judged
from autojudge_benchmarks.registry import load
from autojudge_benchmarks.stats import metrics
from autojudge_benchmarks.stats.paired import Flip, compare, flipped

ATTRIBUTION = load("sample")
NUMBERS = replace(
    ATTRIBUTION,
    headline=["mean"],
    scorer=lambda rows: [metrics.mean("mean", [row.verdict for row in rows], better="lower")],
)


def run(*repeats):
    """Each repeat says which traces have the right step. The agent is always right."""
    return [
        Judged("test", f"{n:03}", {"agent": "A", "step": 1}, {"agent": "A", "step": int(right)}, repeat)
        for repeat, rights in enumerate(repeats)
        for n, right in enumerate(rights)
    ]


def numbers(values):
    return [Judged("test", str(n), {}, value) for n, value in enumerate(values)]


def step(baseline, candidate):
    return compare(ATTRIBUTION, baseline, candidate, ["step_accuracy"])[0]


WORSE, BETTER = [True] * 40 + [False] * 60, [True] * 48 + [False] * 52


def test_fixing_8_of_100_and_breaking_none_is_an_improvement():
    agent, found = compare(ATTRIBUTION, run(WORSE), run(BETTER))
    assert (found.baseline, found.candidate, found.n, found.fixed, found.broke) == (0.4, 0.48, 100, 8, 0)
    assert (round(found.p_value, 4), found.p_adjusted) == (0.0078, 2 * found.p_value)
    assert 0 < found.ci_low < found.difference == pytest.approx(0.08)
    assert (found.improvement, found.regression) == (True, False)
    assert (agent.difference, agent.p_adjusted, agent.improvement, agent.regression) == (0, 1, False, False)
    assert step(run(BETTER), run(WORSE)).regression


@pytest.mark.parametrize(("fixed", "broke"), [(1, 0), (5, 5), (3, 12), (700, 600)])
def test_one_repeat_is_mcnemars_exact_test(fixed, broke):
    found = step(run([False] * fixed + [True] * broke), run([True] * fixed + [False] * broke))
    assert found.p_value == pytest.approx(binomtest(fixed, fixed + broke).pvalue)


def test_repeats_are_not_more_evidence():
    assert step(run(WORSE, WORSE), run(BETTER, BETTER, BETTER)) == step(run(WORSE), run(BETTER))


def test_other_metrics_and_uneven_repeats_agree_with_scipy():
    draw = np.random.default_rng(0)
    old, new = draw.random((2, 10)) < 0.3, draw.random((3, 10)) < 0.7
    shares = old.mean(axis=0), new.mean(axis=0)
    expected = permutation_test(shares, lambda a, b: np.mean(b - a), permutation_type="samples").pvalue
    assert step(run(*old), run(*new)).p_value == pytest.approx(expected)
    assert compare(NUMBERS, *map(numbers, shares))[0].p_value == pytest.approx(expected)


def test_a_rise_is_a_regression_where_lower_is_better():
    [found] = compare(NUMBERS, numbers([0] * 20 + [1] * 5), numbers([1] * 20 + [0] * 5))
    assert (found.regression, found.fixed) == (True, None)
    assert found.p_value == pytest.approx(binomtest(5, 25).pvalue, abs=0.002)


def test_one_subset_pooled_is_not_corrected_for_twice():
    own, pooled = compare(replace(ATTRIBUTION, pooled=True), run(WORSE), run(BETTER), ["step_accuracy"])
    assert pooled == replace(own, subset="all")
    assert own.p_adjusted == own.p_value


def test_flipped_traces_come_with_their_shares_of_right_repeats():
    found = flipped(ATTRIBUTION, run([True, True, False]), run([True, False, False], [True, True, False]))
    assert found == [Flip("test", "001", 1, 0.5)]


def test_runs_on_different_data_and_unknown_metrics_are_refused():
    with pytest.raises(InputError, match=r"different traces: 1 .* test/099"):
        step(run(WORSE), run(WORSE[:-1]))
    with pytest.raises(InputError, match="different labels"):
        step(run(WORSE), [replace(row, label={"agent": "B", "step": 1}) for row in run(WORSE)])
    with pytest.raises(InputError, match="no strict metric 'f1'; there are agent_accuracy"):
        compare(ATTRIBUTION, run(WORSE), run(WORSE), ["f1"])


def test_paired_intervals_cover_about_95_percent():
    hits = replace(NUMBERS, scorer=lambda rows: [metrics.share("mean", [row.verdict for row in rows])])
    draw = np.random.default_rng(2)
    covered = []
    for _ in range(400):
        ease = draw.uniform(0, 0.9, 100)
        [found] = compare(hits, numbers(draw.random(100) < ease), numbers(draw.random(100) < ease + 0.1))
        covered.append(found.ci_low - 1e-9 <= 0.1 <= found.ci_high + 1e-9)
    assert 0.92 <= np.mean(covered) <= 0.98
