"""The meta-agent that writes pools."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from autojudge.errors import InputError
from autojudge.importers import as_trace
from autojudge.methods import Plan
from autojudge.methods.design import write_pool
from autojudge.objective import Objective
from autojudge.pool import Pool
from autojudge.schemas.output import SchemaSource
from autojudge.settings import Settings
from autojudge.standalone import Metered, in_session

__all__ = ["PoolGenerator"]


class PoolGenerator(Metered):
    """Has the meta-agent write pools. `settings` are a config file's keys, which its pools pass on."""

    def __init__(
        self,
        *,
        output_schema: SchemaSource,
        taxonomy: str | Path,
        examples: str | None = None,
        use_summary: bool = False,
        **settings: Any,
    ) -> None:
        super().__init__()
        resolved = Settings.resolve(({"context": "summary"} if use_summary else {}) | settings)
        self._plan = Plan.of(Objective.of(taxonomy, output_schema), resolved)
        self._examples = examples

    async def create_pool(self, trace: Any) -> Pool:
        """Write a pool that is fitted to this trace."""
        return await self._create([trace], batch=False)

    async def create_batch_pool(self, samples: Sequence[Any]) -> Pool:
        """Write a pool for traces like these, which names no step or speaker of any one."""
        if not samples:
            raise InputError("a batch pool needs at least one sample trace")
        return await self._create(samples, batch=True)

    async def _create(self, sources: Sequence[Any], *, batch: bool) -> Pool:
        traces = [as_trace(source) for source in sources]
        plan, settings = self._plan, self._plan.settings
        work = partial(write_pool, plan=plan, traces=traces, batch=batch, examples=self._examples)
        pool = await in_session(self, settings, [settings.meta_model], work)
        return replace(pool, objective=plan.objective, settings=settings)
