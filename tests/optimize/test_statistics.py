import json
import random

import pytest

from autojudge_benchmarks import registry
from autojudge_benchmarks.base import Judged
from autojudge_flows.optimize.scoring import Attempt, paired_test, row_score
from autojudge_flows.optimize.splits import Example, split


def example(number, task, label=None):
    case = {"subset": "all", "trace_id": f"t{number}", "label": json.dumps({"kind": label})}
    return Example(case, f"task {task}", f"content {number}")


def test_splits_are_seeded_stratified_and_keep_a_task_together():
    examples = [example(n, n // 2, "rare" if n < 20 else "usual") for n in range(100)]
    splits = split(examples, ["kind"], 0, ())

    assert [len(part) for part in splits] == [30, 30, 40]
    assert [sum(e.label["kind"] == "rare" for e in part) for part in splits] == [6, 6, 8]
    assert sum(len({e.task for e in part}) for part in splits) == 50
    assert split(examples[::-1], ["kind"], 0, ()) == splits != split(examples, ["kind"], 1, ())


@pytest.mark.parametrize("per_task", [1, 5])
def test_noise_is_seldom_a_gain_even_when_the_traces_of_a_task_move_together(per_task):
    rng, examples = random.Random(0), [example(n, n // per_task) for n in range(12 * per_task)]

    def noise():
        right = {e.task: rng.random() < 0.5 for e in examples}
        return [Attempt(e, [], [], [right[e.task]]) for e in examples]

    assert sum(paired_test(noise(), noise()).improvement for _ in range(200)) <= 10


def test_a_verdict_that_is_partly_right_gets_part_of_the_score():
    scorer, label = registry.load("sample").scorer, {"agent": "a", "step": 1}
    verdicts = [label, {"agent": "a", "step": 0}, {"agent": "b", "step": 0}, None]
    rows = [Judged("test", "t", label, verdict, 0, [0, 1], ["b", "a"]) for verdict in verdicts]
    assert [row_score(scorer, row) for row in rows] == [1, 0.5, 0, 0]
