"""A guidelines file names the traces that it was fitted on, so that no later figure counts them."""

import re
from collections.abc import Iterable
from pathlib import Path
from textwrap import fill

from autojudge.plumbing.files import read_text
from autojudge.plumbing.text import digest
from autojudge.trace import Trace


def text_hash(trace: Trace) -> str:
    """Return a short hash of the trace's task and steps, which stays the same if it gets another id."""
    return digest([trace.task, [[step.speaker, step.text] for step in trace.steps]])[:16]


def fitted_comment(hashes: Iterable[str]) -> str:
    """Return the comment that names these traces in a guidelines file."""
    return f"<!-- fitted-on:\n{fill(' '.join(sorted(set(hashes))), 102)}\n-->"


def read_fitted(guidelines: Path | None) -> frozenset[str]:
    """Return the `text_hash` of each of the traces that a guidelines file was fitted on."""
    text = read_text(guidelines) if guidelines else ""
    return frozenset(" ".join(re.findall(r"<!--\s*fitted-on:(.*?)-->", text, flags=re.DOTALL)).split())
