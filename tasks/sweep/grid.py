"""From a config with a [grid] to a cell for each combination of its values."""

import math
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from typing import Any, Self

from autojudge.errors import InputError
from autojudge.plumbing.text import digest, one_line, to_json
from autojudge_tasks.config import RunConfig, read_config
from autojudge_tasks.job import Job
from autojudge_tasks.series import SHARED, Cell, Series, folder_for, inside, refuse_keys, slug

MOST_CELLS = 200


@dataclass(frozen=True)
class Sweep:
    title: str
    config: RunConfig  # without the grid
    keys: tuple[str, ...]  # of the grid
    configs: tuple[RunConfig, ...]  # the last key varies fastest
    notices: tuple[str, ...] = ()

    @classmethod
    def load(cls, target: str, **options: Any) -> Self:
        """From a config's path or name. An option that names a key of the grid fixes that key."""
        path, values = read_config(target, "sweep")
        grid = _checked(values.pop("grid"), f"{path}: [grid]")
        fixed = [key for key in grid if options.get(key) is not None]
        grid = {key: choices for key, choices in grid.items() if key not in fixed}
        if (size := math.prod(map(len, grid.values()))) > MOST_CELLS:
            raise InputError(f"{path}: the grid has {size:,} cells, and the limit is {MOST_CELLS}")
        config = RunConfig.of(values, options, str(path))
        configs = tuple(
            RunConfig.of(values | dict(zip(grid, chosen, strict=True)), options, f"{path}: [grid]")
            for chosen in product(*grid.values())
        )
        if not (configs[0].benchmark or configs[0].traces or configs[0].langfuse):
            raise InputError(f"{path}: names nothing to judge; set benchmark, traces or langfuse")
        notices = tuple(f"--{key.replace('_', '-')} replaces the grid's values of {key}." for key in fixed)
        return cls(path.stem.removeprefix("sweep_"), config, tuple(grid), configs, notices)

    @cached_property
    def series(self) -> Series:
        return self.prepare()

    def prepare(self, *, check_models: bool = True) -> Series:
        """Raises InputError for all that can be known to be wrong with any cell before a request."""
        # The folder's name follows from the cells' data, so they are prepared once without it.
        loose = [
            Job.prepare(c.model_copy(update={"name": None}), check_models=check_models) for c in self.configs
        ]
        values = [{key: job.settings[key] for key in self.keys} for job in loose]
        names = [
            f"{slug(_short(chosen)) or 'cell'}-{digest(sorted(chosen.items()))[:6]}" for chosen in values
        ]
        if twice := [chosen for chosen, name in zip(values, names, strict=True) if names.count(name) > 1]:
            raise InputError(f"the grid has the cell {_label(twice[0])} twice")
        identities = {name: job.identity for name, job in zip(names, loose, strict=True)}
        folder = folder_for(self.config, f"sweep-{self.title}", identities)

        # A grid may grow under one name, but sweep.parquet must not lose a cell.
        before = folder.manifest() if folder.exists else None
        if before and (lost := [member.label for member in before.runs if member.name not in names]):
            raise InputError(
                f"{folder.path} holds a {before.kind} that differs in its cells, such as {lost[0]}; "
                "choose another --name"
            )
        cells = [
            Cell(_label(chosen), chosen, Job.prepare(inside(folder, config, name), check_models=False))
            for config, chosen, name in zip(self.configs, values, names, strict=True)
        ]
        return Series("sweep", self.config, folder, cells)


def _checked(grid: Any, where: str) -> dict[str, list[Any]]:
    if not isinstance(grid, dict) or not grid:
        raise InputError(f'{where}: must give some settings a list each, as in method = ["single", "pool"]')
    refuse_keys(grid, SHARED, where, "all cells share it")
    for key, choices in grid.items():
        if not isinstance(choices, list) or not choices:
            raise InputError(f"{where}: {key} must be a list of one or more values")
    return {"schema" if key == "output_schema" else key: choices for key, choices in grid.items()}


def _text(value: Any) -> str:
    return value if isinstance(value, str) else to_json(value)


def _label(values: dict[str, Any]) -> str:
    return (
        one_line(", ".join(f"{key}={_text(value)}" for key, value in values.items()), 1000) or "the only cell"
    )


def _short(values: dict[str, Any]) -> str:
    return "-".join(_text(value).rpartition("/")[2] for _, value in sorted(values.items()))
