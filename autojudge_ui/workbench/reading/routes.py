"""The pages of one trace: reading it, stepping to the next, and labelling it."""

import json
from typing import Annotated, Any

import polars as pl
from fastapi import APIRouter, Depends, HTTPException, Query, Request
from fastapi.responses import RedirectResponse, Response
from pydantic import Field
from starlette.datastructures import FormData

from autojudge.errors import InputError
from autojudge.records import Evidence, Finding
from autojudge.schemas.output import OutputSchema
from autojudge_benchmarks.base import Judged
from autojudge_benchmarks.scorers.field_types import conclusions
from autojudge_benchmarks.scorers.fields import field_scorer
from autojudge_tasks.report.traces import Listing
from autojudge_tasks.run.dataset import OWN
from autojudge_tasks.run.folder import RunFolder, Table, decoded
from autojudge_ui.workbench.pages import address, page, pool_file, refusal, refuse, trace_address
from autojudge_ui.workbench.reading.filters import Filter
from autojudge_ui.workbench.reading.labels import (
    ReaderLabels,
    label_in,
    line_of,
    questions,
    was_labelled_blind,
)
from autojudge_ui.workbench.reading.steps import Steps, named_steps
from autojudge_ui.workbench.results import Results

ROWS_A_PAGE = 100


class TraceQuery(Filter, frozen=True):
    """The query of a trace's page: which row, which of its steps, and the filter that led to it."""

    subset: str
    id: str
    repeat: int = Field(0, ge=0, le=10**9)
    page: int | None = Field(None, ge=1, le=10**9)
    whole: int | None = None  # the position of a step that is not shortened
    refused: str = ""

    @property
    def key(self) -> dict[str, Any]:
        return {"subset": self.subset, "trace_id": self.id, "repeat": self.repeat}


Asked = Annotated[TraceQuery, Query()]


async def _form(request: Request) -> FormData:
    return await request.form(max_files=0)


def reading(results: Results, labels: ReaderLabels) -> APIRouter:
    """Return the routes of a trace, its label, its pool, and the random queue."""
    router = APIRouter()

    @router.get("/traces/{name:path}")
    def trace(name: str, query: Asked) -> Response:
        listing = results.listing(name)
        row = _row(listing, query)
        lines = labels.of(listing.folder)
        line, final = line_of(lines, row), was_labelled_blind(lines, row)
        # In the random queue, nothing that a judge said is shown until the label is given.
        blind = query.queue and listing.manifest.benchmark == OWN and not final
        if listing.manifest.benchmark == OWN:
            row = _labelled(row, line, listing.manifest.verdict_schema)
        status, problem = refusal(query.refused) or (200, None)
        return page(
            "trace.html",
            status,
            **_trace_view(listing, row, query, blind=blind),
            **_neighbours(listing, row, query),
            name=name,
            mine=line,
            blind=blind,
            final=final,
            refused=problem,
            draft=results.draft_of(name),
        )

    @router.post("/traces/{name:path}")
    def label(name: str, query: Asked, form: Annotated[FormData, Depends(_form)]) -> Response:
        listing = results.listing(name)
        if listing.manifest.benchmark != OWN:
            raise HTTPException(403, "A benchmark has its own labels, which are never changed.")
        schema, row = listing.manifest.verdict_schema, _row(listing, query)
        here = trace_address(name, row, **query.query())
        try:
            if form.get("action") == "remove":
                given = None
            elif form.get("action") == "agree" and row["verdict"] and not query.queue:
                given = {k: v for k, v in row["verdict"].items() if k in conclusions(schema.fields)}
            elif trace := listing.folder.trace(query.subset, query.id):
                given = label_in(form, schema, trace)
            else:
                raise InputError("this trace could not be read, so it takes no label")
            labels.save(listing.folder, row, given, random=query.queue)
        except InputError as error:
            return refuse(here, 422, str(error))
        return RedirectResponse(here, 303)

    @router.get("/queue/{name:path}")
    def queue(name: str) -> Response:
        listing = results.listing(name)
        lines = labels.of(listing.folder)
        # A trace that was labelled elsewhere comes up too: to leave it out would bias the sample.
        for row in Filter(queue=True).rows(listing).iter_rows(named=True):
            if not was_labelled_blind(lines, row):
                return RedirectResponse(trace_address(name, row, queue=True), 303)
        return RedirectResponse(address("runs", name), 303)

    @router.get("/pools/{name:path}")
    def pool(name: str, query: Asked) -> Response:
        if not (found := _row(results.listing(name), query)["pool"]):
            raise HTTPException(404, "No pool judged this trace.")
        return pool_file(found)

    return router


def _row(listing: Listing, query: TraceQuery) -> dict[str, Any]:
    """Return the row that the query names, with its pool."""
    rows = listing.rows.filter(**query.key)
    if rows.is_empty():
        raise HTTPException(404, "This run has no such trace.")
    pools = _scan(listing.folder, "verdicts", query).select("pool", "graph")
    return decoded(rows.row(0, named=True) | pools.row(0, named=True))


def _labelled(row: dict[str, Any], line: dict[str, Any], schema: OutputSchema) -> dict[str, Any]:
    """Return the row with the reader's label as it is now, which the run's files may not have yet."""
    given = {} if row["source_random_queue"] else {name: line[name] for name in schema.fields if name in line}
    label = json.loads(row["source_label"] or "{}") | given
    if row["verdict"] is None:
        return row | {"label": label or None}
    right = field_scorer(schema, [label]).is_right(
        Judged(row["subset"], row["trace_id"], label, row["verdict"])
    )
    return row | {
        "label": label or None,
        "outcome": ("right" if right else "wrong") if label else "unlabelled",
    }


def _scan(folder: RunFolder, table: Table, query: TraceQuery) -> pl.DataFrame:
    """Return one trace's rows of a file, without reading the others into memory."""
    return pl.scan_parquet(folder.file(table), glob=False).filter(**query.key).collect()


def _neighbours(listing: Listing, row: dict[str, Any], query: TraceQuery) -> dict[str, Any]:
    """Return where a row stands within the filter. A label may have taken it out of that."""
    rows = query.rows(listing)
    found = rows["place"].index_of(row["place"])
    before = int((rows["place"] < row["place"]).sum()) if found is None else found
    after = before + (found is not None)
    return {
        "filter": query,
        "position": None if found is None else found + 1,
        "count": len(rows),
        "previous": rows.row(before - 1, named=True) if before else None,
        "next": rows.row(after, named=True) if after < len(rows) else None,
        "list_page": min(before, max(len(rows) - 1, 0)) // ROWS_A_PAGE + 1,
    }


def _trace_view(listing: Listing, row: dict[str, Any], query: TraceQuery, *, blind: bool) -> dict[str, Any]:
    """Return the trace's steps, and what the judges and the label say of them."""
    manifest, folder = listing.manifest, listing.folder
    if blind:
        row = row | dict.fromkeys(("verdict", "label", "evidence", "runners_up", "graph", "pool", "error"))
    found = [] if blind else _scan(folder, "findings", query).to_dicts()
    findings = [Finding(**decoded(finding)) for finding in found]
    evidence, runners_up = (
        [Evidence(**item) for item in row[key] or ()] for key in ("evidence", "runners_up")
    )
    blamed, label = named_steps(row["verdict"], manifest.output_schema), row["label"]
    labelled = [str(step) for step in listing.scorer.labelled_steps(label)] if label else []
    try:
        trace, problem = folder.trace(query.subset, query.id), None
    except InputError as error:  # A run's folder may be copied without its data.
        trace, problem = None, str(error)
    steps = trace and Steps(trace, [*evidence, *runners_up, *(item for f in findings for item in f.evidence)])
    places = (steps.place(step) for step in (*blamed, *labelled)) if steps else ()
    opening = next((place[0] for place in places if place), 1)
    return {
        "manifest": manifest,
        "row": row,
        "of_workspace": listing.of_workspaces,
        "findings": findings,
        "evidence": evidence,
        "runners_up": runners_up,
        "blamed": blamed,
        "labelled": list(dict.fromkeys(labelled)),
        "questions": questions(manifest.verdict_schema, trace) if trace and manifest.benchmark == OWN else [],
        "trace": trace,
        "problem": problem,
        "steps": steps,
        "whole": query.whole,
        "number": min(query.page or opening, steps.pages) if steps else 1,
    }
