"""A scorer's values without the cost of their intervals, and the verdicts that nobody should send."""

from hypothesis import strategies as st

from autojudge_benchmarks.base import Judged
from autojudge_benchmarks.stats.traces import Traces


def judged(cases, verdicts):
    """A row for each labelled case; `verdicts` is by trace id."""
    return [
        Judged(
            case.subset,
            case.trace_id,
            case.label,
            verdicts.get(case.trace_id),
            step_ids=case.trace.step_ids if case.trace else (),
            step_speakers=[step.speaker for step in case.trace.steps] if case.trace else (),
        )
        for case in cases
        if case.label is not None
    ]


class Scorecard:
    """`strict` and `official` map each metric to its value, and `n` maps (protocol, metric) to its rows."""

    def __init__(self, benchmark, rows):
        traces = Traces(rows)
        self.strict, self.official, self.n = {}, {}, {}
        for metric in benchmark.scorer.metrics(traces.rows):
            getattr(self, metric.protocol)[metric.name] = traces.value(metric)
            self.n[metric.protocol, metric.name] = int(traces.included(metric).sum())


def junk(*words):
    """Any JSON, leaning on the keys and values that a scorer looks for."""
    texts = st.sampled_from(words) | st.text(max_size=4)
    return st.recursive(
        st.none() | st.booleans() | st.integers() | st.floats() | texts,
        lambda inner: st.lists(inner, max_size=3) | st.dictionaries(texts, inner, max_size=4),
        max_leaves=10,
    )
