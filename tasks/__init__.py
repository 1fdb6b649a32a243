"""The steps of a run, as Prefect tasks. docs/prefect.md shows how to put them into a flow of your own."""

from typing import TYPE_CHECKING

from autojudge.plumbing.exports import export_lazily

if TYPE_CHECKING:
    from autojudge_tasks.generate_pool.task import generate_pool
    from autojudge_tasks.ingest.task import ingest
    from autojudge_tasks.judge.task import judge_trace
    from autojudge_tasks.report.task import report
    from autojudge_tasks.score.task import score
    from autojudge_tasks.write.task import write_parquet

__all__ = ["generate_pool", "ingest", "judge_trace", "report", "score", "write_parquet"]

export_lazily(
    __name__,
    {
        ".ingest.task": ["ingest"],
        ".generate_pool.task": ["generate_pool"],
        ".judge.task": ["judge_trace"],
        ".write.task": ["write_parquet"],
        ".score.task": ["score"],
        ".report.task": ["report"],
    },
)
