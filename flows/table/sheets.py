"""This module words a table in plain text, which the terminal and each file format then escape."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from autojudge_flows.series.cells import SeriesManifest
from autojudge_flows.table.paper import VARIANTS
from autojudge_flows.table.rows import NOTES, POOLS, Row
from autojudge_tasks.run.wording import NOTHING, p_value


@dataclass(frozen=True)
class Sheet:
    """A sheet is one titled grid. Its first `words` columns are text, and the others figures."""

    title: str
    caption: str
    columns: Sequence[str]
    rows: Sequence[Sequence[str]]
    words: int = 2

    def pieces(self, width: int) -> list["Sheet"]:
        """Split the sheet for a narrow screen, a few figures at a time, with the words in each piece."""
        widths = [max(map(len, column)) + 2 for column in zip(self.columns, *self.rows, strict=True)]
        # Words can wrap, so they get two fifths of the width at most.
        room = width - min(sum(widths[: self.words]), width * 2 // 5)
        groups: list[list[int]] = [[]]
        for at in range(self.words, len(widths)):
            if groups[-1] and sum(widths[column] for column in (*groups[-1], at)) > room:
                groups.append([])
            groups[-1].append(at)

        def cut(cells: Sequence[str], group: list[int]) -> list[str]:
            return [*cells[: self.words], *(cells[at] for at in group)]

        return [
            replace(self, columns=cut(self.columns, group), rows=[cut(row, group) for row in self.rows])
            for group in groups
        ]


def sheets(rows: Sequence[Row], manifest: SeriesManifest) -> list[Sheet]:
    """Return the sheets that have any row."""
    measured = [row for row in rows if row["status"] != "no data"]
    every = [_strict(rows), _official(measured), _against_single(measured), _costs(measured), _wins(manifest)]
    return [sheet for sheet in every if sheet.rows]


def notes(rows: Sequence[Row], manifest: SeriesManifest) -> Iterator[tuple[str, list[str]]]:
    """Yield headings with their remarks: why rows are missing, and how the others differ from the paper."""
    for title, row in {row["title"]: row for row in rows}.items():
        remarks = [(row["status"], row["reason"]), *((note, row[f"{note}_note"]) for note in NOTES)]
        yield title, [f"{topic.capitalize()}: {text}" for topic, text in remarks if text]
    if methods := list(dict.fromkeys(filter(None, (row.get("method_note") for row in rows)))):
        yield "How the method differs from the paper's", methods
    stopped = manifest.summary.stopped
    if remarks_on_all := [*manifest.notices, *([f"Stopped early: {stopped}."] if stopped else [])]:
        yield "The whole table", remarks_on_all


def _strict(rows: Sequence[Row]) -> Sheet:
    """Return the main sheet, with all the paper's rows."""
    others = ("paper_summary", "paper_full", "own_judge", "best_published", "trivial")
    return Sheet(
        "Strict scoring",
        "Percent, with 95% intervals. Summary, full and single are measured here, on the number of traces "
        "shown; the paper's, own judge and best are published figures. Trivial is the best trivial predictor "
        "on all the labels. A ceiling is shown where labels name speakers or steps that the traces lack.",
        [
            "benchmark",
            "metric",
            "traces",
            *VARIANTS,
            "paper's summary",
            "paper's full",
            "own judge",
            "best",
            "trivial",
            "ceiling",
        ],
        [
            [
                *(row["title"], row["metric_title"], str(row["n"] or NOTHING)),
                *(_ours(row, variant, "strict") for variant in VARIANTS),
                *(_percent(row[column], 2) for column in others),
                _ceiling(row["ceiling"]),
            ]
            for row in rows
        ],
    )


def _official(rows: Sequence[Row]) -> Sheet:
    """Return the sheet of the figures by the benchmarks' own scorers."""
    others = ("paper_summary", "paper_full", "own_judge", "trivial_official")
    return Sheet(
        "Official scoring",
        "The same verdicts by each benchmark's own scorer, where it has one. Some of these leave out traces "
        "without a verdict, so read them beside coverage.",
        [
            *("benchmark", "metric", "traces", *VARIANTS),
            *("paper's summary", "paper's full", "own judge", "trivial", "ceiling"),
        ],
        [
            [
                *(row["title"], row["metric_title"], str(row["n"] or NOTHING)),
                *(_ours(row, variant, "official") for variant in VARIANTS),
                *(_percent(row[column], 2) for column in others),
                _ceiling(row.get("ceiling_official")),
            ]
            for row in rows
            if any(row[f"{variant}_official"] is not None for variant in VARIANTS)
        ],
    )


def _against_single(rows: Sequence[Row]) -> Sheet:
    """Return the sheet of the pools' gains over one call."""

    def test(row: Row, variant: str) -> list[str]:
        return [_with_interval(row, f"{variant}_gain", "+"), p_value(row[f"{variant}_p_adjusted"])]

    return Sheet(
        "Against one call on the same model",
        "Strict points gained over single, paired by trace. Each variant's p is adjusted over its rows by "
        "Holm's method.",
        ["benchmark", "metric", *(column for variant in POOLS for column in (variant, "adjusted p"))],
        [
            [row["title"], row["metric_title"], *(cell for variant in POOLS for cell in test(row, variant))]
            for row in rows
            if any(row[f"{variant}_gain"] is not None for variant in POOLS)
        ],
    )


def _costs(rows: Sequence[Row]) -> Sheet:
    """Return the sheet of each run's coverage and cost."""

    def run(row: Row, variant: str) -> list[str]:
        usd = row[f"{variant}_cost_usd"]
        cost = NOTHING if not row[f"{variant}_run"] else "unknown" if usd is None else f"${usd:,.4f}"
        return [_percent(row[f"{variant}_coverage"], 1), cost]

    return Sheet(
        "Coverage and cost",
        "The percentage of traces with a verdict, and what each run would cost alone.",
        [
            "benchmark",
            "traces",
            *(f"{variant} {what}" for variant in VARIANTS for what in ("coverage", "cost")),
        ],
        [
            [title, str(row["n"] or NOTHING), *(cell for variant in VARIANTS for cell in run(row, variant))]
            for title, row in {row["title"]: row for row in rows}.items()
        ],
        words=1,
    )


def _wins(manifest: SeriesManifest) -> Sheet:
    """Return the sheet of wins and losses."""
    return Sheet(
        "Wins",
        "Over complete runs, by strict scoring unless it says otherwise. Against single, clear means an "
        "adjusted p under 0.05; against the others, that our interval leaves out their figure. The paper's "
        "own count takes the better of its two variants in each row; these do not.",
        ["variant", "against", "wins", "clear wins", "clear losses"],
        [
            [
                w["variant"],
                w["against"],
                f"{w['wins']} of {w['rows']}",
                str(w["clear_wins"]),
                str(w["clear_losses"]),
            ]
            for w in manifest.wins
            if w["rows"]
        ],
    )


def _ceiling(ceiling: float | None) -> str:
    """Return a ceiling in percent, if it is under 100."""
    return _percent(ceiling if (ceiling or 0) < 1 - 1e-9 else None, 2)


def _ours(row: Row, variant: str, protocol: str) -> str:
    """Return a variant's figure, or else the reason that it has none."""
    status: str = row[f"{variant}_status"] or row["status"]
    return _with_interval(row, f"{variant}_{protocol}") if status == "complete" else status


def _with_interval(row: Row, column: str, sign: str = "") -> str:
    """Return a figure with its interval."""
    value, low, high = (_percent(row[column + end], 1, sign) for end in ("", "_low", "_high"))
    return value if low == NOTHING else f"{value} ({low} to {high})"


def _percent(fraction: float | None, decimals: int, sign: str = "") -> str:
    """Return a fraction in percent, without the sign for percent."""
    return NOTHING if fraction is None else f"{100 * fraction:{sign}.{decimals}f}"
