"""Printing. Text from traces, models and files stays text, with no markup or escapes."""

import json
import sys
from collections.abc import Iterable, Sequence
from enum import IntEnum
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from autojudge_tasks.run.wording import plain

out = Console(markup=False, emoji=False, highlight=False)
err = Console(markup=False, emoji=False, highlight=False, stderr=True)


class Exit(IntEnum):
    DONE = 0
    UNFINISHED = 1
    BAD_INPUT = 2
    GATE_FAILED = 3


def say(message: object) -> None:
    """Print a line that is not the command's result, on standard error."""
    err.print(plain(message), soft_wrap=True)


def show(message: object = "") -> None:
    """Print a line of the command's result."""
    out.print(plain(message), soft_wrap=True)


def show_json(document: Any) -> None:
    sys.stdout.write(_json(document) + "\n")


def show_json_with(document: dict[str, Any], key: str, items: Iterable[Any]) -> None:
    """Print a document whose last key holds these items, which are never all in memory."""
    sys.stdout.write(_json(document | {key: []}).removesuffix("]\n}"))
    for number, item in enumerate(items):
        sys.stdout.write("," * (number > 0) + f"\n{_json(item)}".replace("\n", "\n    "))
    sys.stdout.write("\n  ]\n}\n")


def _json(value: Any) -> str:
    return json.dumps(value, indent=2, allow_nan=False, default=str)


def show_table(columns: Sequence[str], rows: Iterable[Sequence[object]], *, words: int = 1) -> None:
    """Print a table. Its first `words` columns are text, and the others figures."""
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False, collapse_padding=True)
    for number, column in enumerate(columns):
        table.add_column(Text(plain(column)), justify="left" if number < words else "right", overflow="fold")
    for row in rows:
        table.add_row(*(Text(plain(cell)) for cell in row))
    # A log file has no width to fold names into.
    (out if out.is_terminal else Console(width=250)).print(table)
