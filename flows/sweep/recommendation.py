"""This module gives a sweep's one answer: the cheapest cell that is shown to be about as good as the best."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from autojudge_benchmarks.base import Judged, Scorer
from autojudge_benchmarks.stats.margins import Standing, within_margin
from autojudge_benchmarks.stats.paired import SIGN
from autojudge_benchmarks.stats.traces import Traces
from autojudge_tasks.run.wording import counted
from autojudge_tasks.score.comparison import difference_in, points


@dataclass(frozen=True)
class Candidate:
    """This is a complete cell with at least one verdict. Its cost is None where it is unknown."""

    name: str
    label: str
    cost: float | None
    rows: Sequence[Judged]


@dataclass(frozen=True)
class Recommendation:
    """This is the answer in words, and the names of the cells that it speaks of."""

    answer: str
    recommended: str | None = None
    best: str | None = None
    traces_needed: int | None = None  # in all, to decide for the best cell or for a cheaper one
    within: frozenset[str] = frozenset()


def recommend(scorer: Scorer, candidates: Sequence[Candidate], margin: float) -> Recommendation:
    """Return the answer for cells that judged the same labelled traces. `margin` is in points."""
    merits = {cell.name: _merit(scorer, cell.rows) for cell in candidates}
    by_cost = sorted(candidates, key=lambda cell: (_cost(cell), [-m for m in merits[cell.name]], cell.name))
    best = max(by_cost, key=lambda cell: merits[cell.name])
    standings = within_margin(scorer, {cell.name: cell.rows for cell in by_cost}, margin / 100)
    within = frozenset(name for name, standing in standings.items() if standing.within)
    chosen = next((cell for cell in by_cost if cell.name in within and cell.cost is not None), None)

    traces = len({(row.subset, row.trace_id) for row in best.rows})
    close = f"within {margin:g} point{'s' * (margin != 1)} of the best on every headline metric"
    if chosen and len(candidates) == 1:
        answer = f"Use {chosen.label}: it is the only cell with verdicts on these traces."
        return Recommendation(answer, chosen.name, best.name, within=within)
    if chosen:
        answer = (
            f"Use {chosen.label}: on {counted(traces, 'trace')}, it is the cheapest cell shown to be {close}."
        )
    elif within:
        answer = f"No cell is recommended: those that are shown to be {close} have no price."
    else:
        answer = f"No cell is recommended: on {counted(traces, 'trace')}, none is shown to be {close}."
    answer += f" The best as measured is {best.label}{_price_of(best, by_cost[0], scorer)}."

    open_cells = [cell for cell in by_cost if not chosen or _cost(cell) < _cost(chosen)]
    needs = [(n, cell.label) for cell in open_cells if (n := standings[cell.name].traces_needed)]
    needed, label = min(needs, key=lambda need: need[0], default=(None, ""))  # Of equals, the cheapest.
    if needed:
        about = f"whether the cheaper {label} will do" if chosen else f"for {label}"
        answer += f" If the results stay as they are, about {needed:,} traces in all would decide {about}."
    elif not within:
        answer += " Each cell is more than the margin behind another on some metric."
        if (enough := _traces_to_measure(standings[best.name], traces, margin)) > traces:
            needed = enough
            answer += f" About {needed:,} traces in all would decide whether that is chance."
    return Recommendation(answer, chosen.name if chosen else None, best.name, needed, within)


def _price_of(best: Candidate, cheapest: Candidate, scorer: Scorer) -> str:
    """Return a clause that says what the best cell gains over the cheapest, and for how much more."""
    if best is cheapest or not scorer.headline or not best.cost or not cheapest.cost:
        return ""
    found = difference_in(scorer, cheapest.rows, best.rows, scorer.headline[0])
    if found.difference is None:
        return ""
    lead = f"{points(abs(found.difference), found.unit)} ahead of {cheapest.label} in {found.metric}"
    return f", which is {lead} and costs {best.cost / cheapest.cost:.1f} times as much"


def _traces_to_measure(standing: Standing, traces: int, margin: float) -> int:
    """Return about how many traces would measure a cell's gap to its rival to within the margin."""
    doubt = (standing.at_most_behind or 0) - (standing.behind or 0)
    return math.ceil(traces * (100 * doubt / margin) ** 2)


def _cost(cell: Candidate) -> float:
    """Return the cell's cost, with an unknown one as the dearest."""
    return math.inf if cell.cost is None else cell.cost


def _merit(scorer: Scorer, rows: Sequence[Judged]) -> list[float]:
    """Return the headline figures over all subsets, the main one first, with higher as better."""
    traces = Traces(rows)
    metrics = {metric.name: metric for metric in scorer.metrics(traces.rows) if metric.protocol == "strict"}
    values = (
        (traces.value(metrics[name]), metrics[name].better) for name in scorer.headline if name in metrics
    )
    # Rounded, so that the order of a sum breaks no tie.
    return [-math.inf if value is None else round(value * SIGN[better], 12) for value, better in values]
