import random
from dataclasses import replace

import numpy as np
import pytest
from scipy.stats import binomtest

from autojudge_benchmarks.base import Judged, Scorer
from autojudge_benchmarks.registry import load
from autojudge_benchmarks.scorers.verdicts import always
from autojudge_benchmarks.stats import metrics
from autojudge_benchmarks.stats.scoring import score, score_rows


def scorer(rows):
    said = np.array([row.verdict is True for row in rows])
    true = np.array([row.label["yes"] for row in rows])
    yield metrics.share("accuracy", [row.verdict == row.label["yes"] for row in rows])
    yield metrics.precision("precision", said & true, said & ~true)
    yield metrics.count("false_alarms", said & ~true, better="lower")
    yield metrics.share("answered", said == true, included=[row.verdict is not None for row in rows])


YES_OR_NO = Scorer(metrics=scorer, baselines=lambda rows: {"yes": always(True), "no": always(False)})


def rows_of(verdicts, labels=None, repeat=0):
    pairs = zip(verdicts, labels or [True] * len(verdicts), strict=True)
    return [Judged("test", str(n), {"yes": yes}, verdict, repeat) for n, (verdict, yes) in enumerate(pairs)]


def figures(rows, benchmark=YES_OR_NO):
    return {figure.metric: figure for figure in score(benchmark, rows)}


def test_a_figure_stands_beside_its_coverage_and_the_best_trivial_predictor():
    found = figures(rows_of([True, True, False, None], [True, False, True, True]))
    accuracy, alarms = found["accuracy"], found["false_alarms"]
    assert (accuracy.value, accuracy.n, accuracy.coverage) == (0.25, 4, 0.75)
    assert (accuracy.baseline, accuracy.baseline_name, accuracy.ceiling) == (0.75, "yes", None)
    assert (alarms.value, alarms.baseline, alarms.baseline_name) == (1, 0, "no")
    assert (found["answered"].value, found["answered"].n) == (1 / 3, 3)


def test_what_is_undefined_is_none():
    found = figures(rows_of([None, None]))
    for figure in (found["precision"], found["answered"]):
        assert (figure.value, figure.ci_low, figure.ci_high) == (None, None, None)
    assert score(YES_OR_NO, []) == []


def test_neither_row_order_nor_identical_repeats_change_a_figure():
    verdicts, labels = [n % 3 > 0 for n in range(60)], [n % 2 > 0 for n in range(60)]
    repeated = [row for repeat in range(3) for row in rows_of(verdicts, labels, repeat)]
    random.Random(0).shuffle(repeated)
    assert figures(repeated) == figures(rows_of(verdicts, labels))


@pytest.mark.parametrize(("hits", "n"), [(0, 1), (1, 1), (0, 50), (50, 50), (2, 58), (3, 6)])
def test_a_share_at_the_extremes_gets_wilsons_interval(hits, n):
    figure = figures(rows_of([True] * hits + [False] * (n - hits)))["accuracy"]
    expected = binomtest(hits, n).proportion_ci(method="wilson")
    assert (figure.ci_low, figure.ci_high) == pytest.approx(tuple(expected))


def test_a_perfect_precision_is_only_as_certain_as_its_positives():
    figure = figures(rows_of([True] * 3 + [False] * 97))["precision"]
    assert figure.ci_low == pytest.approx(binomtest(3, 3).proportion_ci().low, abs=0.02)


def test_pooled_benchmarks_add_all_and_keep_equal_ids_apart():
    rows = [*rows_of([True]), replace(rows_of([False])[0], subset="other")]
    found = [
        f for f in score(replace(YES_OR_NO, pooled=True, subsets=["test"]), rows) if f.metric == "accuracy"
    ]
    assert [(f.subset, f.value, f.n) for f in found] == [("test", 1, 1), ("other", 0, 1), ("all", 0.5, 2)]


@pytest.mark.parametrize(("truth", "repeats"), [(0.1, 1), (0.4, 1), (0.4, 3)])
def test_intervals_cover_about_95_percent(truth, repeats):
    benchmark = replace(YES_OR_NO, metrics=lambda rows: [next(scorer(rows))], baselines=lambda rows: {})
    draw = np.random.default_rng(1)
    covered = []
    for _ in range(400):
        ease = draw.beta(truth, 1 - truth, 58)  # A trace's repeats are strongly correlated.
        rows = [row for r in range(repeats) for row in rows_of((draw.random(58) < ease).tolist(), repeat=r)]
        [figure] = score(benchmark, rows)
        covered.append(figure.ci_low <= truth <= figure.ci_high)
    assert 0.92 <= np.mean(covered) <= 0.98


def test_the_trivial_predictor_is_chosen_on_all_the_labels_and_applied_to_the_sample():
    every = rows_of([True] * 30, [False] * 8 + [True] * 22)
    alone, fitted = score(YES_OR_NO, every[:10])[0], score(YES_OR_NO, every[:10], every)[0]
    assert (alone.baseline_name, alone.baseline) == ("no", 0.8)
    assert (fitted.baseline_name, fitted.baseline, fitted.n) == ("yes", 0.2, 10)


def test_each_protocol_has_its_own_ceiling():
    label = {"agent": "Websurfer", "step": 1}
    rows = [Judged("hand_crafted", "a", label, None, 0, [0, 1], ["human", "WebSurfer"])]
    found = score(load("who_and_when").scorer, rows)
    assert {f.protocol: f.ceiling for f in found if f.metric == "agent_accuracy"} == {
        "strict": 1,
        "official": 0,
    }


def test_the_rows_values_give_back_the_figures():
    rows = rows_of([True, True, False, None], [True, False, True, True])
    values, found = list(score_rows(YES_OR_NO, rows)), figures(rows)
    for name in ("accuracy", "precision", "answered"):
        own = [each for each in values if each.metric == name and each.weight]
        assert np.average([e.value for e in own], weights=[e.weight for e in own]) == found[name].value
    assert [(e.value, e.failed) for e in values if e.metric == "false_alarms"] == [
        (0, False),
        (1, False),
        (0, False),
        (0, True),
    ]
