import json
import shutil
import tracemalloc
from collections import Counter

import pytest
from hypothesis import given

from autojudge.errors import InputError
from autojudge_benchmarks.agent_reward_bench import BENCHMARK
from autojudge_benchmarks.agent_reward_bench.scorer import official_number
from autojudge_benchmarks.stats.scoring import score
from tests.benchmarks.fixtures import agent_reward_bench as fixture
from tests.benchmarks.fixtures.agent_reward_bench import GPT, LEAK, QWEN
from tests.benchmarks.leaks import sent, text_of
from tests.benchmarks.scorecard import Scorecard, judged, junk

FIRST = f"cleaned/webarena/{GPT}/{GPT}_on_webarena/webarena.1.json"


@pytest.fixture
def data(tmp_path):
    return fixture.write(tmp_path)


@pytest.fixture(scope="module")
def cases(tmp_path_factory):
    return list(BENCHMARK.dataset.read(fixture.write(tmp_path_factory.mktemp("web")), None))


def test_a_judge_sees_the_actions_and_the_last_page_and_no_leak(cases):
    assert LEAK not in sent(BENCHMARK, cases)
    assert cases[0].trace.task == "What is in my cart?"
    assert {step.id: step.text for step in cases[0].trace.steps} == {
        0: f"url: http://shop.example/0\nreasoning: {GPT} will open the cart.\naction: click('12')",
        1: "url: http://shop.example/1\nprevious action failed: TimeoutError: 12 is hidden\n"
        "action: send_msg_to_user('Two kettles')",
        2: "url: http://shop.example/2\nfinal page:\nRootWebArea 'Page 2'",
    }
    assert QWEN in text_of(cases[1].trace)


def test_the_test_split_with_its_first_annotator(cases):
    assert [(c.subset, c.trace_id.split("/")[1], c.label["success"], c.defects) for c in cases] == [
        ("webarena", "webarena.1", "Successful", ["second annotator, who disagrees on success"]),
        ("webarena", "webarena.1", "Unsuccessful", []),
        ("webarena", "webarena.2", "Unsuccessful", ["label is Unsure"]),
        ("visualwebarena", "visualwebarena.resized.4", "Successful", []),
        ("assistantbench", "assistantbench.improved.validation.5", "Unsuccessful", []),
        ("workarena", "workarena.servicenow.sort-list", "Successful", []),
        ("workarena++", "workarena.servicenow.order-l2", "Unsuccessful", []),
    ]
    shape = BENCHMARK.objective.schema.bind(cases[0].trace)
    assert shape.problems({"reasoning": ""} | cases[0].label) == []


def test_data_may_be_a_folder_or_file_inside(data, cases):
    for inside in ("cleaned", "data", "data/annotations.csv"):
        assert list(BENCHMARK.dataset.read(data / inside, None)) == cases
    assert list(BENCHMARK.dataset.read(data / "cleaned/webarena", None)) == cases[:3]
    assert list(BENCHMARK.dataset.read(data / FIRST, None)) == cases[:1]


def test_without_splits_every_case_says_so(data):
    (data / "data/splits.csv").unlink()
    cases = list(BENCHMARK.dataset.read(data, ["webarena"]))
    assert [case.defects[0] for case in cases] == ["no splits.csv, so the dev split is included"] * 4


def test_absent_and_broken_trajectories(data):
    whole = (data / FIRST).read_text()
    for broken in (whole[:-9], "", "[]", '{"goal": "g", "steps": [{}]}', "version https://git-lfs"):
        (data / FIRST).write_text(broken)
        with pytest.raises(InputError, match=r"webarena\.1\.json"):
            list(BENCHMARK.dataset.read(data, None))
    (data / FIRST).unlink()
    case = next(BENCHMARK.dataset.read(data, None))
    assert (case.trace, case.error) == (None, f"{FIRST} is absent")
    shutil.rmtree(data / "cleaned")
    with pytest.raises(InputError, match="cleaned/"):
        list(BENCHMARK.dataset.read(data, None))


def test_a_large_file_is_not_held_whole(data):
    record = fixture.trajectory("webarena", GPT, "webarena.1")
    record["steps"] = [record["steps"][0] | {"num": num, "axtree": "x" * 200_000} for num in range(100)]
    (data / FIRST).write_text(json.dumps(record), encoding="utf-8-sig")
    tracemalloc.start()
    case = next(BENCHMARK.dataset.read(data, None))
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert len(case.trace.steps) == 100
    assert peak < (data / FIRST).stat().st_size / 4


@given(junk("success", "side", "optimal", "loop", "<success>", "</success>"))
def test_junk_is_scored(cases, answer):
    for verdict in (answer, {"optimal": answer}):
        card = Scorecard(BENCHMARK, judged(cases[:2], {cases[0].trace_id: verdict}))
        assert card.n["strict", "success_accuracy"] == 2
        assert card.strict["success_accuracy"] <= 0.5


@pytest.fixture(scope="module")
def labels(shared):
    return list(BENCHMARK.dataset.read_labels(shared / "data/agent_reward_bench", None))


def oracle(shared, name):
    return json.loads((shared / "oracles/agent_reward_bench" / f"{name}.json").read_bytes())


def replies(given):
    """Upstream reads a null response as "n/a" to every question. Our null is its absent file."""
    abstention = dict.fromkeys(("success", "side", "optimal", "loop"), "n/a")
    return {key: abstention if reply is None else reply for key, reply in given["replies"].items()}


def test_real_labels_and_their_baselines(labels):
    assert len(labels) == 1302
    sizes = Counter(case.subset for case in labels if case.label)
    assert [sizes[subset] for subset in BENCHMARK.dataset.subsets] == [310, 276, 108, 64, 348]
    figures = score(BENCHMARK.scorer, judged(labels, {}))
    baselines = {(f.subset, f.metric): f.baseline for f in figures if f.protocol == "strict"}
    for key, percent in {
        ("webarena", "success_precision"): 38.4,
        ("all", "success_precision"): 26.7,
        ("all", "success_f1"): 42.1,
        ("all", "success_accuracy"): 73.3,
        ("all", "side_f1"): 12.2,
        ("all", "loop_f1"): 69.1,
        ("all", "optimal_accuracy"): 36.7,
    }.items():
        assert 100 * baselines[key] == pytest.approx(percent, abs=0.05)


@pytest.mark.parametrize(
    "name", ["noisy", "always_positive", "missing_and_malformed", "abstain_on_all_but_five"]
)
def test_official_figures(shared, labels, name):
    given = oracle(shared, name)
    rows = judged(labels, replies(given))
    questions = {"Success": "success", "Side Effect": "side", "Repetition": "loop", "Optimality": "optimal"}
    agents = {
        "All": "",
        "Claude 3.7 Sonnet": "claude",
        "Llama 3.3": "Llama",
        "GPT-4o": "gpt-4o",
        "Qwen2.5-VL": "Qwen",
    }
    for expected in given["official"]["test"]:
        subset, question = expected["benchmark"].lower(), questions[expected["category"]]
        chosen = [
            r for r in rows if subset in ("overall", r.subset) and agents[expected["agent"]] in r.trace_id
        ]
        card = Scorecard(BENCHMARK, chosen)
        assert card.n["official", f"{question}_accuracy"] == expected["total"]
        scale, rounding = (1, 0.000051) if question == "optimal" else (100, 0.06)
        for metric in {"accuracy", "precision", "recall", "f1", "npv", "tnr"} & expected.keys():
            assert scale * card.official[f"{question}_{metric}"] == pytest.approx(
                expected[metric], abs=rounding
            )


def test_abstaining_is_perfect_officially_and_poor_strictly(shared, labels):
    card = Scorecard(BENCHMARK, judged(labels, replies(oracle(shared, "abstain_on_all_but_five"))))
    assert card.official["success_f1"] == 1
    assert card.strict["success_precision"] < 0.01


def test_official_answer_parsing(shared):
    for answer, expected in oracle(shared, "answer_parsing").items():
        assert official_number(answer) == (None if expected == "ValueError" else expected), answer
