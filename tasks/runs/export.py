"""This module writes a run's files from the store. Any moment will do: what is not judged yet is pending."""

from collections import Counter
from collections.abc import Iterable
from typing import Any

from autojudge.plumbing.text import to_json
from autojudge.records import Call, Evidence, Outcome, total
from autojudge.store.outcomes import RowKey
from autojudge_tasks.manifests import Summary
from autojudge_tasks.parquet import RowWriter, writing
from autojudge_tasks.runs.folder import COLUMNS
from autojudge_tasks.runs.outcomes import as_replayed, batch_key
from autojudge_tasks.runs.run import Run
from autojudge_tasks.runs.scores import save_scores


class _Bill:
    """This writes each call once, however many rows used it, so that the rows' costs add up to the bill."""

    def __init__(self, rows: RowWriter, about: dict[str, str], paid: set[str]) -> None:
        self._rows, self._about, self._paid = rows, about, paid
        self.seen: set[str] = set()
        self.replayed = 0
        self.saved: float | None = 0.0

    def add(self, calls: Iterable[Call]) -> float | None:
        """Write the calls that are new, and return what they cost."""
        costs = []
        for call in calls:
            if call.id not in self.seen:
                self.seen.add(call.id)
                self._rows.add(dict(call) | self._about | {"paid": call.id in self._paid})
                self.replayed += call.replayed
                self.saved = total([self.saved, call.saved_usd if call.cached_tokens else 0])
                costs.append(call.cost_usd)
        return total(costs)


def write_files(run: Run) -> None:
    """Write all of the run's Parquet files and its manifest."""
    write_rows(run)
    save_scores(run.folder)


def write_rows(run: Run, stopped: str | None = None) -> None:
    """Write the labels, calls, findings and verdicts, and then the manifest that sums them up."""
    folder, ledger = run.folder, run.store.ledger
    names = {"run": run.job.run, "benchmark": run.job.source.name}
    hashes = run.cases.hashes()
    batches = dict.fromkeys(map(batch_key, range(run.job.config.repeats)))
    costs: dict[RowKey, float | None] = {}

    run.save_labels()
    with writing(folder.file("calls"), COLUMNS["calls"]) as calls:
        bill = _Bill(calls, names, {call.id for call in ledger.paid_by(run.payer.run)})
        for key, trace_hash in (batches | hashes).items():
            outcome = run.outcomes.get(key, trace_hash)
            outcome = as_replayed(outcome) if outcome and key in run.skipped else outcome
            costs[key] = bill.add(outcome.calls if outcome else ())
        # No outcome lists these: faulty replies before a resume, and the work on pending or changed rows.
        for call in ledger.paid_by(run.payer.run):
            key = RowKey(call.subset, call.trace_id or "", call.repeat)
            costs[key] = total([costs.get(key, 0), bill.add([call])])

    tally: Counter[str] = Counter()
    sharing = Counter(key.repeat for key in hashes)
    with (
        writing(folder.file("findings"), COLUMNS["findings"]) as findings,
        writing(folder.file("verdicts"), COLUMNS["verdicts"]) as verdicts,
    ):
        for key, trace_hash in hashes.items():
            outcome = run.outcomes.get(key, trace_hash)
            shared = costs[batch_key(key.repeat)]
            cost = total([costs[key], shared and shared / sharing[key.repeat]])
            keys = names | key._asdict()
            row = _verdict_row(run, key, outcome) if outcome else {"status": "pending"}
            case = run.cases[key]
            about = {column: case[column] for column in ("metadata", "fitted")}
            verdicts.add(keys | row | about | {"cost_usd": cost, "trace_hash": trace_hash})
            for finding in outcome.findings if outcome else ():
                findings.add(keys | dict(finding) | {"evidence": _evidence(finding.evidence)})
            tally.update([row["status"], *["lost_to_outage"] * (row.get("cause") == "outage")])

    summary = Summary(
        **dict[str, Any](tally),
        **vars(ledger.spending(run.payer.run)),
        calls=len(bill.seen),
        replayed=bill.replayed,
        cost_usd=total(costs.values()),
        saved_usd=bill.saved,
        stopped=stopped,
        waiting=run.store.batches.waiting(run.payer.run),
    )
    run.save_manifest(summary)


def _verdict_row(run: Run, key: RowKey, outcome: Outcome) -> dict[str, Any]:
    as_json = {"verdict": outcome.verdict, "pool": outcome.pool, "graph": outcome.graph}
    return (
        dict(outcome)
        | {column: None if value is None else to_json(value) for column, value in as_json.items()}
        | {"evidence": _evidence(outcome.evidence), "runners_up": _evidence(outcome.runners_up)}
        | {"right": run.is_right(key, outcome)}
    )


def _evidence(evidence: list[Evidence]) -> str:
    return to_json([item.model_dump() for item in evidence])
