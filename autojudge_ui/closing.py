"""What is printed when a run ends."""

import json
import textwrap
from collections.abc import Mapping, Sequence
from typing import Any

from autojudge.plumbing.text import one_line
from autojudge_tasks.folder import RunFolder, Summary
from autojudge_tasks.scores import QUALITY
from autojudge_tasks.wording import amount, dollars, interval, percent
from autojudge_ui.terminal import Exit, say, show, show_json, show_table

ERRORS_SHOWN = 3


def close_run(folder: RunFolder, *, as_json: bool, verdicts: bool = False) -> Exit:
    manifest = folder.manifest()
    summary, figures = manifest.summary, folder.read("metrics").to_dicts()
    rows = folder.read("verdicts").drop("pool", "graph")
    if as_json:
        document = {"name": manifest.name, "folder": folder.path, **summary.model_dump(), "metrics": figures}
        show_json(document | ({"verdicts": [_decoded(row) for row in rows.to_dicts()]} if verdicts else {}))
    else:
        if verdicts and len(rows) == 1 and rows["verdict"][0]:
            _show_verdict(_decoded(rows.row(0, named=True)), folder.read("findings").to_dicts())
        show_figures(figures, folder.benchmark().headline)
        for notice in manifest.notices:
            show(notice)
    line = say if as_json else show
    line(f"{summary.ok} ok, {summary.partial} partial, {summary.failed} failed, {summary.pending} pending.")
    line(spending(summary))
    line(f"Results: {folder.path}")

    for notice in manifest.notices if as_json else ():
        say(notice)
    show_defects(manifest.data.defects)
    for row in rows.drop_nulls("error").head(ERRORS_SHOWN).iter_rows(named=True):
        say(f"{row['status']}: {row['trace_id']}: {one_line(row['error'], 500)}")
    if summary.stopped:
        say(f"Stopped early: {summary.stopped}.")
    if not summary.clean:
        say("Rows without a verdict count as wrong. Running again asks only for what is missing.")
    return Exit.DONE if summary.clean else Exit.UNFINISHED


def spending(summary: Summary) -> str:
    line = f"Cost: {dollars(summary.cost_usd)} for {summary.calls:,} calls ({summary.replayed:,} replayed)."
    if summary.paid_usd is not None and dollars(summary.paid_usd) != dollars(summary.cost_usd):
        line += f" This run paid {dollars(summary.paid_usd)}; the rest was in the ledger."
    return f"{line} {unanswered(summary)}" if summary.unconfirmed_calls else line


def unanswered(summary: Summary) -> str:
    most = "" if summary.unconfirmed_usd is None else f", for {dollars(summary.unconfirmed_usd)} at most"
    return f"{summary.unconfirmed_calls} unanswered requests may also have been billed{most}."


def show_figures(figures: Sequence[Mapping[str, Any]], headline: Sequence[str]) -> None:
    shown = [figure for figure in figures if figure["metric"] in (*headline, *QUALITY)]
    if shown:
        show_table(
            ["subset", "protocol", "metric", "value", "95% interval", "n", "coverage", "trivial"],
            [
                [
                    *(
                        figure["subset"],
                        figure["protocol"],
                        figure["metric"],
                        amount(figure),
                        interval(figure),
                    ),
                    *(figure["n"], percent(figure["coverage"]), amount(figure, "baseline")),
                ]
                for figure in shown
            ],
            words=3,
        )
        show()


def show_defects(defects: Mapping[str, int]) -> None:
    if defects:
        say(
            f"Flaws handled in the data: {'; '.join(f'{flaw} ({count})' for flaw, count in defects.items())}."
        )


def _decoded(row: dict[str, Any]) -> dict[str, Any]:
    return row | {column: json.loads(row[column] or "null") for column in ("verdict", "evidence")}


def _show_verdict(row: Mapping[str, Any], findings: Sequence[Mapping[str, Any]]) -> None:
    for finding in findings:
        show(f"{finding['judge']}: {finding['score'] or 'failed'}")
        show(f"  {one_line(finding['justification'] or finding['error'], 1000)}")
        _show_evidence(json.loads(finding["evidence"]))
    show("\nVerdict" if findings else "Verdict")
    for field, value in row["verdict"].items():
        text = value if isinstance(value, str) else json.dumps(value, indent=2, ensure_ascii=False)
        show(textwrap.indent(f"{field}: {text}", "  "))
    _show_evidence(row["evidence"])
    show()


def _show_evidence(evidence: Sequence[Mapping[str, Any]]) -> None:
    for item in evidence:
        checked = "verified" if item["verified"] else "NOT FOUND in the step"
        show(f'  step {item["step"]}, {checked}: "{one_line(item["quote"])}"')
