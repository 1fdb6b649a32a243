"""This module makes one pass over a run: it judges what is not finished, then writes and scores the files."""

from collections.abc import Awaitable, Callable

from autojudge.errors import AutoJudgeError
from autojudge.gateway import Gateway
from autojudge.plumbing.interrupts import gently
from autojudge_tasks.ingest.spec import RunSpec
from autojudge_tasks.judge.progress import ProgressReporter
from autojudge_tasks.judge.rows import RowLoop, Unfinished
from autojudge_tasks.judge.waiting import STILL_RUNNING, check_batches_are_known
from autojudge_tasks.run.manifests import Summary
from autojudge_tasks.run.outcomes import batch_key
from autojudge_tasks.run.watcher import Watcher
from autojudge_tasks.score.scores import save_scores
from autojudge_tasks.write.files import mark_replayed, write_files, write_rows
from autojudge_tasks.write.open_run import Run, opened

# This has the unfinished rows judged somewhere: in this process, or on a cluster.
Dispatch = Callable[[ProgressReporter, RowLoop, Unfinished], Awaitable[None]]


async def judge_here(reporter: ProgressReporter, loop: RowLoop, rows: Unfinished) -> None:
    await loop.judge(rows)


async def run_job(
    spec: RunSpec, watcher: Watcher, account: str | None = None, dispatch: Dispatch = judge_here
) -> Summary:
    """Carry out a spec, or what is left of it. `account` names a budget that several runs share."""
    with opened(spec, account) as run:
        reporter = ProgressReporter(run, watcher)
        check_batches_are_known(run)

        async def ingest() -> None:
            if run.cases.is_new or not run.folder.file("metrics").exists():
                write_files(run)

        async def write() -> None:
            if stamped is not None:
                mark_replayed(run, stamped)
            listed = write_rows(run, stopped) if stamped is None else stamped
            summary = run.folder.manifest().summary
            if summary.all_ok and not summary.waiting:
                run.stamp.put(listed)

        async def score() -> None:
            await watcher.scored(run.name, save_scores(run.folder))

        await watcher.task("ingest", "ingest", ingest)
        # Langfuse may lack some rows, and a user's own scorer may have changed which are right.
        stamped = None if reporter.exports or run.folder.has_own_reader else run.stamp.read()
        if stamped is None:
            run.stamp.remove()
            with run.bound_to_store():
                stopped = await _judge(run, reporter, watcher, dispatch)
                await watcher.task("write-parquet", "write Parquet", write)
        else:
            reporter.all_skipped()
            await watcher.task("write-parquet", "write Parquet", write)
        await watcher.task("score", "score", score)
        return run.folder.manifest().summary


async def _judge(run: Run, reporter: ProgressReporter, watcher: Watcher, dispatch: Dispatch) -> str | None:
    """Judge the rows that are not finished, and return why that stopped early, if it did."""
    spec = run.spec
    gateway = Gateway(
        spec.config,
        run.store,
        run.payer,
        on_call=reporter.call,
        on_notice=reporter.notice,
        on_waiting=reporter.waiting,
    )
    loop = RowLoop(spec.plan, gateway, run.outcomes, reporter.judged, reporter.skipped, watcher)

    async def work() -> None:
        run.skipped |= {key for key in map(batch_key, range(spec.config.repeats)) if run.outcomes.get(key)}
        for row in spec.rows() if spec.prompts_lost else ():
            if outcome := run.outcomes.get(row.outcome_key):
                reporter.skipped(row.key, outcome)
        if not spec.prompts_lost and (rows := await loop.prepare(spec.rows, spec.batch_samples)):
            await dispatch(reporter, loop, rows)
        elif gateway.waiting and not gateway.rounds.has_run:
            await loop.judge([])  # No row needs the batches' answers, but they belong on the bill.

    async with reporter.running(), gateway:
        task = await gently(work(), gateway.stop, watcher.warn)
        if gateway.stopped and spec.config.batch and gateway.waiting:
            watcher.warn(STILL_RUNNING)
        try:
            if not task.cancelled():
                task.result()
        except AutoJudgeError as stopped:
            return str(stopped)
        return str(gateway.stopped) if gateway.stopped else None
