"""Score Aegis's sets of pairs, agents and codes, each micro- and macro-averaged."""

from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from typing import Any, Unpack

import numpy as np

from autojudge_benchmarks.base import Array, Judged, Metric, Predictor, Scorer
from autojudge_benchmarks.scorers.verdicts import always
from autojudge_benchmarks.stats import metrics
from autojudge_benchmarks.stats.metrics import Options, divide

Pairs = set[tuple[Any, Any]]  # agent and code

CODES = tuple(f"FM-{group}.{n}" for group, size in ((1, 5), (2, 6), (3, 3)) for n in range(1, size + 1))
_NOT_AGENTS = ("user", "system")
_LEVELS: dict[str, Callable[[tuple[Any, Any]], Hashable]] = {
    "pair": lambda pair: pair,
    "agent": lambda pair: pair[0],
    "error": lambda pair: pair[1],
}


def name_key(name: str) -> str:
    """Return a name without case or spaces. Punctuation stays, since Node-1 and Node1 differ."""
    return "".join(name.split()).casefold()


def all_metrics(rows: Sequence[Judged]) -> Iterator[Metric]:
    """Yield the strict metrics, and then the official ones."""
    strict = [None if row.verdict is None else _strict(row.verdict) for row in rows]
    yield from _metrics(rows, strict, [_strict(row.label) for row in rows])
    said = [_official(row.verdict) for row in rows]
    yield from _metrics(
        rows,
        [pairs or set() for pairs in said],
        [_official(row.label) or set() for row in rows],
        protocol="official",
        included=[pairs is not None for pairs in said],
    )


def is_right(row: Judged) -> bool:
    """Return whether the verdict names exactly the labelled pairs."""
    return row.verdict is not None and _strict(row.verdict) == _strict(row.label)


def scored_part(verdict: Mapping[str, Any]) -> Any:
    """Return the verdict's pairs of agent and code, in a fixed order."""
    return sorted(map(list, _strict(verdict)))


def best_verdict(row: Judged) -> dict[str, Any]:
    """Return the label in the trace's own spellings, without the agents that never speak."""
    spelled = {name_key(name): name for name in row.speakers}
    return _verdict([(spelled[name], code) for name, code in sorted(_strict(row.label)) if name in spelled])


def best_official_verdict(row: Judged) -> dict[str, Any]:
    """Return the labelled pairs whose agent is spelt as in the trace, since any other is a false alarm."""
    return _verdict([(name, code) for name, code in _entries(row.label) or () if name in row.speakers])


def best_codes_verdict(row: Judged) -> dict[str, Any]:
    """Return every labelled code, which can be named even if its agent never speaks."""
    return _verdict([(name, code) for name in row.speakers[:1] for _, code in _entries(row.label) or ()])


def baselines(rows: Sequence[Judged]) -> dict[str, Predictor]:
    """Return the predictors that blame every speaker, or always the same one."""

    def blaming(codes: Sequence[str]) -> Predictor:
        return lambda row: _verdict(
            [(name, code) for name in row.speakers if name_key(name) not in _NOT_AGENTS for code in codes]
        )

    return {
        "every speaker, every code": blaming(CODES),
        "every speaker, FM-1.1": blaming(["FM-1.1"]),
        "always Node0, FM-1.1": always(_verdict([("Node0", "FM-1.1")])),
    }


def _verdict(pairs: Sequence[tuple[str, str]]) -> dict[str, Any]:
    return {"faulty_agents": [{"agent_name": name, "error_type": code} for name, code in pairs]}


def _entries(verdict: Any) -> list[tuple[Any, Any]] | None:
    """Return the pairs in a verdict or in its bare list, or None if it holds no list."""
    faults = verdict.get("faulty_agents", []) if isinstance(verdict, Mapping) else verdict
    if not isinstance(faults, list):
        return None
    return [(f.get("agent_name"), f.get("error_type")) for f in faults if isinstance(f, Mapping)]


def _strict(verdict: Any) -> Pairs:
    entries = _entries(verdict) or ()
    return {
        (name_key(name), code) for name, code in entries if isinstance(name, str) and isinstance(code, str)
    }


def _official(verdict: Any) -> Pairs | None:
    """Return the pairs as the official scorer reads them, or None where it skips the row or raises."""
    entries = _entries(verdict)
    if entries is None or any(isinstance(part, list | Mapping) for entry in entries for part in entry):
        return None
    return set(entries)


def _every_pair(row: Judged) -> Pairs:
    """Return every pair of a speaker and a code that a verdict on this trace could name."""
    names = {*map(name_key, row.speakers), *(name for name, _ in _strict(row.label))}
    return {(name, code) for name in names for code in CODES}


def _metrics(
    rows: Sequence[Judged], said: Sequence[Pairs | None], true: Sequence[Pairs], **options: Unpack[Options]
) -> Iterator[Metric]:
    for level, part in _LEVELS.items():
        present = [set(map(part, pairs)) for pairs in true]
        # No verdict claims all that is false. Naming nobody would spare the trace its false alarms.
        named = [
            set(map(part, _every_pair(row))) - labelled if pairs is None else set(map(part, pairs))
            for row, pairs, labelled in zip(rows, said, present, strict=True)
        ]
        tp, fp, fn = metrics.overlap(named, present)
        yield metrics.f1(f"{level}_f1_micro", tp, fp, fn, undefined=0, **options)
        yield metrics.precision(f"{level}_precision_micro", tp, fp, undefined=0, **options)
        yield metrics.recall(f"{level}_recall_micro", tp, fn, undefined=0, **options)
        yield from _macro(level, named, present, **options)
    yield metrics.share("exact_match_ratio", [s == t for s, t in zip(said, true, strict=True)], **options)


def _macro(
    level: str, said: Sequence[set[Hashable]], true: Sequence[set[Hashable]], **options: Unpack[Options]
) -> Iterator[Metric]:
    """Yield averages over the labels' classes. Officially, each invented class also adds a zero."""
    official = options.get("protocol") == "official"
    classes = sorted(set().union(*true, *(said if official else ())), key=repr)
    place = {name: at for at, name in enumerate(classes)}
    counts = np.zeros((3, len(classes) or 1, len(said)))
    for row, (named, present) in enumerate(zip(said, true, strict=True)):
        for kind, names in enumerate((named & present, named - present, present - named)):
            counts[kind, [place[name] for name in names if name in place], row] = 1

    def average(fp_weight: float, fn_weight: float) -> Callable[[Array], Array]:
        def value(sums: Array) -> Array:
            tp, fp, fn = np.split(sums, 3, axis=-1)
            # Counted from the sums, since a resample lacks some classes.
            counted = (tp + fn + official * fp) > 0
            scores = divide(tp, tp + fp_weight * fp + fn_weight * fn, 0)
            return divide(scores.sum(axis=-1), counted.sum(axis=-1), 0)

        return value

    kinds = {"f1": (0.5, 0.5)} | ({"precision": (1, 0), "recall": (0, 1)} if official else {})
    for name, weights in kinds.items():
        yield metrics.from_counts(f"{level}_{name}_macro", np.vstack([*counts]), average(*weights), **options)


SCORER = Scorer(
    metrics=all_metrics,
    headline=("pair_f1_micro", "agent_f1_micro", "error_f1_micro"),
    scored_fields=("faulty_agents",),
    is_right=is_right,
    scored_part=scored_part,
    baselines=baselines,
    best_verdicts=[best_verdict, best_official_verdict, best_codes_verdict],
)
