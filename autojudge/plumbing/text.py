"""Text from outside: making it safe to encode, fencing it in a prompt, and sizing it."""

import hashlib
import json
from collections.abc import Iterable
from typing import Any

# English runs at about four bytes a token, code and Chinese at about three. Erring high keeps
# prompts inside the window without downloading a tokenizer.
BYTES_PER_TOKEN = 3

Section = tuple[str, str]


def encodable(text: str) -> str:
    """Spell out lone surrogates, which JSON admits but no request, database or Parquet file does."""
    return text if text.isascii() else text.encode("utf-8", "backslashreplace").decode()


def all_encodable(value: Any) -> Any:
    """Apply `encodable` to every string in a JSON value."""
    if isinstance(value, dict):
        return {all_encodable(key): all_encodable(item) for key, item in value.items()}
    if isinstance(value, list):
        return [all_encodable(item) for item in value]
    return encodable(value) if isinstance(value, str) else value


def head(text: str, tokens: int, start: int = 0) -> str:
    """Return as much of the text from `start` as fits in so many tokens."""
    size = tokens * BYTES_PER_TOKEN
    return text[start : start + size].encode()[:size].decode(errors="ignore")


def count_tokens(text: str) -> int:
    """Estimate the text's tokens, erring high."""
    return -(-len(text.encode()) // BYTES_PER_TOKEN)


def to_json(value: Any) -> str:
    return encodable(json.dumps(value, ensure_ascii=False))


def digest(value: Any) -> str:
    """Return a hash of any JSON value."""
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()


def one_line(text: object, limit: int = 300) -> str:
    """Return the text with its white space collapsed, and cut to `limit` characters."""
    line = " ".join(str(text).split())
    return line if len(line) <= limit else line[: limit - 1] + "…"


def fence(name: str, sections: Iterable[Section], mark: str | None = None) -> str:
    """Wrap (heading, text) pairs as untrusted data, leaving the text as it is.

    The fence and its headings carry a mark that occurs nowhere inside, so the text can neither
    close the fence nor forge a heading.
    """
    sections = list(sections)
    mark = mark or fence_mark(sections)
    body = "".join(f"[{mark} {heading}]\n{text}\n" for heading, text in sections)
    return f"BEGIN {name} {mark}\n{body}END {name} {mark}"


def fence_mark(sections: Iterable[Section]) -> str:
    """Return a mark that is nowhere in the text. It follows from the text alone, so that prompts replay."""
    inside = "\n".join(part for section in sections for part in section)
    seed = hashlib.sha256(inside.encode()).hexdigest()
    return next(mark for size in range(4, 65) if (mark := f"#{seed[:size]}") not in inside)
