"""Noticing from a reply's usage that the server cut the prompt, which Ollama does without saying so."""

import re

from autojudge.settings import SMALLEST_WINDOW

SLACK_TOKENS = 300
CHARACTERS_A_TOKEN = 4.2  # Plain English has a few more, and traces have fewer.
USUAL_WINDOWS = (2048, 4096, 8192, 16384, 32768)
_PIECE = re.compile(r"[a-zA-Z]{1,12}|\d{1,3}|[^\W\d_]{1,3}|[^\w\s]{1,16}")


def fewest_tokens(text: str) -> int:
    """Return a count of tokens that no usual tokenizer goes under for this text."""
    return int(0.8 * min(len(_PIECE.findall(text)), len(text) / 4))


def most_tokens(text: str) -> int:
    """Return a count that few texts go over: a token for three small letters, or for any other byte."""
    letters = sum(map(len, re.findall("[a-z]+", text)))
    return len(text.encode()) - text.count(" ") - letters + letters // 3


def window_that_cut(text: str, counted: int, window: int | None, *, self_hosted: bool) -> int | None:
    """Return the window that the prompt was cut to, or None if it was read whole.

    `counted` is the number of tokens that the server says it read of `text`.
    """
    if not counted:
        return None
    # Ollama keeps either the whole window, or half of it and the first few tokens.
    for size in ([window] if window else USUAL_WINDOWS) if self_hosted else ():
        kept = counted in (size - 1, size) or 1 <= counted - size // 2 <= 3
        # An honest count can be the same by chance, so the text must also look longer than that.
        if kept and most_tokens(text) > size and (window or len(text) > CHARACTERS_A_TOKEN * counted):
            return size
    if counted < len(text) / 5 and counted + SLACK_TOKENS < fewest_tokens(text):
        return window or max(counted, SMALLEST_WINDOW)
    return None
