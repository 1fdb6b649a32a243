"""These are the pages of a new evaluation: choose a trace, edit, launch, and watch."""

import re
import shutil
import tempfile
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Annotated, Any

from fastapi import APIRouter, Depends, Form, HTTPException, Request, UploadFile
from fastapi.responses import RedirectResponse, Response
from starlette.datastructures import FormData

from autojudge.errors import InputError
from autojudge.importers import as_trace
from autojudge.objective import ready_objectives
from autojudge.plumbing.environment import public_url
from autojudge.trace import Trace
from autojudge_benchmarks import registry
from autojudge_tasks.config import RunConfig
from autojudge_tasks.data.source import locate
from autojudge_tasks.runs.folder import RunFolder
from autojudge_ui.workbench.browsing import pool_file
from autojudge_ui.workbench.drafts import Draft, DraftFolder
from autojudge_ui.workbench.evaluation import Evaluation
from autojudge_ui.workbench.guard import FORM_BYTES, UPLOAD_BYTES
from autojudge_ui.workbench.launches import Launch, Launches
from autojudge_ui.workbench.pages import address, page, trace_address
from autojudge_ui.workbench.results import Results

FIRST_OBJECTIVE = "failure-attribution"


async def _form(request: Request) -> FormData:
    return await request.form(max_files=0, max_part_size=FORM_BYTES)


def evaluating(results: Results, served: Mapping[str, Any], launches: Launches) -> APIRouter:
    router = APIRouter()
    config = RunConfig.resolve(served)

    @router.get("/new")
    def choose() -> Response:
        return page("new.html", samples=_samples(), limit=UPLOAD_BYTES, problem=None)

    @router.post("/new")
    def begin(sample: Annotated[str, Form()] = "", file: UploadFile | None = None) -> Response:
        try:
            trace = _samples().get(sample) or _uploaded(file)
        except InputError as error:
            return page("new.html", 422, samples=_samples(), limit=UPLOAD_BYTES, problem=str(error))
        draft = Draft(model=config.model, meta_model=config.meta_model, max_judges=str(config.max_judges))
        draft.start_from(FIRST_OBJECTIVE)
        return RedirectResponse(address("new", DraftFolder.create(results.path, trace, draft).path.name), 303)

    def editor(folder: DraftFolder, draft: Draft, evaluation: Evaluation) -> Response:
        return page(
            "draft.html",
            name=folder.path.name,
            trace=folder.trace(),
            draft=draft,
            estimate=evaluation.estimate(),
            fields=evaluation.fields,
            problems=evaluation.problems,
            objectives=ready_objectives(),
            server=config.base_url and public_url(config.base_url.get_secret_value()),
            budget=config.budget,
        )

    @router.get("/new/{name}")
    def show(name: str) -> Response:
        folder = DraftFolder.find(results.path, name)
        draft = folder.load()
        return editor(folder, draft, Evaluation(served, folder, draft))

    @router.post("/new/{name}")
    def edit(name: str, form: Annotated[FormData, Depends(_form)]) -> Response:
        folder = DraftFolder.find(results.path, name)
        draft, action = _edited(folder.load(), form), form.get("action")
        folder.save(draft)
        evaluation = Evaluation(served, folder, draft)
        if action == "generate":
            evaluation.generate()
            folder.save(draft)
        elif action == "save" and "pool" not in evaluation.problems and (pool := draft.pool()):
            return pool_file(pool.to_dict())
        elif action == "launch" and not evaluation.problems:
            with evaluation.checking("launch"):
                run, arguments = evaluation.command()
                launches.start(run, arguments, name)
                return RedirectResponse(address("launches", run), 303)
        # Only a failure and a check while typing stay a POST, which Back and Reload would send again.
        if action and not evaluation.problems.keys() & {"generate", "launch"}:
            return RedirectResponse(address("new", name), 303)
        return editor(folder, draft, evaluation)

    def launch_of(name: str) -> Launch:
        if not (launch := launches.get(name)):
            raise HTTPException(404, "This Workbench launched no such run. Look for it under Runs.")
        return launch

    @router.get("/launches/{name}")
    def watch(name: str) -> Response:
        launch, folder = launch_of(name), RunFolder(results.path / name)
        running = launch.running
        if not running and folder.file("verdicts").exists():
            row = folder.read("verdicts").row(0, named=True)
            if row["status"] != "pending":
                return RedirectResponse(trace_address(name, row, draft=launch.draft), 303)
        entry = results.entry(name) if folder.exists else None
        return page("launch.html", name=name, launch=launch, running=running, entry=entry)

    @router.post("/launches/{name}")
    def stop(name: str) -> Response:
        launch_of(name).process.terminate()
        return RedirectResponse(address("launches", name), 303)

    return router


@cache
def _samples() -> dict[str, Trace]:
    sample = registry.load("sample")
    cases = sample.dataset.read(locate(sample, None, []), None)
    return {case.trace_id: case.trace for case in cases if case.trace}


def _uploaded(file: UploadFile | None) -> Trace:
    if not file or not file.filename:
        raise InputError("choose a file, or one of the samples")
    # The name gives the format and the trace's id. Alone in its folder, it can refer to no other file.
    name = re.sub(r"[^\w.-]+", "_", file.filename.rpartition("/")[2])[-60:].lstrip(".") or "trace"
    with tempfile.TemporaryDirectory() as folder:
        with (path := Path(folder, name)).open("wb") as copy:
            shutil.copyfileobj(file.file, copy)
        try:
            return as_trace(path)
        except InputError as error:
            raise InputError(str(error).replace(str(path), file.filename)) from None


def _edited(draft: Draft, form: FormData) -> Draft:
    def texts(key: str) -> list[str]:
        return [str(text).replace("\r\n", "\n") for text in form.getlist(key)]

    for key in ("taxonomy", "output_schema", "model", "meta_model", "max_judges", "aggregator"):
        for text in texts(key):
            setattr(draft, key, text)
    draft.judges = list(zip(texts("judge"), texts("instructions"), strict=False))
    match str(form.get("action")).split():
        case ["objective", name]:
            draft.start_from(name)
        case ["add"]:
            draft.judges.append((f"judge_{len(draft.judges) + 1}", ""))
        case ["remove", number]:
            draft.judges = [judge for place, judge in enumerate(draft.judges) if str(place) != number]
    return draft
