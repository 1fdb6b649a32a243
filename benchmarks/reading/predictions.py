"""Read verdicts that were made elsewhere, and set them beside a benchmark's labels."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from autojudge.errors import InputError
from autojudge.importers.values import mapping
from autojudge.plumbing.files import parse_json, read_json_lines
from autojudge_benchmarks.base import Case, Judged


def read_predictions(
    path: Path, cases: Iterable[Case], subsets: Sequence[str], scored_fields: Sequence[str]
) -> tuple[list[Judged], list[str]]:
    """Return a row for every labelled case, and notes on what did not match.

    Args:
        path: A JSON Lines file of predictions.
        cases: The traces that they are for, with their labels.
        subsets: The subsets that a line may name.
        scored_fields: The fields of which a verdict should have at least one.
    """
    # The file comes first, so that a fault in it shows before the data has been read.
    predictions = [(line, *_parts(subsets, path, line, value)) for line, value in read_json_lines(path)]
    rows: dict[tuple[str, str], Judged] = {}
    homes: defaultdict[str, list[str]] = defaultdict(list)
    for case in cases:
        homes[case.trace_id].append(case.subset)
        if case.label is not None:
            rows[case.subset, case.trace_id] = Judged.of(case)

    lines: dict[tuple[str, str], int] = {}
    unscored: Counter[str] = Counter()
    for line, subset, trace_id, verdict in predictions:
        named = [home for home in homes.get(trace_id, ()) if subset in (None, home)]
        if len(named) > 1:
            raise InputError(
                f"{path}, line {line}: {trace_id!r} is in {' and '.join(named)}; "
                'give each line a "subset", or choose one with --subset'
            )
        if not named:
            unscored["unknown"] += 1
        elif (first := lines.setdefault(key := (named[0], trace_id), line)) != line:
            raise InputError(f"{path}, line {line}: {trace_id!r} already has a prediction, on line {first}")
        elif key in rows:
            rows[key] = replace(rows[key], verdict=verdict)
        else:
            unscored["unlabelled"] += 1
    if predictions and homes and not lines:
        raise InputError(
            f"{path}: no line names a trace of this data, whose ids are like {next(iter(homes))!r}"
        )

    verdicts = [row.verdict for row in rows.values()]
    malformed = [v for v in verdicts if v is not None and mapping(v).keys().isdisjoint(scored_fields)]
    counted = [
        *(
            (n, f"prediction names an {kind} trace", f"predictions name {kind} traces")
            for kind, n in unscored.items()
        ),
        (verdicts.count(None), "trace has no prediction", "traces have no prediction"),
        (len(malformed), "verdict has none of the scored fields", "verdicts have none of the scored fields"),
    ]
    return list(rows.values()), [f"{n} {one if n == 1 else many}" for n, one, many in counted if n]


def _parts(subsets: Sequence[str], path: Path, line: int, value: Any) -> tuple[str | None, str, Any]:
    if not isinstance(value, dict) or type(value.get("trace_id")) not in (str, int) or "verdict" not in value:
        raise InputError(f'{path}, line {line}: each line must be an object with "trace_id" and "verdict"')
    subset, verdict = value.get("subset") or None, value["verdict"]
    if subset is not None and subset not in subsets:
        raise InputError(f"{path}, line {line}: no subset {subset!r}; there are {', '.join(subsets)}")
    if isinstance(verdict, str):
        # Text that is not JSON is a malformed verdict, which the scorer counts as wrong.
        with suppress(InputError):
            verdict = parse_json(verdict, str(path))
    return subset, str(value["trace_id"]), verdict
