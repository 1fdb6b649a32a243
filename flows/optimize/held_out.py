"""Judge the test split, which nothing else in a search touches."""

from autojudge_flows.optimize.evaluator import Evaluator
from autojudge_flows.optimize.folder import Change, Comparison
from autojudge_flows.optimize.scoring import Attempt, headline, mean_score, more_labels_needed, paired_test


async def compare_on_test(evaluator: Evaluator, start: str, winner: str) -> Comparison:
    """Judge the test split with both texts of guidelines, and return how they compare."""
    splits, scorer = evaluator.search.splits, evaluator.search.spec.source.scorer
    before = await evaluator.judge(start, splits.test, "the test of the starting point")
    after = await evaluator.judge(winner, splits.test, "the test of the winner")
    test, pairs = paired_test(before, after), list(zip(before, after, strict=True))
    # A gain must come from better verdicts, and not from the starting point's bad luck with a server.
    answered = [(old, new) for old, new in pairs if all(row.verdict is not None for row in old.rows)]
    holds = bool(answered) and paired_test(*zip(*answered, strict=True)).improvement
    more = None if test.improvement else more_labels_needed(before, after, sum(map(len, splits)))
    return Comparison(
        **{name: getattr(test, name) for name in ("difference", "ci_low", "ci_high", "p_value")},
        start=[mean_score(scorer, before), *headline(scorer, before)],
        winner=[mean_score(scorer, after), *headline(scorer, after)],
        tasks=test.n,
        gain=test.improvement and holds,
        more_labels_needed=more,
        fixed=[_change(old, new) for old, new in pairs if new.score > old.score],
        broken=[_change(old, new) for old, new in pairs if new.score < old.score],
    )


def _change(old: Attempt, new: Attempt) -> Change:
    """Return the trace's two verdicts, from the repeat in which they differ most."""
    sign = 1 if new.score > old.score else -1
    repeat = max(range(len(old.scores)), key=lambda at: sign * (new.scores[at] - old.scores[at]))
    subset, trace_id = old.example.key
    verdicts = {"start": old.outcomes[repeat].verdict, "winner": new.outcomes[repeat].verdict}
    return Change(subset=subset, trace_id=trace_id, label=old.example.label, **verdicts)
