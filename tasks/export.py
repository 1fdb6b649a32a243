"""Writing a run's Parquet files from the store. Any moment will do: what is not judged yet is pending."""

from collections import Counter
from collections.abc import Iterable
from typing import Any

from autojudge.plumbing.text import to_json
from autojudge.records import Call, Evidence, Outcome, total
from autojudge.store.outcomes import RowKey
from autojudge_tasks.folder import COLUMNS, Summary, as_judged
from autojudge_tasks.job import Job
from autojudge_tasks.judging import batch_key
from autojudge_tasks.parquet import Rows, writing
from autojudge_tasks.run import Run


class _Bill:
    """Writes each call once, however many rows used it, so that the rows' costs add up to the bill."""

    def __init__(self, rows: Rows, benchmark: str) -> None:
        self._rows = rows
        self._benchmark = benchmark
        self.seen: set[str] = set()
        self.replayed = 0
        self.saved: float | None = 0.0

    def add(self, calls: Iterable[Call]) -> float | None:
        costs = []
        for call in calls:
            if call.id not in self.seen:
                self.seen.add(call.id)
                self._rows.add(dict(call) | {"benchmark": self._benchmark})
                self.replayed += call.replayed
                self.saved = total([self.saved, call.saved_usd if call.cached_tokens else 0])
                costs.append(call.cost_usd)
        return total(costs)


def export(run: Run) -> Summary:
    job, store, run_id = run.job, run.store, run.payer.run
    folder, name = job.folder, job.benchmark.name
    repeats = range(job.config.repeats)
    costs: dict[RowKey, float | None] = {}

    with writing(folder.file("calls"), COLUMNS["calls"]) as calls:
        bill = _Bill(calls, name)
        for key in (*map(batch_key, repeats), *job.row_keys()):
            outcome = store.outcomes.get(run_id, key)
            costs[key] = bill.add(outcome.calls if outcome else ())
        # No outcome lists these: faulty replies before a resume, and the work begun on pending rows.
        for call in store.ledger.paid_by(run_id):
            key = RowKey(call.subset, call.trace_id or "", call.repeat)
            costs[key] = total([costs.get(key, 0), bill.add([call])])

    tally: Counter[str] = Counter()
    with (
        writing(folder.file("findings"), COLUMNS["findings"]) as findings,
        writing(folder.file("verdicts"), COLUMNS["verdicts"]) as verdicts,
    ):
        for key in job.row_keys():
            outcome = store.outcomes.get(run_id, key)
            shared = costs[batch_key(key.repeat)]
            cost = total([costs[key], shared and shared / len(job.cases)])
            keys = {"benchmark": name, **key._asdict()}
            row = _verdict_row(job, key, outcome) if outcome else {"status": "pending"}
            verdicts.add(keys | row | {"cost_usd": cost})
            for finding in outcome.findings if outcome else ():
                findings.add(keys | dict(finding) | {"evidence": _evidence(finding.evidence)})
            tally.update([row["status"], *["lost_to_outage"] * (row.get("cause") == "outage")])

    return Summary(
        **dict[str, Any](tally),
        **vars(store.ledger.spending(run_id)),
        calls=len(bill.seen),
        replayed=bill.replayed,
        cost_usd=total(costs.values()),
        saved_usd=bill.saved,
    )


def is_right(job: Job, key: RowKey, outcome: Outcome) -> bool | None:
    """None without a label. A row with no verdict is wrong."""
    case = job.case(key)
    if case["label"] is None:
        return None
    return outcome.verdict is not None and bool(
        job.benchmark.is_right(as_judged(case, outcome.verdict, key.repeat))
    )


def _verdict_row(job: Job, key: RowKey, outcome: Outcome) -> dict[str, Any]:
    as_json = {"verdict": outcome.verdict, "pool": outcome.pool, "graph": outcome.graph}
    return (
        dict(outcome)
        | {column: None if value is None else to_json(value) for column, value in as_json.items()}
        | {"evidence": _evidence(outcome.evidence), "right": is_right(job, key, outcome)}
    )


def _evidence(evidence: list[Evidence]) -> str:
    return to_json([item.model_dump() for item in evidence])
