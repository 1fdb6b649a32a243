"""A run's folder is itself evidence: what it holds is put back into a store that lacks it."""

import json
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any

from autojudge.errors import InputError
from autojudge.records import Call, Finding, Outcome
from autojudge.store import Store
from autojudge.store.ledger import Payer
from autojudge.store.outcomes import RowKey
from autojudge_tasks.runs.folder import RunFolder, Table, decoded
from autojudge_tasks.runs.outcomes import RunOutcomes, batch_key

_RANKS = {"failed": 0, "partial": 1, "ok": 2}


def restore_outcomes(folder: RunFolder, outcomes: RunOutcomes) -> None:
    """Put back each outcome in the folder's files that the store lacks, or has in a worse state."""
    manifest, cases = folder.manifest(), _each(folder, "labels", "subset", "trace_id", "trace_hash")
    hashes = {(case["subset"], case["trace_id"]): case["trace_hash"] for case in cases}
    # In format 1, an outcome did not say which content it belongs to.
    for repeat in range(manifest.selection.repeats if manifest.format == 1 else 0):
        for (subset, trace_id), trace_hash in hashes.items():
            key = RowKey(subset, trace_id, repeat)
            if (stored := outcomes.get(key)) and not stored.trace_hash:
                outcomes.put(key, stored.model_copy(update={"trace_hash": trace_hash}))

    missing = {
        key: row
        for key, row in _by_key(_each(folder, "verdicts"))
        if row["status"] != "pending" and _is_missing(row, outcomes.get(key), hashes.get(key[:2]))
    }
    if not missing:
        return
    findings, calls = (_grouped(_each(folder, table)) for table in ("findings", "calls"))
    for key, row in missing.items():
        fields = {name: value for name, value in decoded(row).items() if value is not None}
        fields["findings"] = [Finding(**decoded(finding)) for finding in findings[key]]
        outcomes.put(key, Outcome(**fields, calls=[Call(**call) for call in calls[key]]))
        shared = batch_key(key.repeat)
        if manifest.identity.pool == "per-batch" and row["pool"] and not outcomes.get(shared):
            paid = [Call(**call) for call in calls[shared]]
            outcomes.put(shared, Outcome(status="ok", pool=fields["pool"], calls=paid))


def restore_bill(folder: RunFolder, store: Store, payer: Payer) -> None:
    """Put back the calls that the run paid for, so that its budget and `paid_usd` still hold."""
    ledger, summary = store.ledger, folder.manifest().summary
    ledger.open_account(payer.account)
    known = {call.id for call in ledger.paid_by(payer.run)}
    if not known and not ledger.spending(payer.run).unconfirmed_calls:
        # The files keep only the number and the sum of the unanswered requests.
        usd = summary.unconfirmed_usd and summary.unconfirmed_usd / summary.unconfirmed_calls
        for number in range(summary.unconfirmed_calls):
            lost = f"{payer.run}-{number}"
            ledger.reserve(lost, lost, payer, usd=usd, budget=None)
    rows = (row for row in _each(folder, "calls") if row["paid"])
    if lacking := [Call.model_validate(row | {"replayed": False}) for row in rows if row["id"] not in known]:
        ledger.adopt(lacking, payer)


def _is_missing(row: dict[str, Any], stored: Outcome | None, latest_hash: str | None) -> bool:
    if not stored:
        return True
    if stored.trace_hash != row["trace_hash"]:
        return stored.trace_hash != latest_hash
    if stored.status == row["status"] == "ok":
        return bool(stored.verdict != json.loads(row["verdict"]))  # It was judged again in another store.
    return _RANKS[stored.status] < _RANKS[row["status"]]


def _each(folder: RunFolder, table: Table, *names: str) -> Iterator[dict[str, Any]]:
    """Yield a file's rows, as far as it is there and whole: the run writes it anew from the store."""
    with suppress(InputError):
        for part in folder.parts(table, *names):
            yield from part.iter_rows(named=True)


def _by_key(rows: Iterable[dict[str, Any]]) -> Iterator[tuple[RowKey, dict[str, Any]]]:
    for row in rows:
        yield RowKey(row["subset"], row["trace_id"] or "", row["repeat"]), row


def _grouped(rows: Iterable[dict[str, Any]]) -> defaultdict[RowKey, list[dict[str, Any]]]:
    groups = defaultdict(list)
    for key, row in _by_key(rows):
        groups[key].append(row)
    return groups
