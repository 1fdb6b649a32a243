"""Decide what never goes to a model: files that hold secrets, and secrets in any other text."""

import io
import json
import re
from collections.abc import Iterable, Iterator, Mapping
from urllib.parse import quote, quote_plus, unquote

from dotenv import dotenv_values

from autojudge.plumbing import environment
from autojudge.workspace import detection
from autojudge.workspace.documents import note

MOST_VALUES = 500  # Each one that is known takes a pass over every text.
WITHHELD = note("secret withheld")

_CODE = r"py|ipynb|[cm]?[jt]sx?|go|rs|java|kt|scala|swift|cs|rb|php|c|cc|cpp|h|hpp|jl|r"
_SOURCE_FILE = re.compile(rf".*\.({_CODE})", re.IGNORECASE | re.DOTALL)
_ENV_FILE = re.compile(
    rf"\.(env|flaskenv|dev\.vars|envrc)([^a-z].*)?|.*\.env(?!.*\.({_CODE}|md)$)([^a-z].*)?",
    re.IGNORECASE | re.DOTALL,
)
_KEY_FILE = re.compile(
    r"id_(rsa|dsa|ecdsa|ed25519)(?!.*\.pub$).*|.*\.(pem|key|p8|p12|pfx|ppk|jks|keystore)"
    r"|\.(ssh|gnupg|aws|netrc|pgpass|pypirc|npmrc|git-credentials)",
    re.IGNORECASE | re.DOTALL,
)
_SETTINGS_FILE = re.compile(r"secret|credential|config|settings|compose|\benv\b|rc$", re.IGNORECASE)
# A key with no end is withheld to the end of the text.
_PRIVATE_KEY = re.compile(
    r"BEGIN [A-Z0-9 ]{0,30}PRIVATE KEY.*?(END [A-Z0-9 ]{0,30}PRIVATE KEY|\Z)"
    r"|PuTTY-User-Key-File-.*?(Private-MAC:|\Z)"
    r"|AGE-SECRET-KEY-\w+",
    re.DOTALL,
)
_PRIVATE_KEY_SIGNS = ("PRIVATE KEY", "PuTTY-User-Key", "AGE-SECRET-KEY")


def is_secret(name: str) -> bool:
    """Return whether a file or folder with this name is withheld whole."""
    return bool(_ENV_FILE.fullmatch(name) or _KEY_FILE.fullmatch(name))


def may_define_secrets(name: str) -> bool:
    """Return whether a file with this name is worth searching for secrets that other files repeat."""
    return bool(_ENV_FILE.fullmatch(name) or _SETTINGS_FILE.search(name))


class Censor:
    """Masks the secrets that a text shows by their form, and those that it knows from elsewhere.

    It knows the secrets of our own environment, and of `settings`: the text of some files, by their path.
    """

    def __init__(self, settings: Mapping[str, str]) -> None:
        known = list(_secrets_among(environment.variables().items()))
        for path, text in settings.items():
            if _ENV_FILE.fullmatch(path.rpartition("/")[2]):
                variables = dotenv_values(stream=io.StringIO(text), interpolate=False)
                known += _secrets_among((name, value or "") for name, value in variables.items())
                known += filter(detection.looks_random, filter(None, variables.values()))
            known += _worth_repeating(text[start:end] for start, end in _find(text, path))
        self._known = _spellings(known)

    def __call__(self, text: str, path: str = "") -> str:
        """Return the text with its secrets masked. Every line keeps its number."""
        if any(sign in text for sign in _PRIVATE_KEY_SIGNS):
            text = _PRIVATE_KEY.sub(
                lambda key: note("private key withheld") + "\n" * key[0].count("\n"), text
            )
        spans = _find(text, path)
        repeated = _spellings(_worth_repeating(text[start:end] for start, end in spans))
        return _mask(text, [*spans, *_occurrences(self._known | repeated, text)])

    def paths(self, paths: list[str]) -> list[str]:
        """Return the paths, each of which is one line, with known secrets and tokens masked."""
        text = "\n".join(paths)
        spans = [*detection.tokens(text), *_occurrences(self._known, text)]
        return _mask(text, spans).split("\n") if spans else paths


def _find(text: str, path: str) -> list[detection.Span]:
    is_code = bool(_SOURCE_FILE.fullmatch(path))
    return [*detection.tokens(text), *detection.credentials(text), *detection.assignments(text, is_code)]


def _secrets_among(variables: Iterable[tuple[str, str]]) -> Iterator[str]:
    for name, value in variables:
        value = value.strip()
        if detection.names_a_secret(name.upper()) and not detection.is_placeholder(value):
            yield value
        for start, end in detection.credentials(value):
            yield from _worth_repeating([value[start:end], unquote(value[start:end])])


def _worth_repeating(values: Iterable[str]) -> Iterator[str]:
    """Leave out short plain words such as "postgres", since masking them everywhere would garble the text."""
    return (value for value in values if not re.fullmatch(r"[a-z_]{1,11}", value))


def _spellings(secrets: Iterable[str]) -> set[str]:
    """Return the secrets as they are, and as JSON and URLs write them."""
    distinct = [s for s in dict.fromkeys(secrets) if len(s) >= 8 or (len(s) >= 6 and not s.isalpha())]
    return {
        spelling
        for secret in distinct[:MOST_VALUES]
        if not re.fullmatch(r"[\d.]{1,7}", secret)
        for raw in [secret.encode(errors="replace")]
        for spelling in (secret, json.dumps(secret)[1:-1], quote(raw, safe=""), quote_plus(raw))
    }


def _occurrences(values: Iterable[str], text: str) -> Iterator[detection.Span]:
    for value in values:
        end = 0
        while (start := text.find(value, end)) >= 0:
            yield start, (end := start + len(value))


def _mask(text: str, spans: list[detection.Span]) -> str:
    parts: list[str] = []
    done = 0
    for start, end in sorted(spans):
        if start > done or not parts:
            parts += [text[done:start], WITHHELD]
        parts.append("\n" * text.count("\n", max(start, done), end))
        done = max(done, end)
    return "".join([*parts, text[done:]])
