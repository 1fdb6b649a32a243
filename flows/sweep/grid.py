"""This module turns a config with a [grid] into a cell for each combination of its values."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import product
from pathlib import Path
from typing import Any, Self

from autojudge.errors import InputError
from autojudge.plumbing.text import digest, one_line, to_json
from autojudge_flows.series.cells import (
    SHARED,
    Cell,
    Series,
    SeriesFolder,
    SeriesManifest,
    inside,
    refuse_keys,
    resumed,
    slug,
)
from autojudge_flows.sweep.frontier import write_sweep
from autojudge_tasks.ingest.spec import RunSpec
from autojudge_tasks.run.config import RunConfig, masked, read_config
from autojudge_tasks.run.identity import name_hash, named_alike

MOST_CELLS = 200


class SweepSeries(Series):
    """This is a sweep with its cells."""

    kind = "sweep"

    def write(self, manifest: SeriesManifest) -> SeriesManifest:
        """Write sweep.parquet, and return the manifest with the answer."""
        return write_sweep(self, manifest)


@dataclass(frozen=True)
class Sweep:
    """This is a sweep's config."""

    file: Path
    config: RunConfig  # without the grid
    keys: tuple[str, ...]  # of the grid
    configs: tuple[RunConfig, ...]  # the last key varies fastest
    notices: tuple[str, ...] = ()

    @classmethod
    def load(cls, target: str, **options: Any) -> Self:
        """Load a config by its path or name. An option that names a key of the grid fixes that key."""
        path, values = read_config(target, "sweep")
        grid = _checked(values.pop("grid"), f"{path}: [grid]")
        fixed = [key for key in grid if options.get(key) is not None]
        grid = {key: choices for key, choices in grid.items() if key not in fixed}
        if (size := math.prod(map(len, grid.values()))) > MOST_CELLS:
            raise InputError(f"{path}: the grid has {size:,} cells, and the limit is {MOST_CELLS}")
        config = RunConfig.of(values, options, str(path))
        if config.margin < 1:
            raise InputError(
                f"margin is in points, and must be 1 or more: for a fraction of {config.margin:g}, "
                f"write {100 * config.margin:g}"
            )
        configs = tuple(
            RunConfig.of(values | _settings(grid, chosen), options, f"{path}: [grid]")
            for chosen in product(*grid.values())
        )
        if not configs[0].names_a_source:
            raise InputError(f"{path}: names nothing to judge; set benchmark, traces or langfuse")
        notices = tuple(f"--{key.replace('_', '-')} replaces the grid's values of {key}." for key in fixed)
        return cls(path, config, tuple(grid), configs, notices)

    def prepare(self, *, check_models: bool = True) -> Series:
        """Return the cells, or raise InputError for all that is wrong with any of them before a request."""
        now = datetime.now(UTC)  # All cells take the same traces from Langfuse.
        specs: dict[str, RunSpec] = {}
        values: dict[str, dict[str, Any]] = {}
        for config in self.configs:
            spec = RunSpec.read(config, check_models=check_models, now=now)
            settings = config.as_json() | {"benchmark": spec.settings["benchmark"]}
            chosen = {key: settings[key] for key in self.keys}
            shown = masked(chosen)
            name = f"{slug(_short(shown)) or 'cell'}-{digest(sorted(chosen.items()))[:6]}"
            if name in specs:
                raise InputError(f"the grid has the cell {_label(shown)} twice")
            specs[name], values[name] = spec, shown
        folder = self._folder(specs)

        # A grid may grow under one name, but sweep.parquet must not lose a cell.
        before = folder.manifest() if folder.exists else None
        if before and (lost := [cell.label for cell in before.runs if cell.name not in specs]):
            raise InputError(
                f"{folder.path} holds a {before.kind} that differs in its cells, such as {lost[0]}; "
                "choose another --name"
            )
        cells = [Cell(_label(values[n]), values[n], inside(folder, spec, n)) for n, spec in specs.items()]
        remarks = dict.fromkeys(
            [*self.notices, *(remark for spec in specs.values() for remark in spec.remarks)]
        )
        return SweepSeries(self.file, self.config, folder, resumed(cells), list(remarks))

    def _folder(self, specs: dict[str, RunSpec]) -> SeriesFolder:
        """Return the folder of the given name, or else that of the same sweep, or else a new one."""
        stamp = name_hash({name: [spec.identity, spec.selection] for name, spec in specs.items()})
        title = self.file.stem.removeprefix("sweep_")
        name = self.config.name or f"{slug(f'sweep-{title}')}-{stamp}"
        folder = SeriesFolder(self.config.parent_folder / name)

        def is_same(other: SeriesFolder) -> bool:
            try:
                runs = other.runs()
            except InputError:
                return False
            begun = {name: run for name, run in runs.items() if run.exists}
            same_cells = bool(begun) and runs.keys() == specs.keys()
            return same_cells and all(specs[name].goes_on_with(run) for name, run in begun.items())

        # The same sweep has another hash if an earlier release named it, or if its traces were moved.
        others = () if self.config.name or folder.exists else map(SeriesFolder, named_alike(folder.path))
        return next(filter(is_same, others), folder)


def _settings(keys: Iterable[str], chosen: Iterable[Any]) -> dict[str, Any]:
    """Return one cell's settings. TOML has no null, so an empty text leaves a setting at its default."""
    return {key: None if value == "" else value for key, value in zip(keys, chosen, strict=True)}


def _checked(grid: Any, where: str) -> dict[str, list[Any]]:
    """Return the grid, or raise InputError if it is malformed."""
    if not isinstance(grid, dict) or not grid:
        raise InputError(f'{where}: must give some settings a list each, as in method = ["single", "pool"]')
    refuse_keys(grid, SHARED, where, "all cells share it")
    for key, choices in grid.items():
        if not isinstance(choices, list) or not choices:
            raise InputError(f"{where}: {key} must be a list of one or more values")
    return {"schema" if key == "output_schema" else key: choices for key, choices in grid.items()}


def _text(value: Any) -> str:
    """Return a setting's value as text."""
    return "none" if value is None else value if isinstance(value, str) else to_json(value)


def _label(values: dict[str, Any]) -> str:
    """Return a cell's settings in words."""
    return (
        one_line(", ".join(f"{key}={_text(value)}" for key, value in values.items()), 1000) or "the only cell"
    )


def _short(values: dict[str, Any]) -> str:
    """Return the readable part of a cell's folder name."""
    return "-".join(_text(value).rpartition("/")[2] for _, value in sorted(values.items()))
