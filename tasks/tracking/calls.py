"""Calling flows and tasks, through Prefect or without it. A fault of Prefect never costs a result."""

import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar, copy_context
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Any, ParamSpec, TypeVar

from prefect import Flow, Task
from prefect.context import FlowRunContext
from prefect.exceptions import Abort

from autojudge.errors import AutoJudgeError
from autojudge.plumbing.environment import redact
from autojudge.plumbing.interrupts import stoppable
from autojudge.plumbing.text import one_line
from autojudge_tasks.run.watcher import Watcher

P = ParamSpec("P")
T = TypeVar("T")


@dataclass
class Caller:
    """What a flow's caller gives it beside the parameters, which Prefect stores, and what it gets back."""

    watcher: Watcher = field(default_factory=Watcher)
    given: Any = None  # the config with its secrets, or what was prepared from it
    account: str | None = None  # of a budget that the run shares with others
    tracked: bool = True  # whether Prefect is used
    deadline: datetime | None = None  # of the flow that calls this one
    began: bool = False
    result: Any = None
    error: BaseException | None = None

    def go_on_without_prefect(self, fault: BaseException) -> None:
        if self.tracked:
            self.tracked = False
            cause = one_line(redact(f"{type(fault).__name__}: {fault}"), 200)
            self.watcher.warn(f"Prefect could not record this run ({cause}). Its results are not affected.")


_caller: ContextVar[Caller | None] = ContextVar("caller", default=None)


def current_caller() -> Caller | None:
    """Return the caller of the flow of ours that is running, or None in a user's own flow."""
    return _caller.get()


@contextmanager
def called_by(caller: Caller) -> Iterator[None]:
    token = _caller.set(caller)
    try:
        yield
    finally:
        _caller.reset(token)


def flow_context() -> FlowRunContext | None:
    """Return the context of the flow run, or None if Prefect is not used."""
    return FlowRunContext.get() if (current_caller() or Caller()).tracked else None


def deadline_of(context: FlowRunContext | None) -> datetime | None:
    """Return when a flow run times out, if it does."""
    seconds = context and context.flow and context.flow.timeout_seconds
    return context.start_time + timedelta(seconds=seconds) if context and seconds else None


def call_flow(flow: Flow[Any, Any], caller: Caller, *parameters: Any) -> Any:
    """Return the result of one of our flows, whatever state it ends in, or raise what its work raised."""
    outer, caller.deadline = current_caller(), deadline_of(FlowRunContext.get())
    with called_by(caller):
        if caller.tracked:
            try:
                flow(*parameters, return_state=True)
            except (Exception, Abort) as fault:
                caller.go_on_without_prefect(fault)
        if not caller.began:
            caller.tracked = False
            flow.fn(*parameters)
    if outer:
        outer.tracked = caller.tracked
    if caller.error:
        raise caller.error
    return caller.result


def call(task: Task[P, T], /, *arguments: P.args, **keywords: P.kwargs) -> T:
    """Return a task's result. Without Prefect, its function is simply called."""
    if not ((caller := current_caller()) and flow_context()):
        return task.fn(*arguments, **keywords)
    try:
        return task(*arguments, **keywords)
    except AutoJudgeError:
        raise
    except Exception as fault:
        result = task.fn(*arguments, **keywords)  # A fault of our own happens again, and is raised.
        caller.go_on_without_prefect(fault)
        return result


def side_by_side(function: Callable[[T], object], items: Iterable[T], at_once: int) -> None:
    """Call the function for each item, in order and on so many threads. A timeout stops them gracefully."""
    waiting, taking = iter(items), threading.Lock()

    def work() -> None:
        while True:
            with taking:
                if (item := next(waiting, None)) is None:
                    return
            function(item)

    with stoppable() as stop, ThreadPoolExecutor(at_once) as threads:
        workers = [threads.submit(copy_context().run, work) for _ in range(at_once)]
        stop.wait(workers)
    for worker in workers:
        worker.result()
