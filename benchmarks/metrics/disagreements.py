"""Print, as CSV, the traces on which runs give different values for a field of the verdict.

    python disagreements.py FOLDER FIELD

Each run has a line: its `answers` in all repeats, and the share of its verdicts that are `right` as a whole.
A failed row answers "(failed)". Pending rows and fitted traces are left out.
"""

import json
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import polars as pl

AGAIN = "Give its command again, which pays for nothing twice."
TRACE = ["benchmark", "subset", "content_hash"]  # An id can name another trace in another run.


def runs(folder: Path) -> Iterator[tuple[Path, dict[str, Any]]]:
    """Yield the folder and manifest of each scored run, those inside sweeps and tables too."""
    for file in sorted(folder.rglob("manifest.json")):
        manifest = json.loads(file.read_text("utf-8"))
        if manifest.get("kind") != "run":
            continue
        if manifest["format"] != 3:
            print(f"Left out {file.parent}: another release wrote it. {AGAIN}", file=sys.stderr)
        elif not file.with_name("metrics.parquet").exists():
            print(f"Left out {file.parent}: it is not scored yet. {AGAIN}", file=sys.stderr)
        else:
            yield file.parent, manifest


def answers(run: Path, method: str, field: str) -> pl.DataFrame:
    """Return what a run said about each trace."""
    verdicts = pl.read_parquet(run / "verdicts.parquet").filter(
        pl.col("status") != "pending", ~pl.col("fitted")
    )
    said = [str(json.loads(text).get(field)) if text else "(failed)" for text in verdicts["verdict"]]
    return (
        verdicts.with_columns(answers=pl.Series(said, dtype=pl.String), method=pl.lit(method))
        .group_by(*TRACE, "trace_id", "run", "method")
        .agg(pl.col("answers").unique().sort().str.join(" | "), pl.mean("right"))
    )


def main(folder: str, field: str) -> None:
    tables = []
    for run, manifest in runs(Path(folder)):
        if field in manifest["output_schema"]["properties"]:
            tables.append(answers(run, manifest["settings"]["method"], field))
        else:
            print(f"Left out {run}: its verdicts have no {field}.", file=sys.stderr)
    if len(tables) < 2:
        sys.exit(f"Fewer than two runs in {folder} have {field}.")
    disputed = pl.concat(tables).filter(pl.col("answers").n_unique().over(TRACE) > 1)
    print(disputed.sort("benchmark", "subset", "trace_id", "run").drop("content_hash").write_csv(), end="")


if __name__ == "__main__":
    main(*sys.argv[1:]) if len(sys.argv) == 3 else sys.exit(__doc__)
