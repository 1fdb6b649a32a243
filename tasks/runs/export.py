"""This module writes a run's files from the store. Any moment will do: what is not judged yet is pending."""

import sqlite3
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from itertools import chain
from typing import Any

import polars as pl

from autojudge.errors import RunStopped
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
    """This writes each call once, however many rows used it, so that the rows' costs add up to the bill.

    The calls' ids wait in a scratch database, since a run can have millions.
    """

    def __init__(self, rows: RowWriter, about: dict[str, str], ids: sqlite3.Connection, paid: Iterable[Call]):
        self._rows, self._about, self._ids = rows, about, ids
        for table in ("paid", "written"):
            ids.execute(f"CREATE TABLE {table} (id TEXT PRIMARY KEY) WITHOUT ROWID")
        self.unwritten = ids.executemany(
            "INSERT OR IGNORE INTO paid VALUES (?)", ([c.id] for c in paid)
        ).rowcount
        self.calls = self.replayed = 0
        self.saved: float | None = 0.0

    def add(self, calls: Iterable[Call]) -> float | None:
        """Write the calls that are new, and return what they cost."""
        costs = []
        for call in calls:
            if self._ids.execute("INSERT OR IGNORE INTO written VALUES (?)", [call.id]).rowcount:
                paid = bool(self._ids.execute("SELECT 1 FROM paid WHERE id = ?", [call.id]).fetchone())
                self._rows.add(vars(call) | self._about | {"paid": paid})
                self.unwritten -= paid
                self.calls += 1
                self.replayed += call.replayed
                self.saved = total([self.saved, call.saved_usd if call.cached_tokens else 0])
                costs.append(call.cost_usd)
        return total(costs)


@contextmanager
def _scratch_database() -> Iterator[sqlite3.Connection]:
    """Yield a database that goes to a temporary file when it outgrows two megabytes."""
    try:
        with closing(sqlite3.connect("")) as connection:
            yield connection
    except sqlite3.OperationalError as error:
        raise RunStopped(f"a temporary file failed: {error}; nothing paid for is lost: run again") from None


def write_files(run: Run) -> None:
    """Write all of the run's Parquet files and its manifest."""
    write_rows(run)
    save_scores(run.folder)


def write_rows(run: Run, stopped: str | None = None) -> int:
    """Write the labels, calls, findings and verdicts, and then the manifest that sums them up.

    Return how many calls the outcomes list. These come first in calls.parquet.
    """
    folder, ledger = run.folder, run.store.ledger
    names = {"run": run.job.run, "benchmark": run.job.source.name}
    batches = [(batch_key(repeat), None) for repeat in range(run.job.config.repeats)]
    costs: list[float | None] = []  # of the shared pools, and then of the rows
    unlisted: defaultdict[RowKey, float | None] = defaultdict(float)

    run.save_labels()
    with writing(folder.file("calls"), COLUMNS["calls"]) as calls, _scratch_database() as ids:
        bill = _Bill(calls, names, ids, ledger.paid_by(run.payer.run))
        outcomes = run.outcomes.each(chain(batches, run.cases.hashes()))
        for (key, _), outcome in zip(chain(batches, run.cases.hashes()), outcomes, strict=True):
            outcome = as_replayed(outcome) if outcome and key in run.skipped else outcome
            costs.append(bill.add(outcome.calls if outcome else ()))
        listed = bill.calls
        # No outcome lists these: faulty replies before a resume, and the work on pending or changed rows.
        for call in ledger.paid_by(run.payer.run) if bill.unwritten else ():
            if (cost := bill.add([call])) != 0:
                key = RowKey(call.subset, call.trace_id or "", call.repeat)
                unlisted[key] = total([unlisted[key], cost])

    tally: Counter[str] = Counter()
    sharing = Counter(key.repeat for key, _ in run.cases.hashes())
    shared_costs = [total([costs[key.repeat], unlisted.get(key, 0)]) for key, _ in batches]
    with (
        writing(folder.file("findings"), COLUMNS["findings"]) as findings,
        writing(folder.file("verdicts"), COLUMNS["verdicts"]) as verdicts,
    ):
        rows = zip(
            run.cases.listed(), run.outcomes.each(run.cases.hashes()), costs[len(batches) :], strict=True
        )
        for (key, case), outcome, own in rows:
            shared = shared_costs[key.repeat]
            cost = total([own, unlisted.get(key, 0), shared and shared / sharing[key.repeat]])
            keys = names | key._asdict()
            row = _verdict_row(run, key, outcome) if outcome else {"status": "pending"}
            about = {column: case[column] for column in ("metadata", "fitted", "trace_hash")}
            verdicts.add(keys | row | about | {"cost_usd": cost})
            for finding in outcome.findings if outcome else ():
                findings.add(keys | vars(finding) | {"evidence": _evidence(finding.evidence)})
            tally.update([row["status"], *["lost_to_outage"] * (row.get("cause") == "outage")])

    summary = Summary(
        **dict[str, Any](tally),
        **vars(ledger.spending(run.payer.run)),
        calls=bill.calls,
        replayed=bill.replayed,
        cost_usd=total([*costs, *unlisted.values()]),
        saved_usd=bill.saved,
        stopped=stopped,
        waiting=run.store.batches.waiting(run.payer.run),
    )
    run.save_manifest(summary)
    return listed


def mark_replayed(run: Run, listed: int) -> None:
    """Leave the files as `write_rows` would after a pass that skipped every row, without the store."""
    folder, replayed = run.folder, 0
    run.save_labels()
    with writing(folder.file("calls"), COLUMNS["calls"]) as calls:
        for part in folder.parts("calls"):
            is_listed = pl.int_range(pl.len()) < listed
            part = part.with_columns(
                replayed=pl.when(is_listed).then(pl.col("fault").is_null()).otherwise("replayed")
            )
            calls.extend(part)
            listed -= len(part)
            replayed += int(part["replayed"].sum())
    run.save_manifest(folder.manifest().summary.model_copy(update={"replayed": replayed}))


def _verdict_row(run: Run, key: RowKey, outcome: Outcome) -> dict[str, Any]:
    as_json = {"verdict": outcome.verdict, "pool": outcome.pool, "graph": outcome.graph}
    return (
        vars(outcome)
        | {column: None if value is None else to_json(value) for column, value in as_json.items()}
        | {"evidence": _evidence(outcome.evidence), "runners_up": _evidence(outcome.runners_up)}
        | {"right": run.is_right(key, outcome)}
    )


def _evidence(evidence: list[Evidence]) -> str:
    return to_json([item.model_dump() for item in evidence])
