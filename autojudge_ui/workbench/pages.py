"""Render the Workbench's templates, and build the addresses of its pages."""

import json
import uuid
from collections.abc import Mapping
from typing import Any
from urllib.parse import quote, urlencode

from fastapi.responses import HTMLResponse, RedirectResponse, Response

from autojudge_tasks.report.pages import environment
from autojudge_ui.workbench.editor.advice import advice
from autojudge_ui.workbench.graph import draw_graph

_REFUSALS: dict[str, tuple[int, str]] = {}


def address(section: str, name: str, /, **query: Any) -> str:
    """Return the address of a page about a run or draft, with the parts of the query that are not None."""
    given = {key: value for key, value in query.items() if value is not None}
    return f"/{section}/{quote(name)}" + (f"?{urlencode(given, doseq=True)}" if given else "")


def trace_address(name: str, row: Mapping[str, Any], /, **query: Any) -> str:
    key = {"subset": row["subset"], "id": row["trace_id"], "repeat": row.get("repeat") or None}
    return address("traces", name, **key, **query)


_PAGES = environment(__package__)
_PAGES.globals |= {"address": address, "trace_address": trace_address, "draw_graph": draw_graph}
_PAGES.filters["advice"] = advice


def page(template: str, status_code: int = 200, /, **values: Any) -> HTMLResponse:
    return HTMLResponse(_PAGES.get_template(template).render(values, layout="workbench.html"), status_code)


def pool_file(pool: dict[str, Any]) -> Response:
    """Return a pool as a file to download."""
    headers = {"Content-Disposition": 'attachment; filename="pool.json"'}
    text = json.dumps(pool, indent=2, ensure_ascii=False) + "\n"
    return Response(text, media_type="application/json", headers=headers)


def refuse(path: str, status_code: int, problem: str) -> Response:
    """Answer a form by leading to a page that shows the problem, so that Back and Reload work on it."""
    _REFUSALS[key := uuid.uuid4().hex] = status_code, problem
    return RedirectResponse(f"{path}{'&' if '?' in path else '?'}refused={key}", 303)


def refusal(key: str) -> tuple[int, str] | None:
    """Return the status and the problem that `refuse` was given."""
    return _REFUSALS.get(key)
