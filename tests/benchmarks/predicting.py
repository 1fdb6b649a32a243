"""These helpers score verdicts as `autojudge score --predictions` does."""

import json

from autojudge_benchmarks.reading.predictions import read_predictions
from autojudge_benchmarks.stats.scoring import score


def write_lines(path, values):
    path.write_text("".join(json.dumps(value) + "\n" for value in values))
    return path


def figures_for(benchmark, cases, verdicts, folder):
    """Return the figures by subset, protocol and metric, given the verdicts by trace id."""
    lines = [{"trace_id": trace_id, "verdict": verdict} for trace_id, verdict in verdicts.items()]
    file = write_lines(folder / "predictions.jsonl", lines)
    rows, _ = read_predictions(file, cases, benchmark.dataset.subsets, benchmark.scorer.scored_fields)
    return {
        (figure.subset, figure.protocol, figure.metric): figure for figure in score(benchmark.scorer, rows)
    }


def assert_attribution_counts(figures, subset, protocol, oracle):
    expected = {"agent_accuracy": oracle["agent_correct"], "step_accuracy": oracle["step_correct"]}
    if protocol == "strict":
        expected["joint_accuracy"] = oracle["both_correct"]
        expected |= {f"step_within_{k}": hits for k, hits in oracle["step_within"].items()}
    found = {
        name: (figures[subset, protocol, name].value, figures[subset, protocol, name].n) for name in expected
    }
    assert found == {name: (hits / oracle["total"], oracle["total"]) for name, hits in expected.items()}
