"""A difference's interval and its p-value come from one method."""

from itertools import product

import numpy as np
import pytest
from scipy.stats import binomtest, fisher_exact

from autojudge_benchmarks.stats.intervals import Draws
from autojudge_benchmarks.stats.significance import TEST_DRAWS, drawn_test, share_test


def pairs(fixed, broke, steady):
    return np.repeat([[0.0, 1, 1], [1, 0, 1]], [fixed, broke, steady], axis=1)


@pytest.mark.parametrize("steady", [0, 40])
def test_mcnemars_interval_leaves_out_zero_just_when_his_test_does(steady):
    for fixed, broke in product(range(1, 14), range(5)):
        found = share_test(*pairs(fixed, broke, steady))
        assert found.p_value == pytest.approx(binomtest(fixed, fixed + broke).pvalue)
        assert (found.low > 0) == (found.p_value < 0.05)
        assert found.low < (fixed - broke) / (fixed + broke + steady) <= found.high
        assert share_test(*pairs(broke, fixed, steady)) == (found.p_value, -found.high, -found.low)


@pytest.mark.parametrize("counts", [(8, 0, 92), (6, 0, 14), (1, 3, 46), (0, 0, 20), (9, 2, 0)])
def test_mcnemars_interval_is_that_of_the_bootstrap_with_an_unseen_pair(counts):
    fixed, broke, steady = counts
    draw, found = np.random.default_rng(0), share_test(*pairs(*counts))
    low = draw.dirichlet([fixed, broke + 1, steady], 200_000) @ [1, -1, 0]
    high = draw.dirichlet([fixed + 1, broke, steady], 200_000) @ [1, -1, 0]
    assert found[1:] == pytest.approx((np.quantile(low, 0.025), np.quantile(high, 0.975)), abs=0.004)


@pytest.mark.parametrize(("old", "new"), [((54, 6), (45, 15)), ((900, 100), (6, 4)), ((8, 0), (3, 5))])
def test_without_pairs_the_test_is_fishers(old, new):
    sides = np.repeat([[1, 0, np.nan, np.nan], [np.nan, np.nan, 1, 0]], [*old, *new], axis=1)
    expected = 2 * fisher_exact([old, new], alternative="greater").pvalue
    assert share_test(*sides).p_value == pytest.approx(expected, abs=0.003)


def test_a_drawn_interval_leaves_out_zero_at_the_very_draw_where_p_falls_under_5_percent():
    values = np.arange(TEST_DRAWS, dtype=float)
    found = [drawn_test(Draws(values - shift, values - shift)) for shift in range(990, 1010)]
    assert {(each.p_value < 0.05, each.low > 0) for each in found} == {(True, True), (False, False)}
