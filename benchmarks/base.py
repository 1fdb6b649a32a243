"""What a benchmark is made of. It contributes data and scoring, never prompts."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from autojudge.objective import Objective
from autojudge.trace import StepId, Trace
from autojudge.workspace.requirements import Assignment

Array = NDArray[np.float64]
Protocol = Literal["strict", "official"]


@dataclass(frozen=True)
class Case:
    """One record of a data set, split into what a judge may see and what it may not."""

    subset: str
    trace_id: str
    trace: Trace | None  # None when there is no trace to judge; `error` says why
    label: Mapping[str, Any] | None  # any JSON; None when unlabelled
    answer: str | None = None  # the task's right answer, shown to judges only on request
    error: str | None = None
    defects: Sequence[str] = ()  # a short fixed phrase for each kind of flaw that the reader handled


@dataclass(frozen=True)
class Judged:
    """One labelled trace in one repeat, as a scorer sees it."""

    subset: str
    trace_id: str
    label: Mapping[str, Any]
    verdict: Any  # None when there is none; from a predictions file, it may have any shape
    repeat: int = 0
    step_ids: Sequence[StepId] = ()
    step_speakers: Sequence[str] = ()  # the speaker of each step; both are empty without a trace

    @property
    def speakers(self) -> list[str]:
        return list(dict.fromkeys(self.step_speakers))


@dataclass(frozen=True)
class Metric:
    """A figure as a function of counts that add up over rows, so that any one can be resampled."""

    name: str
    protocol: Protocol
    counts: Array  # (rows, k)
    value: Callable[[Array], Array]  # from summed counts (..., k) to the figure (...); NaN if undefined
    included: NDArray[np.bool_] | None = None  # the rows that the figure counts; None means all
    hits: NDArray[np.bool_] | None = None  # each row's outcome, when the figure is a share of yes or no
    better: Literal["higher", "lower", "neither"] = "higher"
    unit: Literal["fraction", "count"] = "fraction"


@dataclass(frozen=True)
class Published:
    """A figure from a paper, as a fraction. We did not measure it."""

    subset: str
    metric: str
    source: str
    value: float


Reader = Callable[[Path, Sequence[str] | None], Iterator[Case]]
Scorer = Callable[[Sequence[Judged]], Iterable[Metric]]
Baselines = Callable[[Sequence[Judged]], Mapping[str, Sequence[Any]]]


@dataclass(frozen=True, kw_only=True)
class Benchmark:
    name: str
    title: str
    folder: Path  # holds taxonomy.md, schema.json and the card, README.md
    subsets: Sequence[str]
    # Yields the cases of the named subsets, or with None of those that are there, one at a time.
    read: Reader
    scorer: Scorer  # is given the rows of one subset
    headline: Sequence[str]  # the strict metrics that summaries show and gates test, the main one first
    scored_fields: Sequence[str]  # the verdict's top-level fields that the headline depends on
    # Whether a verdict is right: what "right" and "wrong" mean in reports.
    is_right: Callable[[Judged], bool]
    # What of a verdict is scored, as JSON. Two verdicts agree when this is equal.
    gist: Callable[[Mapping[str, Any]], Any] | None = None
    baselines: Baselines = lambda rows: {}  # each trivial predictor's verdict for each row
    labelled_steps: Callable[[Mapping[str, Any]], Sequence[StepId]] = lambda label: ()
    # For each row, the best verdict that the trace-bound schema admits.
    best_verdict: Callable[[Judged], Any] | None = None
    pooled: bool = False  # whether metrics also cover all subsets together, as subset "all"
    published: Sequence[Published] = ()
    how_to_get: str = ""  # a sentence or two: what to download, and where to point --data
    # Downloads the named subsets (None: the default ones), and returns the path to give to `read`.
    fetch: Callable[[Sequence[str] | None], Path] | None = None
    revision: str | None = None  # what `fetch` downloads
    read_labels: Reader | None = None  # for scoring alone, where `read` is slow or needs more files
    # Where cases are workspaces: each one's, from the data, subset and trace id. The agent judge judges them.
    assignment: Callable[[Path, str, str], Assignment] | None = None
    # Verdicts that come with the data, by subset and trace id, and a sentence that says whose they are.
    released: Callable[[Path], Mapping[tuple[str, str], Any]] | None = None
    released_notice: str = ""
    version: str = "1"  # change it when `read` gives something else, so that data is ingested again
    notice: str = ""  # printed with every result
    own_objective: Objective | None = field(default=None, repr=False)  # in place of the folder's

    @cached_property
    def objective(self) -> Objective:
        return self.own_objective or Objective.load(self.folder)

    def gist_of(self, verdict: Mapping[str, Any]) -> Any:
        return self.gist(verdict) if self.gist else [verdict.get(field) for field in self.scored_fields]
