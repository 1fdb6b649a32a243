"""Which traces are new to a schedule that watches an agent, and whether they are enough for its gate.

A firing takes all that no complete firing took. So what an undecided or incomplete one took is taken
again, and the ledger replays its answers.
"""

from autojudge_flows.configs import Work, specs_of
from autojudge_flows.schedule.baseline import Runs, runs_in
from autojudge_flows.schedule.history import History, HistoryFolder
from autojudge_tasks.run.wording import counted

# With so many on each side, the gate on one rate catches a fall of 50 points about four times in five.
# The number is fixed beforehand, so that each trace is tested once: a look at every arrival would
# raise more false alarms.
ENOUGH_TRACES = 20


def contents(work: Work) -> set[str]:
    """Return the content hashes of the traces that a firing takes, those outside its sample included."""
    return {content for spec in specs_of(work) for content in spec.population["content_hash"]}


def settled(folder: HistoryFolder, history: History) -> set[str]:
    """Return the content hashes of the traces that complete firings took."""
    taken, found = folder.taken(), set[str]()
    for name in reversed([firing.name for firing in history.firings if firing.status == "complete"]):
        if name in taken:
            found.update(taken[name])
        elif runs := runs_in(folder.path / name):  # It judged its whole source afresh.
            return found.union(*(run.read("labels", "content_hash")["content_hash"] for run in runs.values()))
    return found


def why_undecided(runs: Runs) -> str | None:
    """Return which run has too few traces to be gated or to be a baseline, in words, or None."""
    for name, run in runs.items():
        manifest = run.manifest()
        # A smaller limit is the user's choice, and more traces would not change it.
        enough = min(ENOUGH_TRACES, manifest.settings["limit"] or ENOUGH_TRACES)
        if (traces := manifest.data.traces) < enough:
            return (
                f"{name or 'it'} has {counted(traces, 'new trace')}, and the gate needs {enough}, "
                "so the next scheduled run takes them too"
            )
    return None
