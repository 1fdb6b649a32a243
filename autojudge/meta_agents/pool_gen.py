"""Writing a pool."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from autojudge.errors import InputError
from autojudge.importers import as_trace
from autojudge.methods.design import pool_for
from autojudge.objective import Objective
from autojudge.pool import Pool
from autojudge.schemas.output import SchemaSource
from autojudge.settings import Settings
from autojudge.standalone import Metered, open_session

__all__ = ["PoolGenerator"]


class PoolGenerator(Metered):
    """`settings` are the keys of a config file. A pipeline built from one of its pools keeps them."""

    def __init__(
        self,
        *,
        output_schema: SchemaSource,
        taxonomy: str | Path,
        examples: str | None = None,
        use_summary: bool = False,
        **settings: Any,
    ) -> None:
        self._objective = Objective.of(taxonomy, output_schema)
        self._examples = examples
        self._settings = Settings.resolve(({"context": "summary"} if use_summary else {}) | settings)
        self.calls = []

    async def create_pool(self, trace: Any) -> Pool:
        """A pool fitted to this trace."""
        return await self._create([trace], batch=False)

    async def create_batch_pool(self, samples: Sequence[Any]) -> Pool:
        """A pool for traces like these, which names no step or speaker of any one."""
        if not samples:
            raise InputError("a batch pool needs at least one sample trace")
        return await self._create(samples, batch=True)

    async def _create(self, sources: Sequence[Any], *, batch: bool) -> Pool:
        traces = [as_trace(source) for source in sources]
        async with open_session(self._settings, [self._settings.meta_model]) as session:
            try:
                pool = await pool_for(session, self._objective, traces, batch=batch, examples=self._examples)
            finally:
                self.calls += session.calls
        return replace(pool, objective=self._objective, settings=self._settings)
