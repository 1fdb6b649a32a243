"""Traces that are given as Python objects are saved to a file, and then judged like any other."""

from collections.abc import Sequence
from pathlib import Path

from autojudge.errors import InputError
from autojudge.plumbing.files import disk_errors, write_text
from autojudge.plumbing.text import digest, to_json
from autojudge.trace import Trace
from autojudge_tasks.run.config import RunConfig

FOLDER = Path("data", "objects")


def save_traces(traces: Sequence[Trace], config: RunConfig) -> Path:
    """Write the traces under the results folder, and return the file.

    A run with a name always has the same file, so that the run goes on under its budget.
    """
    records = {}
    for position, trace in enumerate(traces):
        if (trace_id := trace.id or str(position)) in records:
            raise InputError(f"more than one trace has the id {trace_id!r}")
        records[trace_id] = to_json(trace.to_dict() | {"id": trace_id})
    text = "".join(f"{record}\n" for record in records.values())
    stem = digest([config.within, config.name] if config.name else text)[:12]
    file = config.results / FOLDER / f"{stem}.jsonl"
    with disk_errors():
        if not file.exists() or file.read_text(encoding="utf-8") != text:  # Or it would be ingested again.
            write_text(file, text)
    return file
