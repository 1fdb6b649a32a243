"""A run holds the traces that its source has now, and those that left the source with a verdict."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import polars as pl

from autojudge.errors import InputError
from autojudge.plumbing.text import to_json
from autojudge.store.outcomes import RowKey
from autojudge_tasks.runs.job import Job
from autojudge_tasks.runs.outcomes import RunOutcomes
from autojudge_tasks.runs.rows import Row
from autojudge_tasks.wording import counted

_KEY = ["subset", "trace_id"]


class RunCases:
    """`table` is the run's labels.parquet, and `kept` names the rows whose traces have left the source."""

    def __init__(self, job: Job, outcomes: RunOutcomes) -> None:
        self._job = job
        now = job.cases.drop("answer").with_columns(data=pl.lit(job.dataset.folder.name))
        before = now.clear()
        with suppress(InputError):
            before = job.folder.read("labels").select(now.columns)

        def with_verdict(cases: pl.DataFrame) -> list[RowKey]:
            return [
                key
                for repeat in range(job.config.repeats)
                for subset, trace_id, trace_hash in cases.select(*_KEY, "trace_hash").iter_rows()
                if (outcome := outcomes.get(key := RowKey(subset, trace_id, repeat), trace_hash))
                and outcome.verdict is not None
            ]

        # A trace that can no longer be read counts as having left.
        readable = now.filter(pl.col("error").is_null())
        left = before.join(readable, on=_KEY, how="anti", maintain_order="left")
        changed = before.join(left, on=_KEY, how="anti").join(now, on=[*_KEY, "trace_hash"], how="anti")
        self.kept = with_verdict(left)
        self._kept = {key[:2] for key in self.kept}
        self._changed = {key.trace_id for key in with_verdict(changed)}

        kept = [self._relabelled(case) for case in left.to_dicts() if _key(case) in self._kept]
        kept_table = pl.DataFrame(kept, now.schema)
        self.table = pl.concat([now.join(kept_table, on=_KEY, how="anti", maintain_order="left"), kept_table])
        self._positions = {key: row for row, key in enumerate(self.table.select(_KEY).iter_rows())}
        self.is_new = not self.table.equals(before)

    def _relabelled(self, case: dict[str, Any]) -> dict[str, Any]:
        label = self._job.source.labels.get(case["trace_id"])
        earlier = case["label"] if self._job.config.labels else None
        return case | {"label": earlier if label is None else to_json(label)}

    def __getitem__(self, key: RowKey) -> dict[str, Any]:
        """Return the row of labels.parquet for a row's trace."""
        return self.table.row(self._positions[key.subset, key.trace_id], named=True)

    def rows(self) -> Iterator[Row]:
        """Yield the rows that can be judged."""
        return (row for row in self._job.rows() if row.key[:2] not in self._kept)

    def hashes(self) -> dict[RowKey, str]:
        """Return the key of every row in the run's files, in their order, with its trace's hash."""
        present = {row.key: row.trace_hash for row in self.rows()}
        return present | {key: self[key]["trace_hash"] for key in self.kept}

    @property
    def row_count(self) -> int:
        return (len(self.table) - len(self._kept)) * self._job.config.repeats + len(self.kept)

    @property
    def kept_notice(self) -> str | None:
        if not self.kept:
            return None
        return (
            f"The run keeps the verdicts of {counted(len(self._kept), 'trace')} that the source no longer "
            f"gives, such as {min(self._kept)[1]!r}."
        )

    @property
    def changed_notice(self) -> str | None:
        if not self._changed:
            return None
        return (
            f"{counted(len(self._changed), 'trace')} changed after being judged, such as "
            f"{min(self._changed)!r}. A changed trace is judged again, and the new verdict replaces the old."
        )


def _key(case: dict[str, Any]) -> tuple[str, str]:
    return case["subset"], case["trace_id"]
