"""Build the application from its routes and files, and turn errors into pages."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import FileResponse, Response
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp

from autojudge.errors import AutoJudgeError
from autojudge.plumbing.environment import redact
from autojudge_tasks.report.pages import STYLE
from autojudge_tasks.run.config import RunConfig
from autojudge_ui.workbench.browsing import browsing
from autojudge_ui.workbench.editor.launches import Launches
from autojudge_ui.workbench.editor.routes import editing, launching
from autojudge_ui.workbench.guard import Guard
from autojudge_ui.workbench.pages import page, refusal, refuse
from autojudge_ui.workbench.reading.labels import ReaderLabels
from autojudge_ui.workbench.reading.routes import reading
from autojudge_ui.workbench.results import Results

_FILES = {path.name: path for path in (STYLE, *Path(__file__).with_name("static").iterdir())}


def workbench(served: Mapping[str, Any], launches: Launches, labels: ReaderLabels) -> ASGIApp:
    """Return the application. `served` are the settings of `autojudge serve`."""
    results = Results(RunConfig.resolve(served).results)
    app = FastAPI(openapi_url=None)  # Its documentation pages load scripts from a CDN.
    app.include_router(browsing(results, launches, labels))
    app.include_router(reading(results, labels))
    app.include_router(editing(results, served, launches))
    app.include_router(launching(results, served, launches))

    @app.get("/problem")
    def problem(refused: str = "") -> Response:
        status, text = refusal(refused) or (404, "This message is from an earlier start of the Workbench.")
        return page("problem.html", status, problem=text)

    @app.get("/static/{name}")
    def static(name: str) -> Response:
        if name not in _FILES:
            raise HTTPException(404)
        return FileResponse(_FILES[name])

    for kind in (HTTPException, RequestValidationError, AutoJudgeError, OSError):
        app.add_exception_handler(kind, _problem)
    return Guard(app)


def _problem(request: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        status, text = error.status_code, error.detail
    elif isinstance(error, RequestValidationError):
        first = error.errors()[0]
        status, text = 422, f"{first['loc'][-1]}: {first['msg']}"
    else:
        status, text = 500 if isinstance(error, OSError) else 422, redact(str(error))
    if request.method == "POST":
        return refuse("/problem", status, text)
    return page("problem.html", status, problem=text)
