"""These helpers give a scorer's values without their intervals, and verdicts that nobody should send."""

from hypothesis import strategies as st

from autojudge_benchmarks.base import Judged
from autojudge_benchmarks.stats.traces import Traces


def judged(cases, verdicts):
    """Return a row for each labelled case, given the verdicts by trace id."""
    return [Judged.of(case, verdicts.get(case.trace_id)) for case in cases if case.label is not None]


class Scorecard:
    """`strict` and `official` map each metric to its value, and `n` maps (protocol, metric) to its rows."""

    def __init__(self, benchmark, rows):
        traces = Traces(rows)
        self.strict, self.official, self.n = {}, {}, {}
        for metric in benchmark.scorer.metrics(traces.rows):
            getattr(self, metric.protocol)[metric.name] = traces.value(metric)
            self.n[metric.protocol, metric.name] = int(traces.included(metric).sum())


def junk(*words):
    """Return a strategy for any JSON, which leans on the keys and values that a scorer looks for."""
    texts = st.sampled_from(words) | st.text(max_size=4)
    return st.recursive(
        st.none() | st.booleans() | st.integers() | st.floats() | texts,
        lambda inner: st.lists(inner, max_size=3) | st.dictionaries(texts, inner, max_size=4),
        max_leaves=10,
    )
