"""This module renders the Workbench's templates, and builds the addresses of its pages."""

from collections.abc import Mapping
from typing import Any
from urllib.parse import quote, urlencode

from fastapi.responses import HTMLResponse

from autojudge_tasks.report.pages import environment
from autojudge_ui.workbench.graph import draw_graph


def address(section: str, name: str, **query: Any) -> str:
    given = {key: value for key, value in query.items() if value is not None}
    return f"/{section}/{quote(name)}" + (f"?{urlencode(given)}" if given else "")


def trace_address(name: str, row: Mapping[str, Any], **query: Any) -> str:
    key = {"subset": row["subset"], "id": row["trace_id"], "repeat": row.get("repeat") or None}
    return address("traces", name, **key, **query)


_PAGES = environment(__package__)
_PAGES.globals |= {"address": address, "trace_address": trace_address, "draw_graph": draw_graph}


def page(template: str, status_code: int = 200, /, **values: Any) -> HTMLResponse:
    return HTMLResponse(_PAGES.get_template(template).render(values, layout="workbench.html"), status_code)
