"""This module writes a table as Parquet, CSV, Markdown and LaTeX. Users' text stays text in each."""

import csv
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from autojudge.plumbing.files import replacing, write_text
from autojudge.plumbing.text import all_encodable
from autojudge_flows.series.cells import Series, SeriesManifest
from autojudge_flows.table.rows import COLUMNS, Row, count_wins, served_warnings, table_rows
from autojudge_flows.table.sheets import notes, sheets
from autojudge_tasks.run.parquet import writing

_LATEX = {character: f"\\{character}" for character in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "[": "{[}",  # After \\ or \item, it would open an argument.
    "–": "--",
    "…": r"\dots{}",
}


def write_table(series: Series, absent: Mapping[str, str], manifest: SeriesManifest) -> SeriesManifest:
    """Write the files, and return the manifest with the wins and the warnings about served models added."""
    rows = [all_encodable(row) for row in table_rows(series, absent, manifest.runs)]
    notices = list(dict.fromkeys([*manifest.notices, *served_warnings(series.specs)]))
    manifest = manifest.model_copy(update={"wins": count_wins(rows), "notices": notices})
    folder = series.folder.path
    with writing(folder / "table.parquet", COLUMNS) as table:
        for row in rows:
            table.add(row)
    _write_csv(folder / "table.csv", rows)
    write_text(folder / "table.md", "\n".join(_markdown(rows, manifest)))
    write_text(folder / "table.tex", "\n".join(_latex(rows, manifest)))
    return manifest


def _write_csv(path: Path, rows: Sequence[Row]) -> None:
    """Write the rows as a CSV file."""

    def inert(value: Any) -> Any:
        """Return the value so that a spreadsheet cannot run it as a formula."""
        return f"'{value}" if isinstance(value, str) and re.match(r"\s*[=+\-@]", value) else value

    with replacing(path) as scratch, scratch.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([list(COLUMNS), *([inert(row[c]) for c in COLUMNS] for row in rows)])


def _printable(text: str) -> str:
    """Return the text with a space for each control character."""
    return "".join(character if character.isprintable() else " " for character in text)


def _markdown(rows: Sequence[Row], manifest: SeriesManifest) -> Iterator[str]:
    """Yield the lines of table.md."""

    def text(plain: str) -> str:
        # An underscore inside a word, and an ampersand that starts no entity, mean nothing.
        return re.sub(r"[\\`*\[\]<>|~$]|(?<![^\W_])_|_(?![^\W_])|&(?=#?\w+;)", r"\\\g<0>", _printable(plain))

    def line(cells: Sequence[str]) -> str:
        return f"| {' | '.join(map(text, cells))} |"

    yield f"# {text(manifest.name)}\n"
    for sheet in sheets(rows, manifest):
        yield f"## {sheet.title}\n\n{text(sheet.caption)}\n"
        yield line(sheet.columns)
        yield line(["---"] * sheet.words + ["---:"] * (len(sheet.columns) - sheet.words))
        yield from map(line, sheet.rows)
        yield ""
    yield "## Notes\n"
    for heading, remarks in notes(rows, manifest):
        yield from (f"### {text(heading)}\n", *(f"- {text(remark)}" for remark in remarks), "")


def _latex(rows: Sequence[Row], manifest: SeriesManifest) -> Iterator[str]:
    """Yield the lines of table.tex."""

    def text(plain: str) -> str:
        return "".join(_LATEX.get(character, character) for character in _printable(plain))

    def line(cells: Sequence[str]) -> str:
        return " & ".join(map(text, cells)) + r" \\"

    yield r"% For \input, with \usepackage{adjustbox,booktabs}."
    for sheet in sheets(rows, manifest):
        alignment = "l" * sheet.words + "r" * (len(sheet.columns) - sheet.words)
        yield from (r"\begin{table*}", r"\centering", rf"\caption{{{sheet.title}. {text(sheet.caption)}}}")
        yield from (r"\begin{adjustbox}{max width=\textwidth}", rf"\begin{{tabular}}{{{alignment}}}")
        yield from (r"\toprule", line(sheet.columns), r"\midrule", *map(line, sheet.rows), r"\bottomrule")
        yield from (r"\end{tabular}", r"\end{adjustbox}", r"\end{table*}", "")
    for heading, remarks in notes(rows, manifest):
        yield from (rf"\paragraph{{{text(heading)}}}", *map(text, remarks), "")
