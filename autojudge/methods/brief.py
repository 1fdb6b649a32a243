"""What a method is told about its run. A `Plan` is a brief together with its method."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from autojudge.graph import Graph
from autojudge.methods.candidates import asks_for
from autojudge.objective import Objective
from autojudge.pool import Pool
from autojudge.prompts import Prompts
from autojudge.settings import Settings

# Returns the part of a verdict that counts when two are compared.
ScoredPart = Callable[[Mapping[str, Any]], Any]


@dataclass(frozen=True, kw_only=True)
class Brief:
    """What the traces of a run have in common. Without a pool or a graph, each trace gets its own."""

    objective: Objective
    settings: Settings
    prompts: Prompts
    pool: Pool | None = None
    graph: Graph | None = None
    scored_part: ScoredPart | None = None
    guidelines: str = ""  # added to the taxonomy

    @cached_property
    def system_prompt(self) -> str:
        """Return the system prompt that all the questions about traces start with."""
        schema = self.objective.schema
        return self.prompts.text(
            "system",
            taxonomy=self.objective.taxonomy,
            guidelines=self.guidelines,
            schema=schema.describe(),
            asks_for=asks_for(schema),
        )

    def with_summarizer(self, models: Iterable[str]) -> list[str]:
        """Return a method's models, each once, and the one that summarizes long traces if there is one."""
        summarizer = self.settings.summary_model if self.settings.context != "full" else None
        return list(dict.fromkeys([*models, *filter(None, [summarizer])]))
