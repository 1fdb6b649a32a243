"""Turn a table's config into its cells: each variant on each benchmark whose data is at hand."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

from autojudge.errors import InputError, RunStopped
from autojudge.methods import models_for
from autojudge.plumbing.files import reading
from autojudge.plumbing.text import one_line
from autojudge_benchmarks import registry
from autojudge_benchmarks.reading.downloads import has_token
from autojudge_benchmarks.stats.scoring import POOLED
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
from autojudge_flows.table.files import write_table
from autojudge_flows.table.paper import BACKGROUNDS, JUDGES, PARTS, VARIANTS, Part
from autojudge_flows.table.probe import models_to_try, substitutions, try_model
from autojudge_tasks.ingest.sampling import sample
from autojudge_tasks.ingest.source import open_source
from autojudge_tasks.ingest.spec import RunSpec, require_models
from autojudge_tasks.ingest.storing import dataset_of
from autojudge_tasks.run import old_formats
from autojudge_tasks.run.config import RunConfig, read_config
from autojudge_tasks.run.identity import JudgingSettings, name_hash
from autojudge_tasks.run.metadata import matching
from autojudge_tasks.run.watcher import Watcher

SET_BY_ROWS = (
    *("benchmark", "subset", "method", "context", "objective", "taxonomy", "schema", "output_schema"),
    *("traces", "labels", "langfuse", "since", "until", "tags", "box", "group_by"),
)
_NO_GUIDELINES = (
    "the paper's table uses no prompt that is fitted to a benchmark; try them in a run or a sweep"
)


@dataclass(frozen=True)
class Section:
    """What the config says of one benchmark."""

    config: RunConfig  # its `data` is this benchmark's own, where given
    download: bool | None = None
    skip: bool = False


@dataclass(frozen=True)
class TableSeries(Series):
    """A table with its cells."""

    kind = "table"
    absent: Mapping[str, str]  # why, by the title of each part that has no cells

    async def check_models(self, account: str, watcher: Watcher, warnings: list[str]) -> None:
        """Send each model one tiny request, and warn if another is served in its place."""
        if not self.cells:
            raise RunStopped("no benchmark's data is at hand")
        for spec, model in models_to_try(self.specs):
            calls = await try_model(spec, model, account, watcher)
            for warning in substitutions((call.model, call.served_model) for call in calls):
                watcher.warn(warning)
                warnings.append(warning)

    def write(self, manifest: SeriesManifest) -> SeriesManifest:
        """Write the table in each format, and return the manifest with the wins."""
        return write_table(self, self.absent, manifest)


@dataclass(frozen=True)
class Table:
    """A table's config."""

    file: Path
    config: RunConfig  # its `data` holds the benchmarks' downloads, in folders named after them
    sections: Mapping[str, Section]
    notices: tuple[str, ...] = ()

    @classmethod
    def load(cls, target: str, **options: Any) -> Self:
        """Load a config by its path or name. An option beats a section, which beats the file's top."""
        path, values = read_config(target, "table")
        table = cls._of(path, values, options)
        if not JUDGES.items() <= values.items():
            return table
        # In format 1 the paper's config did not set the number of judges, and such a table is paid for.
        earlier = cls._of(path, {key: value for key, value in values.items() if key not in JUDGES}, options)
        folder = earlier.folder()
        if folder.exists and any(old_formats.has_first_prompts(run.path) for run in folder.runs().values()):
            notice = f"{folder.path} keeps an earlier release's settings. For the paper's, give a new --name."
            return replace(earlier, notices=(notice,))
        return table

    @classmethod
    def _of(cls, path: Path, values: dict[str, Any], options: dict[str, Any]) -> Self:
        """Return the table that a file's values and the options describe."""
        values = dict(values)
        options = {key: value for key, value in options.items() if value is not None}
        sections, download = values.pop("benchmarks"), _flag(values, "download", str(path))
        if not isinstance(sections, dict) or not all(isinstance(s, dict) for s in sections.values()):
            raise InputError(f"{path}: [benchmarks] must hold sections such as [benchmarks.who_and_when]")
        if unknown := [name for name in sections if name not in BACKGROUNDS]:
            raise InputError(f"{path}: the table has no {unknown[0]!r}; it has {', '.join(BACKGROUNDS)}")
        refuse_keys(values | options, SET_BY_ROWS, str(path), "the table's rows and variants do")
        refuse_keys(values | options, ["guidelines"], str(path), _NO_GUIDELINES)
        config = RunConfig.of(values, options, str(path))

        def resolve(name: str) -> Section:
            section, where = dict(sections.get(name, {})), f"{path}: [benchmarks.{name}]"
            refuse_keys(section, SET_BY_ROWS, where, "the table's rows and variants do")
            refuse_keys(section, ["guidelines"], where, _NO_GUIDELINES)
            refuse_keys(section, SHARED, where, "all benchmarks share it")
            own, skip = _flag(section, "download", where), _flag(section, "skip", where)
            merged = values | {"benchmark": name, "data": None} | section
            found = "data" in options and config.data and _in_root(config.data, name)
            resolved = RunConfig.of(merged, options | {"data": found or None}, where)
            return Section(resolved, download if own is None else own, bool(skip))

        return cls(path, config, {name: resolve(name) for name in BACKGROUNDS})

    def prepare(self, *, check_models: bool = True) -> TableSeries:
        """Return the cells, or raise InputError if any is wrong. Trouble with data only marks its rows."""
        if root := self.config.data:
            with reading(root):
                next(root.iterdir(), None)
        folder = self.folder()
        if folder.exists:
            folder.manifest()

        cells, absent = [], {}
        for part in PARTS:
            config, reason = self._locate(part)
            if not reason and check_models:  # Keys come before a download.
                require_models(config, models_for(config))
            if reason := reason or _trouble(config, large_downloads=check_models):
                absent[part.title] = one_line(reason, 1000)
                continue
            for variant, settings in VARIANTS.items():
                name = f"{part.benchmark}-{part.subset}-{variant}"
                spec = inside(
                    folder, RunSpec.read(config.model_copy(update=settings), check_models=check_models), name
                )
                values = {"benchmark": part.benchmark, "subset": part.subset, "variant": variant}
                cells.append(Cell(f"{part.title}, {variant}", values, spec))
        remarks = [f"Left out: {title}: {reason}" for title, reason in absent.items()]
        return TableSeries(self.file, self.config, folder, resumed(cells), [*self.notices, *remarks], absent)

    def folder(self) -> SeriesFolder:
        """Return the folder of the given name, or else the one that follows from the settings.

        The data is not in the name, so that the table and its budget go on when another download arrives.
        """
        parent, stem = self.config.parent_folder, slug(f"table-{self.file.stem}")
        if self.config.name:
            return SeriesFolder(parent / self.config.name)
        root = str(self.config.data.resolve()) if self.config.data else None
        configs = [section.config for section in self.sections.values()]
        asked = [[JudgingSettings.of(c), c.limit, c.seed, c.repeats] for c in configs]
        folder = SeriesFolder(parent / f"{stem}-{name_hash(root, asked)}")
        earlier = SeriesFolder(parent / f"{stem}-{old_formats.table_name_hash(root, configs)}")
        return earlier if earlier.exists and not any(c.prompts for c in configs) else folder

    def _locate(self, part: Part) -> tuple[RunConfig, str | None]:
        """Return the part's config, and why its data is not at hand, if that shows without reading any."""
        name, root = part.benchmark, self.config.data
        section, size, how_to_get = (
            self.sections[name],
            BACKGROUNDS[name].download,
            registry.load(name).dataset.how_to_get,
        )
        data = section.config.data or (root and _in_root(root, name))
        config = section.config.model_copy(
            update={"data": data, "subset": [part.subset] * (part.subset != POOLED)}
        )
        if section.skip:
            return config, "skipped by the config"
        if data or (size and section.download):
            return config, None
        if root:
            return config, f"{root} has no folder {name}. {how_to_get}"
        if not size or section.download is False:
            return config, f"no data is given. {how_to_get}"
        if size == "large":
            return (
                config,
                f"its download is about 7 GB; to start it, set download = true in [benchmarks.{name}]",
            )
        if size == "gated" and not has_token():
            return config, f"its download needs a token. {how_to_get}"
        return config, None


def _flag(values: dict[str, Any], key: str, where: str) -> bool | None:
    """Take a true-or-false key out of the values, and return it."""
    flag = values.pop(key, None)
    if not isinstance(flag, bool | None):
        raise InputError(f"{where}: {key} must be true or false")
    return flag


def _in_root(root: Path, name: str) -> Path | None:
    """Return a benchmark's folder in the folder of all downloads, or None if it has none."""
    with reading(root):
        return root / name if (root / name).exists() else root if root.absolute().name == name else None


def _trouble(config: RunConfig, *, large_downloads: bool) -> str | None:
    """Download and ingest the data, and return why it cannot be judged and scored, if so."""
    try:
        dataset = dataset_of(open_source(config, large_downloads=large_downloads), config.results)
    except InputError as error:
        return f"only its labels can be read: {error}" if _has_labels(config) else str(error)
    cases = sample(matching(dataset.cases(), config.where), config.limit, config.seed)
    if not cases["characters"].sum():
        return f"none of its traces can be read: {cases['error'][0]}"
    if cases["label"].is_null().all():
        return "none of its traces has a label"
    # Pumpkin's reader gives such traces to whichever subset is asked for, so both rows would count them.
    if "group unknown, taken as small" in dataset.defects:
        return "some traces are neither small nor large; put each in a folder of one of those names"
    return None


def _has_labels(config: RunConfig) -> bool:
    """Return whether the benchmark's labels can be read without its traces."""
    assert config.benchmark
    read = registry.load(config.benchmark).dataset.read_labels
    try:
        return bool(
            read and config.data and any(case.label for case in read(config.data, config.subset or None))
        )
    except InputError:
        return False
