"""AgentErrorBench asks for the step, module and type of the error that made one agent's run fail."""

from pathlib import Path

from autojudge.objective import Objective
from autojudge_benchmarks.agent_error_bench import reader, scorer
from autojudge_benchmarks.base import Benchmark, DataSet, Published

_METRICS = ("step_accuracy", "step_module_accuracy", "step_module_type_accuracy")
_PUBLISHED: dict[tuple[str, str], tuple[float, ...]] = {  # percent
    ("all", "AutoJudge paper, full trace"): (26.93, 7.77),
    ("all", "AutoJudge paper, summary"): (8.78, 2.06),
    ("all", "AutoJudge paper, the benchmark's own judge"): (20.33, 8.00),
    ("all", "AutoJudge paper, best published"): (42.0, 32.0),
    ("all", "AgentDebug paper, GPT-4.1"): (45.0, 31.3, 24.3),
    ("gaia", "AgentDebug paper, GPT-4.1"): (58.0, 44.0, 38.0),
    ("all", "AgentDebug paper, direct prompting"): (28.0, 10.0, 0.3),
}

_FOLDER = Path(__file__).parent

BENCHMARK = Benchmark(
    name="agent_error_bench",
    title="AgentErrorBench",
    folder=_FOLDER,
    dataset=DataSet(
        subsets=reader.SUBSETS,
        read=reader.read,
        read_labels=reader.read_labels,
        how_to_get=reader.HOW_TO_GET,
    ),
    scorer=scorer.SCORER,
    objective=Objective.load(_FOLDER),
    published=[
        Published(subset, metric, source, round(percent / 100, 4))
        for (subset, source), row in _PUBLISHED.items()
        for metric, percent in zip(_METRICS, row, strict=False)
    ],
)
