"""Print, as CSV, each run's strict accuracy beside the cost of the whole run, the cheapest first.

    python cost_against_accuracy.py FOLDER METRIC

The cost is the standalone cost, as in a sweep. It is empty where a price is unknown.
"""

import json
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import polars as pl

AGAIN = "Give its command again, which pays for nothing twice."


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


def with_cost(run: Path, manifest: dict[str, Any], metric: str) -> pl.DataFrame:
    """Return a run's figure in each subset. Until it is complete, its unjudged rows count as wrong."""
    summary = manifest["summary"]
    figures = pl.read_parquet(run / "metrics.parquet").filter(protocol="strict", metric=metric)
    return figures.select(
        *("run", "benchmark", "subset", "value", "ci_low", "ci_high", "n", "coverage", "baseline"),
        cost_usd=pl.lit(summary["cost_usd"], pl.Float64),
        complete=pl.lit(not (summary["pending"] or summary["lost_to_outage"])),
    )


def main(folder: str, metric: str) -> None:
    tables = []
    for run, manifest in runs(Path(folder)):
        if (table := with_cost(run, manifest, metric)).is_empty():
            print(f"Left out {run}: it has no {metric}.", file=sys.stderr)
        else:
            tables.append(table)
    if not tables:
        sys.exit(f"No run in {folder} has {metric}.")
    print(pl.concat(tables).sort("benchmark", "subset", "cost_usd", nulls_last=True).write_csv(), end="")


if __name__ == "__main__":
    main(*sys.argv[1:]) if len(sys.argv) == 3 else sys.exit(__doc__)
