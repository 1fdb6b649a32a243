"""What a method is made of."""

import inspect
from contextlib import suppress
from functools import cached_property
from typing import Any

from autojudge.gateway import Session
from autojudge.methods.attempt import Attempt
from autojudge.methods.brief import Brief
from autojudge.methods.judging import Judging
from autojudge.plumbing.text import digest
from autojudge.records import Outcome
from autojudge.trace import Trace


class Method:
    """A way to judge one trace. A subclass must define `judge`; the rest has defaults."""

    name = ""  # for run folders; by default, the class's name
    uses_pool = False  # whether the settings `pool` and `graph` apply

    def __init_subclass__(cls) -> None:
        cls.name = vars(cls).get("name") or cls.__name__

    async def judge(self, judging: Judging) -> Outcome | dict[str, Any]:
        """Return the outcome of `judging.verdict` or a dict of the schema's fields, or raise TraceFailed."""
        raise NotImplementedError

    def models(self, plan: Brief) -> list[str]:
        """Return the models that this asks, so that their keys, prices and windows are checked first."""
        return [plan.settings.model]

    def calls(self, plan: Brief, trace: Trace) -> int:
        """Return about how many calls a trace takes, so that a budget keeps enough to finish it."""
        return 1

    def check(self, plan: Brief) -> None:
        """Raise InputError if this cannot serve the plan's schema or settings."""

    @cached_property
    def version(self) -> str:
        """Return a hash of a user's code, so that changed code makes a new run. It is empty for ours."""
        kind = type(self)
        if kind.__module__.startswith("autojudge."):
            return ""
        # A script or notebook holds more than the method, and a notebook has no file.
        module = None if kind.__module__ == "__main__" else inspect.getmodule(kind)
        for source in filter(None, (module, kind, kind.judge)):
            with suppress(OSError, TypeError):
                return digest(inspect.getsource(source))  # type: ignore[arg-type]
        return digest(kind.__qualname__)

    async def run(self, session: Session, plan: Brief, trace: Trace) -> Outcome:
        """Call `judge` with a view of the trace that fits the window, and a smaller one if need be."""
        models = plan.with_summarizer(self.models(plan))
        return await Attempt(session, plan, trace, self.name, models).finish(self.judge)
