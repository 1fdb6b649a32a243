"""The manifest.json of a search, which holds all of its results."""

from pathlib import Path
from typing import Any

from pydantic import BaseModel

from autojudge_benchmarks.stats.scoring import Figure
from autojudge_tasks.run.manifests import FORMAT, Summary, read_manifest, validating
from autojudge_tasks.run.wording import counted, p_value, percent

KIND = "optimize"


class Candidate(BaseModel):
    """A candidate is a text of guidelines that was judged on the validation split. Number 0 is the start."""

    number: int
    parents: list[int]  # one for a proposal, and two for a merge
    round: int
    guidelines: str
    validation: Figure
    cost_usd: float | None  # of all the calls that the search had used by then

    @property
    def origin(self) -> str:
        """Return where the candidate came from, in words."""
        if not self.parents:
            return "the starting point"
        how = "merged" if len(self.parents) > 1 else "proposed"
        return f"{how} from {' and '.join(map(str, self.parents))} in round {self.round}"


class Change(BaseModel):
    """A test trace on which the winner scored otherwise than the starting point."""

    subset: str
    trace_id: str
    label: dict[str, Any]
    start: dict[str, Any] | None  # the verdicts
    winner: dict[str, Any] | None


class Comparison(BaseModel):
    """The winner beside the starting point on the test split. Each has its mean score first."""

    start: list[Figure]
    winner: list[Figure]
    difference: float
    ci_low: float
    ci_high: float
    p_value: float
    tasks: int
    gain: bool
    more_labels_needed: int | None
    fixed: list[Change]
    broken: list[Change]


class SearchManifest(BaseModel):
    """Where a search stands. Once `winner` is set, no more candidates are sought."""

    format: int = FORMAT
    kind: str = KIND
    id: str
    name: str
    created: str
    version: str
    benchmark: str
    settings: dict[str, Any]  # without secrets
    fingerprint: str  # a hash of all that decides the search's course
    test_hash: str
    data_folder: str
    splits: dict[str, list[str]]
    rounds: int = 0  # that were finished
    candidates: list[Candidate] = []
    winner: int | None = None
    test: Comparison | None = None
    notices: list[str] = []
    summary: Summary = Summary()

    @classmethod
    def read(cls, folder: Path) -> "SearchManifest":
        """Return the manifest in a search's folder."""
        plain = read_manifest(folder, [KIND], "a search; choose another --name")
        with validating(folder):
            return cls(**plain)

    @property
    def gain(self) -> bool:
        """Return whether the winner beat the starting point on the test split."""
        return bool(self.test and self.test.gain)

    @property
    def guidelines(self) -> str | None:
        """Return the winner's text, if it is a gain."""
        return self.candidates[self.winner].guidelines if self.winner and self.gain else None

    @property
    def conclusion(self) -> str:
        """Return what the search showed, in a sentence or two."""
        if self.summary.stopped or not self.candidates:
            return f"Stopped early: {self.summary.stopped or 'interrupted'}."
        if not (test := self.test):
            return (
                "No gain: no candidate beat the starting point on validation, so the test split was not "
                "judged. There is no difference that more labels could confirm."
            )
        found = (
            f"{percent(test.start[0].value)} to {percent(test.winner[0].value)} on "
            f"{counted(test.start[0].n, 'test trace')} ({100 * test.difference:+.1f} points, 95% interval "
            f"{100 * test.ci_low:+.1f} to {100 * test.ci_high:+.1f}, p {p_value(test.p_value)})"
        )
        if test.gain:
            return f"A gain: the score went from {found}."
        if test.ci_low > 0 and test.more_labels_needed is None:
            advice = "It does not hold without the traces on which the starting point gave no verdict."
        elif test.more_labels_needed is None:
            advice = "No number of labels would make a gain of that."
        elif test.ci_high < 0:
            advice = "The winner is worse, and more labels would not change that."
        else:
            advice = f"A difference of that size would need about {test.more_labels_needed:,} more labels."
        return f"No gain was shown: the score went from {found}. {advice}"
