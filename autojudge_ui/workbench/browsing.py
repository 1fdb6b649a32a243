"""These pages only read: runs, a run, a trace, and a comparison."""

import json
from typing import Annotated, Any

from fastapi import APIRouter, HTTPException, Query
from fastapi.responses import Response

from autojudge.errors import InputError
from autojudge.records import Evidence, Finding
from autojudge_tasks.manifests import kind_of
from autojudge_tasks.report.groups import group_view
from autojudge_tasks.report.run import run_view
from autojudge_tasks.report.traces import OUTCOME, Listing
from autojudge_tasks.runs.comparison import compare_runs
from autojudge_tasks.runs.folder import RunFolder, decoded
from autojudge_ui.workbench.pages import address, page
from autojudge_ui.workbench.results import Results
from autojudge_ui.workbench.steps import Steps, named_steps

ROWS_A_PAGE = 100

PageNumber = Annotated[int | None, Query(alias="page", ge=1, le=10**9)]
Repeat = Annotated[int, Query(ge=0, le=10**9)]


def browsing(results: Results) -> APIRouter:
    router = APIRouter()

    @router.get("/")
    def runs() -> Response:
        return page("runs.html", entries=results.entries(), results=results.path)

    @router.get("/runs/{name:path}")
    def run(name: str, show: str = "", number: PageNumber = None) -> Response:
        folder = RunFolder(results.folder(name))
        if (kind := kind_of(folder.path)) != "run":
            view = group_view(folder.path)
            return page(f"{kind}.html", **view, link=lambda inside: address("runs", f"{name}/{inside}"))
        entry = results.entry(name)
        if entry.manifest and not folder.file("metrics").exists():
            return page("starting.html", entry=entry)
        listing, number = Listing(folder), number or 1
        count = listing.counts.get(show, 0) if show else sum(listing.counts.values())
        return page(
            "live_run.html",
            **run_view(folder, folder.scorer(run_reader=False)),
            entry=entry,
            counts=listing.counts,
            listed=listing.page(show, (number - 1) * ROWS_A_PAGE, ROWS_A_PAGE),
            show=show,
            number=number,
            pages=-(-count // ROWS_A_PAGE),
        )

    @router.get("/status/{name:path}")
    def status(name: str) -> Response:
        return page("status.html", entry=results.entry(name))

    @router.get("/traces/{name:path}")
    def trace(
        name: str,
        subset: str,
        trace_id: Annotated[str, Query(alias="id")],
        repeat: Repeat = 0,
        number: PageNumber = None,
        whole: int | None = None,
        draft: str = "",
    ) -> Response:
        view = _trace_view(RunFolder(results.folder(name)), subset, trace_id, repeat, number)
        return page("trace.html", **view, name=name, whole=whole, draft=draft)

    @router.get("/pools/{name:path}")
    def pool(
        name: str, subset: str, trace_id: Annotated[str, Query(alias="id")], repeat: Repeat = 0
    ) -> Response:
        row = _row(RunFolder(results.folder(name)), subset, trace_id, repeat)
        if not row["pool"]:
            raise HTTPException(404, "No pool judged this trace.")
        return pool_file(row["pool"])

    @router.get("/compare")
    def compare(baseline: str = "", candidate: str = "") -> Response:
        names = [entry.name for entry in results.entries() if entry.manifest]
        view: dict[str, Any] = {"names": names, "baseline": baseline, "candidate": candidate}
        view |= {"comparison": None, "problem": None}
        if baseline and candidate:
            folders = RunFolder(results.folder(baseline)), RunFolder(results.folder(candidate))
            try:
                if any(folder.has_own_reader for folder in folders):
                    raise InputError("A page never runs a benchmark's reader.py: use `autojudge compare`.")
                view |= {"comparison": compare_runs(*folders), "manifests": [f.manifest() for f in folders]}
            except InputError as error:
                view["problem"] = str(error)
        return page("compare.html", **view)

    return router


def pool_file(pool: dict[str, Any]) -> Response:
    headers = {"Content-Disposition": 'attachment; filename="pool.json"'}
    text = json.dumps(pool, indent=2, ensure_ascii=False) + "\n"
    return Response(text, media_type="application/json", headers=headers)


def _row(folder: RunFolder, subset: str, trace_id: str, repeat: int) -> dict[str, Any]:
    rows = folder.read("verdicts").filter(subset=subset, trace_id=trace_id, repeat=repeat)
    if rows.is_empty():
        raise HTTPException(404, "This run has no such trace.")
    return decoded(rows.with_columns(OUTCOME).row(0, named=True))


def _trace_view(
    folder: RunFolder, subset: str, trace_id: str, repeat: int, number: int | None
) -> dict[str, Any]:
    manifest, row = folder.manifest(), _row(folder, subset, trace_id, repeat)
    label = json.loads(folder.read("labels").filter(subset=subset, trace_id=trace_id)["label"][0] or "null")
    found = folder.read("findings").filter(subset=subset, trace_id=trace_id, repeat=repeat)
    findings = [Finding(**decoded(f)) for f in found.to_dicts()]
    evidence = [Evidence(**item) for item in row["evidence"] or ()]
    blamed = named_steps(row["verdict"], manifest.output_schema)
    scorer, bundled = folder.scorer(run_reader=False), manifest.bundled_benchmark
    labelled = [str(step) for step in scorer.labelled_steps(label)] if label else []
    try:
        trace, problem = folder.trace(subset, trace_id), None
    except InputError as error:  # A run's folder may be copied without its data.
        trace, problem = None, str(error)
    steps = trace and Steps(trace, [*evidence, *(item for f in findings for item in f.evidence)])
    places = (steps.place(step) for step in (*blamed, *labelled)) if steps else ()
    opening = next((place[0] for place in places if place), 1)
    return {
        "manifest": manifest,
        "row": row,
        "of_workspace": bool(bundled and bundled.dataset.assignment),
        "label": label,
        "findings": findings,
        "evidence": evidence,
        "blamed": blamed,
        "labelled": list(dict.fromkeys(labelled)),
        "trace": trace,
        "problem": problem,
        "steps": steps,
        "number": min(number or opening, steps.pages) if steps else 1,
    }
