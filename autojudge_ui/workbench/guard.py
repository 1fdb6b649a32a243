"""The Workbench can read traces and spend money, so another site may only link to it."""

import re

from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

UPLOAD_BYTES = 32 * 2**20
FORM_BYTES = 2 * 2**20

# Any port, since a tunnel changes it. A site that points its own name at this machine fails here.
_LOOPBACK = re.compile(r"(127\.0\.0\.1|localhost|\[::1\])(:[0-9]+)?")
_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
    "connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}


class Guard:
    """Refuses what no page of the Workbench would ask, and adds safe headers to every answer."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_guarded(message: Message) -> None:
            if message["type"] == "http.response.start":
                for name, value in _HEADERS.items():
                    MutableHeaders(scope=message).setdefault(name, value)
            await send(message)

        refusal = _refusal(scope["method"], scope["path"], Headers(scope=scope))
        await (PlainTextResponse(*refusal) if refusal else self._app)(scope, receive, send_guarded)


def _refusal(method: str, path: str, headers: Headers) -> tuple[str, int] | None:
    """Return why a request is refused, from its headers alone, so that no refused body is read."""
    host = headers.get("host", "").lower()
    if not _LOOPBACK.fullmatch(host):
        return "The Workbench answers only at 127.0.0.1 or localhost.", 403
    foreign = headers.get("sec-fetch-site", "none") not in ("none", "same-origin")
    # A followed link opens a page of its own, which the other site can neither read nor frame.
    followed = method == "GET" and headers.get("sec-fetch-dest") == "document"
    if (foreign and not followed) or headers.get("origin", f"http://{host}") != f"http://{host}":
        return "The Workbench refuses requests from other sites. Type its address in the address bar.", 403
    if "transfer-encoding" in headers:
        return "A request must state its length.", 411
    limit = UPLOAD_BYTES if path == "/new" else FORM_BYTES
    # The form around a file takes a little room too.
    if int(headers.get("content-length", 0)) > limit + 4096:
        return f"Larger than the limit of {limit // 2**20} MB. `autojudge judge` takes larger files.", 413
    return None
