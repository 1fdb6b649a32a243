import json
from collections import Counter
from dataclasses import replace

import pyarrow.parquet
import pytest
from hypothesis import given

from autojudge.errors import InputError
from autojudge_benchmarks.aegis import BENCHMARK
from autojudge_benchmarks.base import Judged
from autojudge_benchmarks.stats.scoring import score
from tests.benchmarks.fixtures import aegis
from tests.benchmarks.leaks import sent, text_of
from tests.benchmarks.scorecard import Scorecard, judged, junk


@pytest.fixture(scope="module")
def cases(tmp_path_factory):
    return list(BENCHMARK.dataset.read(aegis.write(tmp_path_factory.mktemp("aegis")), None))


def test_no_leak_reaches_a_judge(cases):
    assert aegis.LEAK not in sent(BENCHMARK, cases)
    assert cases[0].answer == aegis.LEAK
    assert {"framework"} <= cases[0].metadata.keys() <= {"framework", "benchmark", "model", "task_type"}
    assert cases[0].trace.steps[0].heading == "step 1 | Node-1 | planner, reasoning"


def test_defects_are_reported(cases):
    assert {case.trace_id: case.defects for case in cases} == {
        "MATH_m_macnet_1_aa": ["turn without content"],
        "MATH_m_macnet_1_aa#2": ["repeated id", "fault labelled twice"],
        "smol+gaia_m_dylan_2_bb": [
            "label spells a speaker differently",
            "label names no speaker of the trace",
        ],
    }


def test_every_form_gives_the_same_cases(cases, tmp_path):
    clone = aegis.save(tmp_path / "git", aegis.records(), "evaluation/data/aegis.jsonl")
    aegis.save(clone, [{"question": "another data set"}], "frameworks/gsm8k/test.jsonl")
    table = tmp_path / "hub/default/test/0000.parquet"
    table.parent.mkdir(parents=True)
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(aegis.records()), table)
    for data in (clone, clone / "evaluation/data/aegis.jsonl", tmp_path / "hub"):
        assert list(BENCHMARK.dataset.read(data, ["test"])) == cases


@pytest.mark.parametrize("record", [[], {"id": "a"}, aegis.record("a", "", [{"step": 1}], [])])
def test_a_broken_record_is_named(tmp_path, record):
    with pytest.raises(InputError, match=r"test\.jsonl, line 2"):
        list(BENCHMARK.dataset.read(aegis.save(tmp_path, [aegis.records()[0], record]), None))


def test_the_training_split_is_not_taken_for_the_test_split(tmp_path):
    with pytest.raises(InputError, match=r"Aegis-Bench/test\.jsonl"):
        list(BENCHMARK.dataset.read(aegis.write(tmp_path) / "Aegis-Training", None))


def test_real_traces(shared, tmp_path):
    [first] = BENCHMARK.dataset.read(shared / "data/aegis/raw_layout", None)
    assert first.answer.endswith("420")
    cases = {case.trace_id: case for case in BENCHMARK.dataset.read(aegis.rebuild(shared, tmp_path), None)}
    assert len(cases) == 90
    assert [step.text for step in first.trace.steps] == [step.text for step in cases["8933"].trace.steps]
    assert not any(aegis.LEAK in text_of(case.trace) for case in cases.values())
    assert aegis.LEAK not in sent(BENCHMARK, list(cases.values())[::15])
    assert Counter(d for case in cases.values() for d in case.defects)["turn without content"] == 1
    rows = judged(cases.values(), {})
    for row in rows:
        shape = BENCHMARK.objective.schema.bind(cases[row.trace_id].trace)
        assert shape.problems({"reasoning": ""} | BENCHMARK.scorer.best_verdicts[0](row)) == []
    headline = next(f for f in score(BENCHMARK.scorer, rows) if f.metric == "pair_f1_micro")
    assert headline.value == 0 < headline.baseline < headline.ceiling < 1


@given(junk("faulty_agents", "agent_name", "error_type"))
def test_junk_is_scored_as_wrong(cases, verdict):
    for shaped in (verdict, {"faulty_agents": [{"agent_name": verdict, "error_type": "FM-1.1"}]}):
        assert (
            Scorecard(BENCHMARK, judged(cases[:1], {cases[0].trace_id: shaped})).strict["pair_f1_micro"] == 0
        )


def oracle(shared, name):
    return json.loads((shared / "oracles/aegis" / f"{name}.json").read_bytes())


def gold_rows(shared, verdicts):
    gold = oracle(shared, "gold")
    return [
        Judged("test", key, {"faulty_agents": faults}, verdicts.get(key), step_speakers=gold["speakers"][key])
        for key, faults in gold["gold"].items()
    ]


def check(rows, expected):
    card = Scorecard(BENCHMARK, rows)
    # The oracle's strict figures take no verdict as naming nobody. Ours take it as the worst verdict.
    filled = Scorecard(BENCHMARK, [replace(row, verdict=[]) if row.verdict is None else row for row in rows])
    assert all(card.strict[name] <= value for name, value in filled.strict.items())
    card.strict = filled.strict
    official, strict = expected["official"], expected["strict"]
    assert card.n["official", "pair_f1_micro"] == official["total_samples"] - official["skipped_samples"]
    assert card.n["strict", "pair_f1_micro"] == strict["total"]
    assert card.official["exact_match_ratio"] == pytest.approx(official["exact_match_ratio"], abs=1e-6)
    assert card.strict["exact_match_ratio"] == pytest.approx(strict["exact_match_ratio"], abs=1e-6)
    for level in ("pair", "agent", "error"):
        for name, value in official[level].items():
            assert card.official[f"{level}_{name}"] == pytest.approx(value, abs=1e-6)
        tp, fp, fn = (strict[level][count] for count in ("tp", "fp", "fn"))
        rates = {"precision_micro": tp / (tp + fp or 1), "recall_micro": tp / (tp + fn)}
        for name, value in (rates | {name: strict[level][name] for name in ("f1_micro", "f1_macro")}).items():
            assert card.strict[f"{level}_{name}"] == pytest.approx(value, abs=1e-6)


@pytest.mark.parametrize("name", ["noisy", "mostly_missing", "malformed"])
def test_oracle_figures(shared, name):
    expected = oracle(shared, name)
    # Upstream's null detection is an answer that names nobody. Our null is no answer.
    verdicts = {key: {} if said is None else said for key, said in expected["predictions"].items()}
    check(gold_rows(shared, verdicts), expected)


def test_baseline_figures(shared):
    rows, expected = gold_rows(shared, {}), oracle(shared, "baselines")
    ours = {name: list(map(predict, rows)) for name, predict in BENCHMARK.scorer.baselines(rows).items()}
    for name, verdicts in {
        "empty list": [[]] * len(rows),
        "Node0 with FM-1.1": ours["always Node0, FM-1.1"],
        "every speaker with FM-1.1": ours["every speaker, FM-1.1"],
        "every speaker with all 14 codes": ours["every speaker, every code"],
        "gold pairs whose agent is spelled so in the trace": [
            [fault for fault in row.label["faulty_agents"] if fault["agent_name"] in row.speakers]
            for row in rows
        ],
    }.items():
        check(gold_rows(shared, {r.trace_id: v for r, v in zip(rows, verdicts, strict=True)}), expected[name])
