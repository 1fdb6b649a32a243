from dataclasses import replace

import numpy as np
import pytest
from scipy.stats import binomtest

from autojudge.errors import InputError
from autojudge_benchmarks.base import Judged
from autojudge_benchmarks.registry import load
from autojudge_benchmarks.stats import metrics
from autojudge_benchmarks.stats.flips import metric_flips
from autojudge_benchmarks.stats.margins import detectable_drop, within_margin
from autojudge_benchmarks.stats.paired import compare, compare_coverage, decide
from tests.benchmarks import simulations

ATTRIBUTION = load("sample").scorer
NUMBERS = replace(
    ATTRIBUTION,
    headline=["mean"],
    metrics=lambda rows: [metrics.mean("mean", [row.verdict for row in rows], better="lower")],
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


def test_uneven_repeats_are_tested_as_each_traces_share():
    draw = np.random.default_rng(0)
    old, new = draw.random((2, 10)) < 0.3, draw.random((3, 10)) < 0.7
    shares = old.mean(axis=0), new.mean(axis=0)
    changes = shares[1] - shares[0]
    unseen = -np.sqrt(np.mean(np.square([*changes[changes != 0], 1])))
    gains = draw.dirichlet(np.ones(11), 200_000) @ [*changes, unseen]
    for found in (step(run(*old), run(*new)), compare(NUMBERS, *map(numbers, shares))[0]):
        assert found.p_value == pytest.approx(2 * np.mean(gains <= 0), abs=0.004)
        assert found.ci_low == pytest.approx(np.quantile(gains, 0.025), abs=0.01)


def test_a_small_loss_on_every_trace_is_shown_and_one_on_a_single_trace_proves_little():
    [every] = compare(NUMBERS, numbers([0.5] * 20), numbers([0.6] * 20))
    [single] = compare(NUMBERS, numbers([0.5] * 20), numbers([0.6] + [0.5] * 19))
    assert (every.regression, single.regression) == (True, False)
    assert 0 < every.ci_low < 0.1 < every.ci_high
    assert single.possible_drop > 0.1


def test_a_rise_is_a_regression_where_lower_is_better():
    [found] = compare(NUMBERS, numbers([0] * 20 + [1] * 5), numbers([1] * 20 + [0] * 5))
    assert (found.regression, found.fixed) == (True, None)
    assert found.p_value == pytest.approx(binomtest(5, 25).pvalue, abs=0.002)


def test_one_subset_pooled_is_not_corrected_for_twice():
    own, pooled = compare(replace(ATTRIBUTION, pooled=True), run(WORSE), run(BETTER), ["step_accuracy"])
    assert pooled == replace(own, subset="all")
    assert own.p_adjusted == own.p_value


def test_runs_on_different_data_and_unknown_metrics_are_refused():
    with pytest.raises(InputError, match=r"different traces: 1 .* test/099"):
        step(run(WORSE), run(WORSE[:-1]))
    with pytest.raises(InputError, match="different labels"):
        step(run(WORSE), [replace(row, label={"agent": "B", "step": 1}) for row in run(WORSE)])
    with pytest.raises(InputError, match="no strict metric 'f1'; there are agent_accuracy"):
        compare(ATTRIBUTION, run(WORSE), run(WORSE), ["f1"])


def test_no_change_is_not_certainty():
    found = step(run([True] * 20), run([True] * 20))
    assert (found.ci_low, found.ci_high) == pytest.approx((-0.168, 0.168), abs=0.015)
    assert found.possible_drop == -found.ci_low


@pytest.mark.parametrize("kind", simulations.KINDS)
def test_paired_intervals_cover_from_20_traces_and_agree_with_the_test(kind):
    assert simulations.paired_coverage(kind, traces=20, trials=100) >= 0.93


def test_a_loss_of_coverage_is_a_regression_and_failed_is_not_wrong():
    old = run([True] * 12)
    new = [replace(row, verdict=None) for row in old[:8]] + run([False] * 12)[8:]
    found = step(old, new)
    assert (found.broke, found.failed, found.baseline_coverage, found.candidate_coverage) == (12, 8, 1, 1 / 3)
    assert compare_coverage(ATTRIBUTION, old, new).regression
    assert compare_coverage(ATTRIBUTION, old[:3], new[:3]).regression
    assert not compare_coverage(ATTRIBUTION, old, new[:1] + old[1:]).regression


def test_many_gates_are_corrected_together():
    gate = step(run(BETTER), run(WORSE))
    quiet = step(run(WORSE), run(WORSE))
    assert decide([gate, *[quiet] * 5])[0].regression
    assert not decide([gate, *[quiet] * 6])[0].regression


def test_flips_are_listed_for_each_metric_at_a_repeat_that_shows_them():
    old = run([True, True, False, True], [True, True, False, True])
    new = run([True, True, False, True], [False, True, True, True])
    new[5] = replace(new[5], verdict=None)
    found = metric_flips(ATTRIBUTION, old, new)
    assert [(f.metric, f.trace_id, f.change, f.candidate, f.candidate_repeat) for f in found] == [
        ("agent_accuracy", "001", "failed", 0.5, 1),
        ("step_accuracy", "000", "wrong", 0.5, 1),
        ("step_accuracy", "001", "failed", 0.5, 1),
        ("step_accuracy", "002", "fixed", 0.5, 1),
    ]


def test_a_cell_is_within_the_margin_only_when_that_is_shown():
    def standings(**cells):
        return within_margin(ATTRIBUTION, {name: run(rights) for name, rights in cells.items()})

    few = standings(best=[True] * 8, cheap=[True] * 3 + [False] * 5, twin=[True] * 8)
    assert (few["cheap"].within, few["cheap"].behind, few["cheap"].traces_needed) == (False, 0.625, None)
    assert not few["twin"].within
    enough = [True] * few["twin"].traces_needed
    assert len(enough) < 90
    assert standings(cheap=[False] * len(enough), twin=enough, best=enough)["twin"].within
    failed = [replace(row, verdict=None) for row in run([False] * 200)]
    assert not within_margin(ATTRIBUTION, {"a": failed, "b": failed})["a"].within


def test_a_cell_that_is_too_bad_is_rarely_passed():
    assert simulations.false_recommendations(traces=60, cells=3, trials=40) <= 0.05


def test_the_drop_that_a_gate_can_detect_is_caught_four_times_in_five():
    draw, rights = np.random.default_rng(0), [True] * 50 + [False] * 50
    drop = detectable_drop(step(run(rights), run([False] * 5 + rights[5:-5] + [True] * 5)))
    outcomes = draw.multinomial(100, [0.05, 0.05 + drop, 0.9 - drop], 400)
    caught = [binomtest(int(broke), int(fixed + broke)).pvalue < 0.05 for fixed, broke, _ in outcomes]
    assert 0.74 <= np.mean(caught) <= 0.9
    assert detectable_drop(step(run([True] * 3), run([True] * 3))) is None
