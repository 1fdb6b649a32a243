import json
from collections import Counter

import pytest
from hypothesis import given

from autojudge.errors import InputError
from autojudge.workspace.requirements import Requirement
from autojudge_benchmarks.devai import BENCHMARK
from autojudge_benchmarks.devai.reader import assignment, released
from autojudge_benchmarks.stats.scoring import score
from tests.benchmarks.fixtures import devai
from tests.benchmarks.fixtures.devai import LEAK, PLOT, SORT
from tests.benchmarks.leaks import sent
from tests.benchmarks.scorecard import Scorecard, judged, junk

SUBSETS = {"MetaGPT": "metagpt", "GPT-Pilot": "gpt_pilot", "OpenHands": "openhands"}


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return devai.write(tmp_path_factory.mktemp("devai"))


@pytest.fixture(scope="module")
def cases(data):
    return list(BENCHMARK.dataset.read(data, None))


def test_only_runs_with_a_workspace_are_judged_and_they_see_no_leak(data, cases):
    assert [(case.subset, case.trace_id, len(case.trace.steps)) for case in cases] == [
        ("openhands", PLOT, 1),
        ("openhands", SORT, 0),
    ]
    assert all(case.trace.task == devai.QUERY for case in cases)
    assert LEAK not in sent(BENCHMARK, cases)
    plot = assignment(data, "openhands", PLOT)
    assert (plot.workspace / "src/load.py").is_file()
    assert plot.requirements[2] == Requirement(2, "The plot has a title.", (1, 2))
    with pytest.raises(InputError, match="no MetaGPT workspace"):
        list(BENCHMARK.dataset.read(data, ["metagpt"]))


@pytest.mark.parametrize("inside", ["benchmark", "benchmark/judgment", "benchmark/judgment/OpenHands"])
def test_data_may_be_a_folder_inside(data, cases, inside):
    assert list(BENCHMARK.dataset.read(data / inside, None)) == cases


@pytest.mark.parametrize("folder", ["judgment/OpenHands/human_as_a_judge", "trajectories/OpenHands"])
@pytest.mark.parametrize("text", ["{", "{}", '{"query": "", "requirements": [{}]}'])
def test_a_broken_file_is_named(tmp_path, folder, text):
    (devai.write(tmp_path) / "benchmark" / folder / f"{PLOT}.json").write_text(text)
    with pytest.raises(InputError, match=f"{folder}/{PLOT}"):
        list(BENCHMARK.dataset.read(tmp_path, None))


def test_unverified_is_no_verdict_and_ids_decide_the_pairing(cases):
    said = [(2, "met"), (1, "unverified"), (0, "met"), (9, "met")]
    verdict = {"requirements": [{"id": key, "reason": "", "verdict": word} for key, word in said]}
    assert BENCHMARK.objective.schema.bind(cases[0].trace).problems(verdict) == []
    card = Scorecard(BENCHMARK, judged(cases[:1], {PLOT: verdict}))
    assert card.official == {"agreement": 1}
    assert score(BENCHMARK.scorer, judged(cases[:1], {PLOT: verdict}))[0].coverage == 2 / 3
    expected = {
        **dict.fromkeys(("agreement", "pass_rate", "requirement_coverage", "met_confirmed"), 2 / 3),
        **dict.fromkeys(("no_verdict", "false_met", "met_with_prerequisites"), 1),
        "agreement/category:Performance Metrics": 0,
        "agreement/category:Uncategorized": 1,
        "agreement/prerequisites:yes": 0.5,
        "agreement/prerequisites:no": 1,
    }
    assert {name: card.strict[name] for name in expected} == pytest.approx(expected)


@given(junk("requirements", "id", "verdict", "met"))
def test_junk_is_scored(cases, verdict):
    assert Scorecard(BENCHMARK, judged(cases, {PLOT: verdict})).strict["no_verdict"] >= 3


@pytest.fixture(scope="module")
def labels(shared):
    return list(BENCHMARK.dataset.read_labels(shared / "data/devai", None))


def test_real_files(shared, labels):
    assert len(labels) == 165
    [case] = BENCHMARK.dataset.read(shared / "data/devai", None)
    assert case.trace.step_ids == list(range(34))
    assert len(assignment(shared / "data/devai", case.subset, case.trace_id).requirements) == 7
    defects = Counter(defect for case in labels for defect in case.defects)
    assert defects["requirement is its own prerequisite"] == defects["category misspelt"] == 3
    assert defects["summary contradicts the verdicts"] == 1


def oracle(shared, name):
    return json.loads((shared / "oracles/devai" / f"{name}.json").read_bytes())


def rows_of(labels, developer, verdicts):
    return judged([case for case in labels if case.subset == SUBSETS[developer]], verdicts)


def check(rows, expected):
    card, strict = Scorecard(BENCHMARK, rows), expected["strict"]
    assert card.official["agreement"] == pytest.approx(expected["official"]["accuracy_4dp"], abs=5e-5)
    assert card.n["official", "agreement"] == expected["official"]["tasks"]
    figures = {name: strict[name] for name in ("false_met", "false_not_met", "no_verdict", "human_met")} | {
        "agreement": strict["agreement_pct"] / 100,
        "kappa": strict["kappa_on_answered"],
        "judge_shift": strict["judge_shift_pct"] / 100,
        "met": strict["judge_met"],
        "met_confirmed": strict["both_met"] / strict["judge_met"] if strict["judge_met"] else None,
        "pass_rate": strict["judge_met"] / strict["total"],
        "requirement_coverage": 1 - strict["no_verdict"] / strict["total"],
        "met_with_prerequisites": strict["judge_met_with_direct_prerequisites"],
        "tasks_solved": strict["judge_tasks_solved"],
    }
    if strict["no_verdict"]:
        # The oracle gives these over the answered requirements. We count no verdict as the wrong one.
        errors = figures.pop("false_met") + figures.pop("false_not_met") + strict["no_verdict"]
        assert card.strict["false_met"] + card.strict["false_not_met"] == errors
        assert card.strict["kappa"] < figures.pop("kappa")
        assert card.strict["met_confirmed"] <= figures.pop("met_confirmed")
        assert card.strict["judge_shift"] >= figures.pop("judge_shift") - 1e-6
    assert {name: card.strict[name] for name in figures} == pytest.approx(figures, abs=1e-6)
    return card.strict


@pytest.mark.parametrize("developer", SUBSETS)
def test_the_released_verdicts(shared, labels, developer):
    expected = oracle(shared, "released_verdicts")[developer]
    verdicts = {key: v for (s, key), v in released(shared / "data/devai").items() if s == SUBSETS[developer]}
    rows = rows_of(labels, developer, verdicts)
    strict = check(rows, expected)
    assert strict["human_met_with_prerequisites"] == expected["human"]["met_with_direct_prerequisites"]
    assert strict["human_tasks_solved"] == expected["human"]["tasks_solved"]
    for part in ("false_met/category:", "false_met/prerequisites:"):
        assert sum(value for name, value in strict.items() if name.startswith(part)) == strict["false_met"]
    agreement = score(BENCHMARK.scorer, rows)[0]
    assert (agreement.metric, agreement.baseline_name) == ("agreement", "always not met")


@pytest.mark.parametrize("developer", SUBSETS)
def test_synthetic_and_constant_verdicts(shared, labels, developer):
    for name in ("noisy", "malformed"):
        expected = oracle(shared, f"{developer}_{name}")
        verdicts = {
            task: {"requirements": [{"id": at, "verdict": value} for at, value in enumerate(values)]}
            for task, values in expected["predictions"].items()
        }
        check(rows_of(labels, developer, verdicts), expected)
        check(rows_of(labels, developer, expected["predictions"]), expected)
    rows = rows_of(labels, developer, {})
    for name, expected in oracle(shared, "baselines")[developer].items():
        verdicts = dict(
            zip(
                (row.trace_id for row in rows), map(BENCHMARK.scorer.baselines(rows)[name], rows), strict=True
            )
        )
        check(rows_of(labels, developer, verdicts), expected)
