"""A reader's labels are kept in a file beside the run, and laid over the labels that the run was given."""

import json
from typing import Any

import polars as pl

from autojudge.errors import InputError
from autojudge.plumbing.files import disk_errors, read_text
from autojudge.plumbing.text import to_json
from autojudge.schemas.output import OutputSchema
from autojudge.trace import Step, Trace
from autojudge_benchmarks.reading.labels import label_problems, read_labels, read_marks
from autojudge_tasks.data.dataset import cases_hash
from autojudge_tasks.manifests import locked
from autojudge_tasks.parquet import write_table
from autojudge_tasks.runs.folder import RunFolder, as_judged
from autojudge_tasks.runs.scores import save_scores


def apply_labels(folder: RunFolder) -> None:
    """Score a finished run again with the labels that are now in `folder.reader_labels`. It costs nothing."""
    if benchmark := folder.manifest().settings["benchmark"]:
        raise InputError(f"{benchmark} has its own labels, which are never changed")
    with disk_errors(), locked(folder.path):
        manifest, verdicts = folder.manifest(), folder.read("verdicts")
        cases = with_reader_labels(folder.read("labels"), folder, manifest.verdict_schema)
        write_table(folder.file("labels"), cases)

        scorer, by_id = folder.scorer(), {case["trace_id"]: case for case in cases.iter_rows(named=True)}

        def is_right(trace_id: str, repeat: int, status: str, verdict: str | None) -> bool | None:
            if by_id[trace_id]["label"] is None or status == "pending":
                return None
            return bool(verdict and scorer.is_right(as_judged(by_id[trace_id], json.loads(verdict), repeat)))

        right = [is_right(*row) for row in verdicts.select("trace_id", "repeat", "status", "verdict").rows()]
        write_table(folder.file("verdicts"), verdicts.with_columns(right=pl.Series(right, dtype=pl.Boolean)))
        data = manifest.data.model_copy(update={"labels_hash": cases_hash(cases, "label")})
        folder.save(manifest.model_copy(update={"data": data}))
        save_scores(folder)


def with_reader_labels(cases: pl.DataFrame, folder: RunFolder, schema: OutputSchema) -> pl.DataFrame:
    """Return rows of labels.parquet with the reader's labels laid over `source_label`, field by field."""
    file = folder.reader_labels
    if not (file.exists() and read_text(file).strip()):
        return cases.with_columns(label="source_label", random_queue="source_random_queue")
    labels, marks = read_labels(file, schema), read_marks(file, schema)

    def labelled(case: dict[str, Any]) -> tuple[str | None, bool]:
        label, mark = labels.get(case["trace_id"]), marks.get(case["trace_id"])
        if not label or not mark or mark.trace_hash not in (None, case["trace_hash"]):
            return case["source_label"], case["source_random_queue"]
        row = as_judged(case, None, 0)
        steps = [Step(*step, text="") for step in zip(row.step_ids, row.step_speakers, strict=True)]
        if steps and (problems := label_problems(label, Trace("", steps, row.trace_id), schema)):
            raise InputError(f"{file}: {problems[0]}")
        merged = json.loads(case["source_label"] or "{}") | label
        return to_json(merged), mark.random_queue or case["source_random_queue"]

    found = [labelled(case) for case in cases.iter_rows(named=True)]
    columns = pl.DataFrame(found, {"label": pl.String, "random_queue": pl.Boolean}, orient="row")
    return cases.with_columns(columns)
