"""The environment and `.env`, and keeping their secrets out of everything that is shown or stored."""

import io
import os
import re
from pathlib import Path
from urllib.parse import urlsplit, urlunsplit

from dotenv import dotenv_values

from autojudge.plumbing.files import read_text

_SECRET_NAME = re.compile("KEY|TOKEN|SECRET|PASSWORD")
SHORTEST_SECRET = 8  # Blanking out shorter ones would garble ordinary words.


def load_dotenv() -> None:
    """Fill unset variables from ./.env. An empty value means unset."""
    if (path := Path(".env")).is_file():
        for name, value in dotenv_values(stream=io.StringIO(read_text(path))).items():
            if value and not variable(name):
                os.environ[name] = value


def variable(name: str) -> str | None:
    return os.environ.get(name, "").strip() or None


def redact(text: str) -> str:
    """Mask keys and passwords in a message. Providers and drivers like to quote what they refused."""
    for name in os.environ:
        if _SECRET_NAME.search(name) and len(secret := variable(name) or "") >= SHORTEST_SECRET:
            text = text.replace(secret, "***")
    return re.sub(r"(://[^/\s:@]*:)\S*@", r"\1***@", text)


def public_url(url: str) -> str:
    """Return the URL without its user, password and query, where credentials travel."""
    parts = urlsplit(url)
    return urlunsplit((parts.scheme, parts.netloc.rpartition("@")[2], parts.path.rstrip("/"), "", ""))
