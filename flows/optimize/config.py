"""A search takes the settings of a run, and two of its own."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import Field

from autojudge.errors import InputError
from autojudge.settings import Count
from autojudge_benchmarks import registry
from autojudge_tasks.run.config import RunConfig, find_config


class SearchConfig(RunConfig):
    """A search's settings. `rewrite` asks for one proposal in place of the rounds."""

    rounds: Annotated[Count, Field(le=1000)] = 12
    rewrite: bool = False

    @classmethod
    def of_targets(cls, targets: Sequence[str], options: Mapping[str, Any]) -> Self:
        """Return the config for one config file, one benchmark, or any number of paths of traces."""
        # Without labels, a name that is no path is more likely a mistyped benchmark than missing traces.
        if len(targets) == 1 and (
            find_config(targets[0])
            or _is_benchmark(targets[0])
            or not (options.get("labels") or Path(targets[0]).expanduser().exists())
        ):
            return cls.load(targets[0], **options)
        if not targets and not options.get("langfuse"):
            raise InputError("give the labelled traces: a config, a benchmark, or paths with --labels")
        return cls.resolve({**options, "traces": list(targets)})


def _is_benchmark(target: str) -> bool:
    return target in registry.NAMES or (Path(target).expanduser() / registry.READER).is_file()
