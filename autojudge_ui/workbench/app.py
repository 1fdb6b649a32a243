"""This module builds the application from its routes and files, and turns errors into pages."""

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
from autojudge_tasks.config import RunConfig
from autojudge_tasks.report.pages import STYLE
from autojudge_ui.workbench.browsing import browsing
from autojudge_ui.workbench.evaluating import evaluating
from autojudge_ui.workbench.guard import Guard
from autojudge_ui.workbench.launches import Launches
from autojudge_ui.workbench.pages import page
from autojudge_ui.workbench.results import Results

_FILES = {path.name: path for path in (STYLE, *Path(__file__).with_name("static").iterdir())}


def workbench(served: Mapping[str, Any], launches: Launches) -> ASGIApp:
    """Return the application. `served` are the options of `autojudge serve`."""
    results = Results(RunConfig.resolve(served).results)
    app = FastAPI(openapi_url=None)  # Its documentation pages load scripts from a CDN.
    app.include_router(browsing(results))
    app.include_router(evaluating(results, served, launches))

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
        return page("problem.html", error.status_code, problem=error.detail)
    if isinstance(error, RequestValidationError):
        first = error.errors()[0]
        return page("problem.html", 422, problem=f"{first['loc'][-1]}: {first['msg']}")
    return page("problem.html", 500 if isinstance(error, OSError) else 422, problem=redact(str(error)))
