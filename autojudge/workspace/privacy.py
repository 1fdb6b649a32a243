"""What never goes to a model: `.env` files and private keys, and their copies inside other text."""

import re
from collections.abc import Iterable

from autojudge.workspace.documents import note

MOST_VALUES = 200

_SECRET_NAME = re.compile(
    r"\.env([._~-].*)?|.*\.env(\.(local|bak|old))?|\.envrc"
    r"|id_(rsa|dsa|ecdsa|ed25519)(?!.*\.pub$).*|.*\.(pem|key|p8|p12|pfx|ppk|jks|keystore)"
    r"|\.(ssh|gnupg|aws|netrc|pgpass|pypirc|npmrc|git-credentials)",
    re.IGNORECASE | re.DOTALL,
)
# A key with no end is withheld to the end of the text.
_KEY = re.compile(
    r"BEGIN [A-Z0-9 ]{0,30}PRIVATE KEY.*?(END [A-Z0-9 ]{0,30}PRIVATE KEY|\Z)"
    r"|PuTTY-User-Key-File-.*?(Private-MAC:|\Z)"
    r"|AGE-SECRET-KEY-\w+",
    re.DOTALL,
)
_KEY_SIGNS = ("PRIVATE KEY", "PuTTY-User-Key", "AGE-SECRET-KEY")
# Blanking out shorter values, or those of other variables, would garble ordinary words.
_VARIABLE = re.compile(r"""^[ \t]*(?:export )?(\w+)[ \t]*=[ \t]*["']?([^\s"']{8,})""", re.MULTILINE)
_SECRET_VARIABLE = re.compile(r"SECRET|PASSW|(KEY|TOKEN|PASS|PWD)$", re.IGNORECASE)


def is_secret(name: str) -> bool:
    """Of a file or a folder."""
    return bool(_SECRET_NAME.fullmatch(name))


class Censor:
    """Given the text of a workspace's `.env` files, whose secrets a log or a trajectory may repeat."""

    def __init__(self, env_files: Iterable[str]) -> None:
        values = dict.fromkeys(
            value
            for text in env_files
            for name, value in _VARIABLE.findall(text)
            if _SECRET_VARIABLE.search(name) or ("://" in value and "@" in value)
        )
        self._values = sorted(list(values)[:MOST_VALUES], key=len, reverse=True)

    def __call__(self, text: str) -> str:
        """Every line keeps its number."""
        if any(sign in text for sign in _KEY_SIGNS):
            text = _KEY.sub(lambda key: note("private key withheld") + "\n" * key[0].count("\n"), text)
        for value in self._values:
            text = text.replace(value, note("secret withheld"))
        return text
