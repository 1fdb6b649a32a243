"""A run holds the traces that its source has now, and those that left the source with a verdict."""

from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from typing import Any

import polars as pl

from autojudge.errors import InputError
from autojudge.plumbing.text import to_json
from autojudge.store.outcomes import RowKey
from autojudge_tasks.data.dataset import Dataset
from autojudge_tasks.data.fitted import content_hash, read_fitted
from autojudge_tasks.runs.job import Job
from autojudge_tasks.runs.labelling import with_reader_labels
from autojudge_tasks.runs.outcomes import RunOutcomes
from autojudge_tasks.runs.rows import Row
from autojudge_tasks.wording import counted

_KEY = ["subset", "trace_id"]


class RunCases:
    """This holds a run's labels.parquet as `table`, and the rows whose traces left the source as `kept`."""

    def __init__(self, job: Job, outcomes: RunOutcomes) -> None:
        self._job = job
        self._fitted_on = read_fitted(job.config.guidelines)
        now = self._completed(job.cases)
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
        if kept:
            kept_table = pl.DataFrame(kept, now.schema)
            now = pl.concat([now.join(kept_table, on=_KEY, how="anti", maintain_order="left"), kept_table])
        self.table = self._marked(now)
        if not job.config.benchmark:
            self.table = with_reader_labels(self.table, job.folder, job.plan.objective.schema)
        self.is_new = not self.table.equals(before)

    @cached_property
    def unsampled(self) -> pl.DataFrame:
        """Return the labelled cases that `limit` left out, in the columns of labels.parquet."""
        others = self._job.population.drop_nulls("label").join(self.table, on=_KEY, how="anti")
        return self._marked(self._completed(others.sort(_KEY)))

    def _completed(self, cases: pl.DataFrame) -> pl.DataFrame:
        """Return a data set's cases with the columns that a run adds."""
        job = self._job
        drawn = pl.col("trace_id").is_in(pl.Series(list(job.source.random_queue), dtype=pl.String).implode())
        return cases.drop("answer").with_columns(
            data=pl.lit(job.dataset.folder.name),
            run=pl.lit(job.run),
            source_label="label",
            source_random_queue=drawn,
            random_queue=drawn,
            fitted=False,
        )

    def _marked(self, cases: pl.DataFrame) -> pl.DataFrame:
        """Return the cases with `fitted` set for those that the run's guidelines were fitted on."""

        def is_fitted(case: dict[str, Any]) -> bool:
            dataset = Dataset(self._job.dataset.folder.with_name(case["data"]))
            if not dataset.folder.exists():  # The trace left its source, and its data was deleted.
                return bool(case["fitted"])
            return bool((trace := dataset.trace(case)) and content_hash(trace) in self._fitted_on)

        if not self._fitted_on:
            return cases.with_columns(fitted=False)
        return cases.with_columns(fitted=pl.Series(map(is_fitted, cases.to_dicts()), dtype=pl.Boolean))

    def _relabelled(self, case: dict[str, Any]) -> dict[str, Any]:
        source, given = self._job.source, bool(self._job.config.labels)
        label, drawn = case["source_label"] if given else None, given and case["source_random_queue"]
        if case["trace_id"] in source.labels:
            label, drawn = to_json(source.labels[case["trace_id"]]), case["trace_id"] in source.random_queue
        labels = {"label": label, "source_label": label, "random_queue": drawn, "source_random_queue": drawn}
        return case | labels | {"run": self._job.run}

    def __getitem__(self, key: RowKey) -> dict[str, Any]:
        """Return the row of labels.parquet for a row's trace."""
        return self.table.row(self._positions[key.subset][key.trace_id], named=True)

    @cached_property
    def _positions(self) -> dict[str, dict[str, int]]:
        positions: dict[str, dict[str, int]] = {}
        for row, (subset, trace_id) in enumerate(self.table.select(_KEY).iter_rows()):
            positions.setdefault(subset, {})[trace_id] = row
        return positions

    @cached_property
    def has_labels(self) -> bool:
        """Return whether any of the run's traces has a label."""
        return self.table["label"].null_count() < len(self.table)

    def rows(self) -> Iterator[Row]:
        """Yield the rows that can be judged."""
        return (row for row in self._job.rows() if row.key[:2] not in self._kept)

    def listed(self) -> Iterator[tuple[RowKey, dict[str, Any]]]:
        """Yield the key of every row in the run's files, in their order, with a few columns of its case."""
        present = self.table.head(len(self.table) - len(self._kept))
        for repeat in range(self._job.config.repeats):
            for case in present.select(*_KEY, "trace_hash", "metadata", "fitted").iter_rows(named=True):
                yield RowKey(*_key(case), repeat), case
        yield from ((key, self[key]) for key in self.kept)

    def hashes(self) -> Iterator[tuple[RowKey, str]]:
        """Yield the key of every row in the run's files, in their order, with its trace's hash."""
        return ((key, case["trace_hash"]) for key, case in self.listed())

    @property
    def row_count(self) -> int:
        """Return the number of rows in the run's verdicts.parquet."""
        return (len(self.table) - len(self._kept)) * self._job.config.repeats + len(self.kept)

    @property
    def fitted_notice(self) -> str | None:
        """Return the sentence on the traces that the guidelines were fitted on, if the run has any."""
        if not (fitted := int(self.table["fitted"].sum())):
            return None
        return (
            f"The guidelines were fitted on {fitted:,} of these {counted(len(self.table), 'trace')}. "
            "Their verdicts are marked as fitted, and every figure leaves them out."
        )

    @property
    def kept_notice(self) -> str | None:
        """Return the sentence on the traces that have left the source, if any has."""
        if not self.kept:
            return None
        return (
            f"The run keeps the verdicts of {counted(len(self._kept), 'trace')} that the source no longer "
            f"gives, such as {min(self._kept)[1]!r}."
        )

    @property
    def changed_notice(self) -> str | None:
        """Return the sentence on the traces that are judged again, if any is."""
        if not self._changed:
            return None
        return (
            f"{counted(len(self._changed), 'trace')} changed after being judged, such as "
            f"{min(self._changed)!r}. A changed trace is judged again, and the new verdict replaces the old."
        )


def _key(case: dict[str, Any]) -> tuple[str, str]:
    return case["subset"], case["trace_id"]
