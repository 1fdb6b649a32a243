"""This module shows runs in Prefect: a flow run for each run, sweep or table, and a task run for each step.

The ledger is the checkpoint, so Prefect caches and keeps nothing. It is told only names and settings, and
a fault of its own never costs a result.
"""

import re
from collections.abc import Awaitable, Callable, Mapping, Sequence
from typing import Any, Generic, TypeVar, cast, get_args

from prefect import flow, task
from prefect.artifacts import acreate_table_artifact
from prefect.cache_policies import NO_CACHE
from prefect.client.schemas import State
from prefect.context import get_run_context
from prefect.exceptions import MissingContextError
from prefect.states import Completed, Failed

from autojudge.plumbing.environment import redact
from autojudge.plumbing.text import digest, one_line
from autojudge_flows.runtime.endings import ending_of
from autojudge_tasks.run.manifests import Summary
from autojudge_tasks.run.watcher import FlowKind, PassingWatcher, T, TaskKind, Watcher

R = TypeVar("R")


class _Step(Generic[R]):
    """This runs work at most once and keeps how it ended, whatever Prefect does before or after."""

    # Not a dataclass: Prefect would search through one.
    def __init__(self, name: str, work: Callable[[], Awaitable[R]]) -> None:
        self.name = one_line("".join(character for character in name if character.isprintable()), 200)
        self._work = work
        self._ended: list[R | BaseException] = []

    async def result(self) -> R:
        if not self._ended:
            try:
                self._ended.append(await self._work())
            except BaseException as error:
                self._ended.append(error)
        if isinstance(ended := self._ended[0], BaseException):
            raise ended
        return ended

    async def state(self) -> State[None]:
        """Run the work, and return the state that Prefect should show for it."""
        try:
            ending = ending_of(await self.result())
        except Exception as error:
            ending = ending_of(error)
        return Failed(message=ending.message) if ending.failed else Completed(message=ending.message)


async def _run_step(step: _Step[Any]) -> State[None]:
    return await step.state()


def _step_name(parameters: dict[str, Any]) -> str:
    return str(parameters["step"].name)


_TASKS: dict[TaskKind, Any] = {
    kind: task(name=kind, task_run_name=cast(Any, _step_name), cache_policy=NO_CACHE, persist_result=False)(
        _run_step
    )
    for kind in get_args(TaskKind)
}


def inside_flow() -> bool:
    """Return whether the caller is running in a Prefect flow or task."""
    try:
        get_run_context()
    except MissingContextError:
        return False
    return True


class PrefectWatcher(PassingWatcher):
    """This shows each step in Prefect."""

    def __init__(self, inner: Watcher) -> None:
        super().__init__(inner)
        self._warned = False

    async def flow(
        self, kind: FlowKind, name: str, settings: Mapping[str, Any], work: Callable[[], Awaitable[Summary]]
    ) -> Summary:
        step = _Step(name, work)

        # The name is given by a function, since Prefect reads text as a format string.
        @flow(name=f"autojudge-{kind}", flow_run_name=lambda: step.name, persist_result=False)
        async def tracked(config: dict[str, Any]) -> State[None]:
            return await step.state()

        await self._tell_prefect(cast(Any, tracked)(dict(settings), return_state=True))
        return await step.result()

    async def task(self, kind: TaskKind, name: str, work: Callable[[], Awaitable[T]]) -> T:
        step = _Step(name, work)
        if inside_flow():
            await self._tell_prefect(_TASKS[kind](step, return_state=True))
        return await step.result()

    async def scored(self, name: str, figures: Sequence[Mapping[str, Any]]) -> None:
        if figures and inside_flow():
            words = re.findall("[a-z0-9]+", name.lower()[:60])
            key = "-".join(["autojudge-metrics", *words, digest(name)[:6]])
            table = [dict(figure) for figure in figures]
            await self._tell_prefect(acreate_table_artifact(table, key=key, description=f"Metrics of {name}"))

    async def _tell_prefect(self, call: Awaitable[Any]) -> None:
        try:
            await call
        except Exception as error:
            if not self._warned:
                self._warned = True
                cause = one_line(redact(f"{type(error).__name__}: {error}"), 200)
                self.warn(f"Prefect could not record this run ({cause}). Its results are not affected.")
