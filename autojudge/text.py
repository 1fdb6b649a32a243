"""Text from outside: making it safe to encode, fencing it in a prompt, and sizing it."""

import hashlib
import json
from collections.abc import Iterable
from typing import Any

# English runs at about four bytes a token, code and Chinese at about three. Erring high keeps
# prompts inside the window without downloading a tokenizer.
BYTES_PER_TOKEN = 3


def encodable(text: str) -> str:
    """Spell out lone surrogates, which JSON admits but no request, database or Parquet file does."""
    return text.encode("utf-8", "backslashreplace").decode()


def count_tokens(text: str) -> int:
    """A cautious estimate."""
    return -(-len(text.encode()) // BYTES_PER_TOKEN)


def to_json(value: Any) -> str:
    return encodable(json.dumps(value, ensure_ascii=False))


def digest(value: Any) -> str:
    """A hash of any JSON value."""
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()


def one_line(text: object, limit: int = 300) -> str:
    line = " ".join(str(text).split())
    return line if len(line) <= limit else line[: limit - 1] + "…"


def fence(name: str, sections: Iterable[tuple[str, str]]) -> str:
    """Wrap (heading, text) pairs as untrusted data, leaving the text as it is.

    The fence and its headings carry a mark that occurs nowhere inside, so the text can neither
    close the fence nor forge a heading. The mark follows from the text, so prompts replay.
    """
    sections = list(sections)
    inside = "\n".join(part for section in sections for part in section)
    seed = hashlib.sha256(inside.encode()).hexdigest()
    mark = next(mark for size in range(4, 65) if (mark := f"#{seed[:size]}") not in inside)
    body = "".join(f"[{mark} {heading}]\n{text}\n" for heading, text in sections)
    return f"BEGIN {name} {mark}\n{body}END {name} {mark}"
