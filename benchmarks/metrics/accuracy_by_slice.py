"""Print, as CSV, each run's strict accuracy for each value of a metadata key.

    python accuracy_by_slice.py FOLDER METRIC KEY

As in `autojudge score --by KEY`, a row without a verdict is wrong, and fitted traces are left out.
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


def slices(metadata: str | None, key: str) -> list[str]:
    """Return a trace's slices. Its tags, and the turns of a session, can put it in several."""
    found = json.loads(metadata or "{}").get(key, [])
    values = found if isinstance(found, list) else [found]
    values = [int(value) if isinstance(value, float) and value.is_integer() else value for value in values]
    names = [value if isinstance(value, str) else json.dumps(value) for value in values]
    if key == "tags":
        names = [tag.strip() for name in names for tag in name.split(",") if tag.strip()]
    return sorted(set(names)) or ["(none)"]


def by_slice(run: Path, metric: str, key: str) -> pl.DataFrame:
    """Return a run's figure in each subset and slice. A kappa has no weights, and so gives no rows."""
    traces = pl.read_parquet(run / "labels.parquet", columns=["subset", "trace_id", "metadata"])
    names = pl.Series([slices(text, key) for text in traces["metadata"]], dtype=pl.List(pl.String))
    scores = pl.read_parquet(run / "scores.parquet").filter(protocol="strict", metric=metric)
    weight = pl.col("weight").sum()
    return (
        scores.drop_nulls("weight")
        .join(traces.with_columns(slice=names).explode("slice"), on=["subset", "trace_id"])
        .group_by("run", "subset", "slice")
        .agg(
            value=pl.when(weight > 0).then((pl.col("value") * pl.col("weight")).sum() / weight),
            n=pl.col("trace_id").n_unique(),
            rows_without_verdict=pl.col("failed").sum(),
        )
    )


def main(folder: str, metric: str, key: str) -> None:
    tables = []
    for run, _ in runs(Path(folder)):
        if (table := by_slice(run, metric, key)).is_empty():
            print(f"Left out {run}: it has no {metric} that is a mean over traces.", file=sys.stderr)
        else:
            tables.append(table)
    if not tables:
        sys.exit(f"No run in {folder} has {metric}.")
    print(pl.concat(tables).sort("run", "subset", "slice").write_csv(), end="")


if __name__ == "__main__":
    main(*sys.argv[1:]) if len(sys.argv) == 4 else sys.exit(__doc__)
