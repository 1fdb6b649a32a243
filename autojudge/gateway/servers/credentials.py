"""The credentials that go to a model's server, which it may quote when it refuses a request."""

import html
import re
from base64 import b64encode
from collections.abc import Iterable, Iterator, Mapping
from typing import Any
from urllib.parse import unquote, urlsplit

from autojudge.plumbing.environment import SHORTEST_SECRET, redact

# pydantic quotes the two ends of a long value that it refuses, and so perhaps half of a secret.
_ABRIDGED = re.compile(r"input_value=.{1,30}\.\.\..{1,30}, (?=input_type=)")


def credentials(url: str, headers: Mapping[str, Any]) -> Iterator[str]:
    """Yield all that may be secret in a URL and in headers. Any value of a query or header may be a key."""
    parts = urlsplit(url)
    user, password = unquote(parts.username or ""), unquote(parts.password or "")
    if user or password:
        yield from (f"{user}:{password}", password or user)
    for pair in parts.query.split("&"):
        yield unquote(pair.partition("=")[2] or pair)
    for value in map(str, headers.values()):
        yield from (value, value.rpartition(" ")[2])  # also without a scheme, such as Bearer


def mask(text: str, secrets: Iterable[str]) -> str:
    """Return the text without these secrets, however they are encoded, and without the environment's."""
    text = _ABRIDGED.sub("", text)
    plain = set(filter(None, secrets))
    encoded = {b64encode(secret.encode(errors="replace")).decode().rstrip("=") for secret in plain}
    for secret in sorted(plain | encoded, key=len, reverse=True):
        pattern = "".join(map(_however_escaped, secret))
        # A short one is masked only where it stands alone, or ordinary words would be garbled.
        if len(secret) < SHORTEST_SECRET:
            pattern = rf"(?:(?<!\w)|(?<=%[0-9A-Fa-f]{{2}})){pattern}(?!\w)"
        text = re.sub(pattern, "***", text)
    return redact(text)


def _however_escaped(character: str) -> str:
    """Return a pattern for a character as itself, or as a URL, JSON, Python or HTML writes it."""
    percent = "".join(f"%{byte:02x}" for byte in character.encode(errors="replace"))
    escapes = rf"{percent}|\\{{1,4}}u{ord(character):04x}|&#{ord(character)};|&#x{ord(character):x};"
    literal = "[ +]" if character in " +" else re.escape(character)
    entity = f"|{html.escape(character)}" if character in '&<>"' else ""
    return rf"(?:(?i:{escapes}){entity}|\\{{0,7}}{literal})"
