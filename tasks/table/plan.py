"""From a table's config to its cells: each variant on each benchmark whose data is at hand."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Self

from autojudge.errors import InputError
from autojudge.methods import models_asked
from autojudge.plumbing.environment import variable
from autojudge.plumbing.files import reading
from autojudge.plumbing.text import one_line
from autojudge.pool import fixed_pool
from autojudge.prompts import prompts_hash
from autojudge_benchmarks import registry
from autojudge_benchmarks.stats.scoring import POOLED
from autojudge_tasks.config import RunConfig, read_config
from autojudge_tasks.dataset import Dataset
from autojudge_tasks.job import INCIDENTAL, Job, require_models
from autojudge_tasks.series import SHARED, Cell, Series, folder_for, inside, refuse_keys
from autojudge_tasks.source import open_source
from autojudge_tasks.table.paper import BACKGROUNDS, PARTS, VARIANTS, Part

SET_BY_ROWS = (
    *("benchmark", "subset", "method", "context", "objective", "taxonomy", "schema", "output_schema"),
    *("traces", "labels", "langfuse", "since", "until", "tags", "box"),
)


@dataclass(frozen=True)
class Entry:
    """What the config says of one benchmark."""

    config: RunConfig  # its `data` is this benchmark's own, where given
    download: bool | None = None
    skip: bool = False


@dataclass(frozen=True)
class TableSeries(Series):
    absent: Mapping[str, str]  # why, by the title of each part that has no cells


@dataclass(frozen=True)
class Table:
    title: str
    config: RunConfig  # its `data` holds the benchmarks' downloads, in folders named after them
    entries: Mapping[str, Entry]

    @classmethod
    def load(cls, target: str, **options: Any) -> Self:
        """From a config's path or name. An option beats a benchmark's section, which beats the file's top."""
        path, values = read_config(target, "table")
        options = {key: value for key, value in options.items() if value is not None}
        sections, download = values.pop("benchmarks"), _flag(values, "download", str(path))
        if not isinstance(sections, dict) or not all(isinstance(s, dict) for s in sections.values()):
            raise InputError(f"{path}: [benchmarks] must hold sections such as [benchmarks.who_and_when]")
        if unknown := [name for name in sections if name not in BACKGROUNDS]:
            raise InputError(f"{path}: the table has no {unknown[0]!r}; it has {', '.join(BACKGROUNDS)}")
        refuse_keys(values | options, SET_BY_ROWS, str(path), "the table's rows and variants do")
        config = RunConfig.of(values, options, str(path))

        def entry(name: str) -> Entry:
            section, where = dict(sections.get(name, {})), f"{path}: [benchmarks.{name}]"
            refuse_keys(section, SET_BY_ROWS, where, "the table's rows and variants do")
            refuse_keys(section, SHARED, where, "all benchmarks share it")
            own, skip = _flag(section, "download", where), _flag(section, "skip", where)
            merged = values | {"benchmark": name, "data": None} | section
            found = "data" in options and config.data and _in_root(config.data, name)
            resolved = RunConfig.of(merged, options | {"data": found or None}, where)
            return Entry(resolved, download if own is None else own, bool(skip))

        return cls(path.stem, config, {name: entry(name) for name in BACKGROUNDS})

    @cached_property
    def series(self) -> TableSeries:
        return self.prepare()

    def prepare(self, *, check_models: bool = True) -> TableSeries:
        """Raises InputError for all that is wrong with any cell. Trouble with data only marks its rows."""
        if root := self.config.data:
            with reading(root):
                next(root.iterdir(), None)
        # Not the data itself: the table, and its budget, go on when another download arrives.
        identity = [prompts_hash(), root and str(root.resolve())]
        identity += [
            repr({k: v for k, v in entry.config.without_secrets().items() if k not in INCIDENTAL})
            for entry in self.entries.values()
        ]
        folder = folder_for(self.config, f"table-{self.title}", identity)
        if folder.exists:
            folder.manifest()

        cells, absent = [], {}
        for part in PARTS:
            config, reason = self._locate(part)
            if not reason and check_models:  # Keys come before a download.
                require_models(config, models_asked(config, fixed_pool(config)))
            if reason := reason or _trouble(config):
                absent[part.title] = one_line(reason, 1000)
                continue
            for variant, settings in VARIANTS.items():
                name = f"{part.benchmark}-{part.subset}-{variant}"
                job = Job.prepare(
                    inside(folder, config.model_copy(update=settings), name), check_models=check_models
                )
                values = {"benchmark": part.benchmark, "subset": part.subset, "variant": variant}
                cells.append(Cell(f"{part.title}, {variant}", values, job))
        return TableSeries("table", self.config, folder, cells, absent)

    def _locate(self, part: Part) -> tuple[RunConfig, str | None]:
        """The part's config, and why its data is not at hand, if that shows without reading any."""
        name, root = part.benchmark, self.config.data
        entry, size, how_to_get = (
            self.entries[name],
            BACKGROUNDS[name].download,
            registry.load(name).how_to_get,
        )
        data = entry.config.data or (root and _in_root(root, name))
        config = entry.config.model_copy(
            update={"data": data, "subset": [part.subset] * (part.subset != POOLED)}
        )
        if entry.skip:
            return config, "skipped by the config"
        if data or (size and entry.download):
            return config, None
        if root:
            return config, f"{root} has no folder {name}. {how_to_get}"
        if not size or entry.download is False:
            return config, f"no data is given. {how_to_get}"
        if size == "large":
            return (
                config,
                f"its download is about 7 GB; to start it, set download = true in [benchmarks.{name}]",
            )
        if size == "gated" and not variable("HF_TOKEN"):
            return config, f"its download needs a token. {how_to_get}"
        return config, None


def _flag(values: dict[str, Any], key: str, where: str) -> bool | None:
    flag = values.pop(key, None)
    if not isinstance(flag, bool | None):
        raise InputError(f"{where}: {key} must be true or false")
    return flag


def _in_root(root: Path, name: str) -> Path | None:
    with reading(root):
        return root / name if (root / name).exists() else root if root.absolute().name == name else None


def _trouble(config: RunConfig) -> str | None:
    """Downloads and ingests the data, and says why it cannot be judged and scored, if so."""
    try:
        dataset = Dataset.ingest(open_source(config), config.results)
    except InputError as error:
        return f"only its labels can be read: {error}" if _has_labels(config) else str(error)
    cases = dataset.sample(config.limit, config.seed)
    if not cases["characters"].sum():
        return f"none of its traces can be read: {cases['error'][0]}"
    if cases["label"].is_null().all():
        return "none of its traces has a label"
    # Pumpkin's reader gives such traces to whichever subset is asked for, so both rows would count them.
    if "group unknown, taken as small" in dataset.defects:
        return "some traces are neither small nor large; put each in a folder of one of those names"
    return None


def _has_labels(config: RunConfig) -> bool:
    assert config.benchmark
    read = registry.load(config.benchmark).read_labels
    try:
        return bool(
            read and config.data and any(case.label for case in read(config.data, config.subset or None))
        )
    except InputError:
        return False
