"""The environment and `.env`, and keeping their secrets out of everything that is shown or stored."""

import io
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import lru_cache
from pathlib import Path
from urllib.parse import urlsplit, urlunsplit

from dotenv import dotenv_values

from autojudge.errors import InputError
from autojudge.plumbing.files import read_text

_SECRET_NAME = re.compile("KEY|TOKEN|SECRET|PASSWORD")
SHORTEST_SECRET = 8  # Blanking out shorter ones would garble ordinary words.
_reads_dotenv = ContextVar("reads_dotenv", default=True)


def variable(name: str) -> str | None:
    """Return a variable of the process or else of ./.env. An empty value means unset."""
    return os.environ.get(name, "").strip() or _dotenv().get(name)


def variables() -> dict[str, str]:
    """Return every variable that `variable` finds."""
    return _dotenv() | {name: value.strip() for name, value in os.environ.items() if value.strip()}


@contextmanager
def reading_dotenv(allowed: bool) -> Iterator[None]:
    """Say whether ./.env is read in this block, and in the tasks that it starts."""
    token = _reads_dotenv.set(allowed)
    try:
        yield
    finally:
        _reads_dotenv.reset(token)


def export_dotenv() -> None:
    """Fill the process's unset variables from ./.env, for other libraries. Only commands may call this."""
    os.environ.update({name: variable(name) or "" for name in _dotenv()})


def _dotenv() -> dict[str, str]:
    path = Path(".env")
    return _parsed(read_text(path)) if _reads_dotenv.get() and path.is_file() else {}


@lru_cache(maxsize=1)
def _parsed(text: str) -> dict[str, str]:
    values = dotenv_values(stream=io.StringIO(text))
    return {name: value.strip() for name, value in values.items() if value and value.strip()}


def redact(text: str) -> str:
    """Mask keys and passwords in a message. Providers and drivers like to quote what they refused."""
    try:
        known = variables()
    except InputError:  # The message may be that .env cannot be read.
        known = dict(os.environ)
    for name, secret in known.items():
        if _SECRET_NAME.search(name) and len(secret) >= SHORTEST_SECRET:
            text = text.replace(secret, "***")
    return re.sub(r"(://[^/\s:@]*:)\S*@", r"\1***@", text)


def public_url(url: str) -> str:
    """Return the URL without its user, password and query, where credentials travel."""
    parts = urlsplit(url)
    return urlunsplit((parts.scheme, parts.netloc.rpartition("@")[2], parts.path.rstrip("/"), "", ""))
