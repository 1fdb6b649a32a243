"""Deal labelled traces into the training, validation and test splits."""

import json
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

from autojudge.errors import InputError
from autojudge.plumbing.text import digest
from autojudge_tasks.ingest.spec import RunSpec
from autojudge_tasks.run.fitted import text_hash
from autojudge_tasks.run.wording import counted

SHARES = {"test": 0.4, "train": 0.3, "validation": 0.3}
FEWEST_LABELS = 30
# Even if all of five tasks improve, that is p = 0.0625.
FEWEST_TASKS = {"test": 6, "train": 3, "validation": 3}


@dataclass(frozen=True, eq=False)
class Example:
    """An example is a labelled trace. `case` is its row of labels.parquet, and the others are hashes."""

    case: dict[str, Any]
    task: str
    content: str

    @property
    def key(self) -> tuple[str, str]:
        """Return the subset and the trace id."""
        return self.case["subset"], self.case["trace_id"]

    @cached_property
    def label(self) -> dict[str, Any]:
        return dict(json.loads(self.case["label"]))


class Splits(NamedTuple):
    """The proposer learns from `train`, `validation` chooses the winner, and `test` judges that choice."""

    train: list[Example]
    validation: list[Example]
    test: list[Example]


def labelled_examples(spec: RunSpec) -> Iterator[Example]:
    """Yield the run's traces that have a label to score and text to judge."""
    fields = set(spec.source.scorer.scored_fields)
    for case in spec.cases.drop_nulls("label").iter_rows(named=True):
        scored = spec.config.benchmark or fields & set(json.loads(case["label"]))
        if scored and (trace := spec.dataset.trace(case)) and trace.has_text:
            content, task = text_hash(trace), trace.task.casefold().split()
            yield Example(case, digest(task) if task else content, content)


def split(examples: Sequence[Example], fields: Sequence[str], seed: int, fitted: Collection[str]) -> Splits:
    """Deal out whole tasks, so that each split gets its share of every subset and label.

    `fields` are the scored parts of a label. A task with a trace in `fitted` stays out of the test split.
    """
    if len(examples) < FEWEST_LABELS:
        raise InputError(
            f"too few labels: a search needs at least {FEWEST_LABELS} labelled traces, "
            f"and there are {len(examples)}"
        )
    tasks = defaultdict(list)
    for example in sorted(examples, key=lambda example: example.key):
        tasks[example.task].append(example)

    def stratum(example: Example) -> str:
        scored = {name: example.label[name] for name in fields if name in example.label}
        return json.dumps(scored or example.label, sort_keys=True)

    def place(task: list[Example]) -> tuple[str, str, str]:
        return task[0].key[0], digest([seed, sorted(map(stratum, task))]), digest([seed, task[0].task])

    # Like tasks stand side by side, and each goes to the split that is furthest behind its share.
    dealt: dict[str, list[Example]] = {name: [] for name in SHARES}
    for task in sorted(tasks.values(), key=place):
        seen = any(example.content in fitted for example in task)
        allowed = [name for name in SHARES if not (seen and name == "test")]
        dealt[min(allowed, key=lambda name: (len(dealt[name]) + len(task) / 2) / SHARES[name])] += task

    for name, fewest in FEWEST_TASKS.items():
        if (count := len({example.task for example in dealt[name]})) < fewest:
            unseen = " that the starting guidelines were not fitted on" * bool(fitted)
            raise InputError(
                f"too few labels: traces of one task stay together, so the {name} split would have "
                f"{counted(count, 'task')}, and it needs {fewest}; label traces of more tasks{unseen}"
            )
    return Splits(**{name: sorted(part, key=lambda example: example.key) for name, part in dealt.items()})
