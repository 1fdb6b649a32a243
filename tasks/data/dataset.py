"""A data set holds a source's traces and labels, ingested once into Parquet and kept apart."""

import hashlib
import json
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, cached_property, lru_cache
from pathlib import Path
from typing import Any

import polars as pl
import pyarrow.parquet as pq

import autojudge
import autojudge_benchmarks
from autojudge.errors import InputError
from autojudge.plumbing.files import disk_errors, read_json, reading, write_text
from autojudge.plumbing.text import digest, encodable, one_line, to_json
from autojudge.trace import Trace
from autojudge_benchmarks.base import Case
from autojudge_tasks.data.metadata import matching
from autojudge_tasks.data.sampling import sample
from autojudge_tasks.data.source import OWN, NoTraces, Source
from autojudge_tasks.manifests import FORMAT
from autojudge_tasks.parquet import PART_ROWS, columns, read_table, writing

NOTICES_KEPT = 5  # of those about single traces

HASH_LENGTH = 20

_KEYS = columns(pl.String, "subset trace_id")
TRACES = _KEYS | columns(pl.String, "trace")
LABELS = (
    _KEYS
    | columns(pl.String, "label answer error step_ids step_speakers")
    | columns(pl.Int64, "characters")
    | columns(pl.String, "trace_hash content_hash")
    | columns(pl.Boolean, "own_id")
    | columns(pl.Int64, "group offset")  # where the trace is in traces.parquet
    | columns(pl.String, "metadata task task_hash")
)


@dataclass(frozen=True)
class Dataset:
    """This reads the folder of one ingested source."""

    folder: Path

    @classmethod
    def ingest(cls, source: Source, results: Path) -> "Dataset":
        """Return the source's data set, which is read only if the source may have changed."""
        stamp = digest([_reading_code(), source.signature])[:12]
        dataset = cls(results / "data" / f"{source.name}-{stamp}")
        if not (dataset.folder / "dataset.json").exists():
            try:
                with disk_errors():
                    dataset._write(source)
            except BaseException:
                with suppress(OSError):
                    dataset.folder.rmdir()
                raise
        return dataset

    def _write(self, source: Source) -> None:
        defects: Counter[str] = Counter()
        notices: dict[str, None] = {}
        seen: set[tuple[str, str]] = set()
        contents = ContentHashes()
        with (
            writing(self.folder / "traces.parquet", TRACES) as traces,
            writing(self.folder / "labels.parquet", LABELS) as labels,
        ):
            for case, remarks, own_id in source.records():
                key = {"subset": encodable(case.subset), "trace_id": encodable(case.trace_id)}
                if (case.subset, case.trace_id) in seen:
                    raise InputError(f"{source.origin}: more than one trace has the id {case.trace_id!r}")
                seen.add((case.subset, case.trace_id))
                defects.update(set(case.defects))
                notices |= dict.fromkeys(remarks)
                plain = to_json(case.trace.to_dict()) if case.trace else None
                group, offset = traces.add(key | {"trace": plain})
                place = {"trace_hash": (trace_hash := digest(plain)), "group": group, "offset": offset}
                if case.trace and source.name == OWN:
                    content = contents.of(case.trace)
                else:
                    content = named_content_hash(key["trace_id"], trace_hash)
                labels.add(key | _about(case) | place | {"content_hash": content, "own_id": own_id})
            if not seen:
                raise NoTraces(f"{source.origin}: holds no traces to judge")
        # Written last: it says that the rest is whole.
        about = {
            "format": FORMAT,
            "defects": dict(sorted(defects.items())),
            "notices": [*source.skipped, *_first(list(notices))],
        }
        write_text(self.folder / "dataset.json", to_json(about))

    @cached_property
    def defects(self) -> dict[str, int]:
        """Return how many traces had each flaw that the reader handled."""
        return dict(read_json(self.folder / "dataset.json")["defects"])

    @cached_property
    def notices(self) -> list[str]:
        """Return what the reader had to tell the user about the traces."""
        return list(read_json(self.folder / "dataset.json")["notices"])

    def cases(self) -> pl.DataFrame:
        """Return all of labels.parquet, which is read once."""
        return self._cases

    @cached_property
    def _cases(self) -> pl.DataFrame:
        return read_table(self.folder / "labels.parquet", "delete its folder, and run again")

    def sample(self, limit: int | None, seed: int, where: Sequence[str] = ()) -> pl.DataFrame:
        """Return rows of labels.parquet, in the source's order. A larger sample contains a smaller one."""
        return sample(matching(self.cases(), where), limit, seed)

    def trace(self, case: dict[str, Any]) -> Trace | None:
        """Return the trace of a row of labels.parquet, or None if it was unreadable."""
        with reading(self.folder):
            plain = _group(self.folder / "traces.parquet", case["group"])[case["offset"]].as_py()
        return Trace.from_dict(json.loads(plain)) if plain else None


class ContentHashes:
    """Gives each trace of a source a hash of what its judges see. A trace's name is no part of it."""

    def __init__(self) -> None:
        self._seen: Counter[int] = Counter()

    def of(self, trace: Trace) -> str:
        """Return the hash. Identical traces are told apart by their order, so that each one counts."""
        content = digest([trace.task, [list(vars(step).values()) for step in trace.steps]])
        self._seen[short := int(content[:15], 16)] += 1
        return digest([content, self._seen[short]])[:HASH_LENGTH]


def named_content_hash(trace_id: str, trace_hash: str) -> str:
    """Return the content hash of a trace whose id is part of what it is: a benchmark's, or an unread one."""
    return digest([trace_id, trace_hash])[:HASH_LENGTH]


def population_hash(cases: pl.DataFrame) -> str:
    """Return a hash of which traces these are, whatever their names."""
    return cases_hash(cases.select(subset="subset", trace_id="content_hash"))[:HASH_LENGTH]


@cache
def _reading_code() -> str:
    """Return a hash of all the code that reading can depend on, so that a mended reader reads again."""
    folders = [*autojudge.__path__, *autojudge_benchmarks.__path__, Path(__file__).parent]
    files = (file for folder in folders for file in sorted(Path(folder).rglob("*.py")))
    return hashlib.sha256(b"".join(map(Path.read_bytes, files))).hexdigest()


def cases_hash(cases: pl.DataFrame, *names: str) -> str:
    """Return a hash of these columns of labels.parquet, whatever the order of its rows."""
    # This is `digest` of the list of sorted rows, without that list in memory.
    hashed, rows = hashlib.sha256(b"["), cases.select(*_KEYS, *names).sort(*_KEYS)
    for number, part in enumerate(rows.iter_slices(PART_ROWS)):
        hashed.update((", " * (number > 0) + json.dumps(part.rows())[1:-1]).encode())
    hashed.update(b"]")
    return hashed.hexdigest()


def task_columns(trace: Trace | None) -> dict[str, str]:
    """Return the start of the trace's task and a hash of all of it. Both are empty without a task."""
    task = trace.task.strip() if trace else ""
    return {"task": one_line(task), "task_hash": task and digest(task)}


def _first(notices: list[str]) -> list[str]:
    more = len(notices) - NOTICES_KEPT
    return notices[:NOTICES_KEPT] + [f"There are {more:,} more such notices about the traces."] * (more > 0)


@lru_cache(maxsize=2)
def _group(path: Path, number: int) -> Any:
    with pq.ParquetFile(path) as file:
        return file.read_row_group(number, columns=["trace"], use_threads=False)["trace"]


def _about(case: Case) -> dict[str, Any]:
    steps = case.trace.steps if case.trace else ()
    return {
        "label": None if case.label is None else to_json(case.label),
        "answer": case.answer and encodable(case.answer),
        "error": case.error and encodable(case.error),
        "step_ids": to_json([step.id for step in steps]),
        "step_speakers": to_json([step.speaker for step in steps]),
        "characters": case.trace.characters if case.trace else 0,
        "metadata": to_json(dict(case.metadata)),
        **task_columns(case.trace),
    }
