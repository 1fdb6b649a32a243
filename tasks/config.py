"""What a run is asked to do, from options, a TOML file and the environment, in that order."""

import json
from collections.abc import Mapping
from datetime import UTC, datetime
from importlib import resources
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, ConfigDict, Field

from autojudge.errors import InputError
from autojudge.plumbing.environment import public_url, redact
from autojudge.plumbing.files import read_toml
from autojudge.settings import Count, Name, Settings


def _listed(value: Any) -> Any:
    return [value] if isinstance(value, str | Path) else value


def _folder_name(name: str) -> str:
    if (
        name in (".", "..", "data")
        or not name.isprintable()
        or set(name) & set("/\\")
        or len(name.encode()) > 200
    ):
        raise ValueError("Input should be a plain folder name other than 'data'")
    return name


FolderName = Annotated[Name, AfterValidator(_folder_name)]
UserPath = Annotated[Path, AfterValidator(Path.expanduser)]
Moment = Annotated[datetime, AfterValidator(lambda time: time if time.tzinfo else time.replace(tzinfo=UTC))]


class RunConfig(Settings):
    model_config = ConfigDict(validate_by_name=True, serialize_by_alias=True)

    # A benchmark...
    benchmark: Name | None = None
    data: UserPath | None = None
    subset: Annotated[list[Name], BeforeValidator(_listed)] = Field(default_factory=list)
    show_answer: bool = False
    # ...or the user's own traces, from files or from Langfuse.
    traces: Annotated[list[UserPath], BeforeValidator(_listed)] = Field(default_factory=list)
    langfuse: bool = False
    since: Moment | None = None
    until: Moment | None = None
    tags: Annotated[list[Name], BeforeValidator(_listed)] = Field(default_factory=list)
    exclude: UserPath | None = None  # a JSON list of the ids of own traces to leave out
    labels: UserPath | None = None
    # In place of the benchmark's.
    objective: Name | None = None
    taxonomy: UserPath | None = None
    output_schema: UserPath | None = Field(None, alias="schema")

    limit: Count | None = None
    seed: int = 0
    repeats: Annotated[Count, Field(le=1000)] = 1
    box: Literal["gray", "black"] = "gray"  # whether a workspace's judge also sees the trajectory

    results: UserPath = Path("results")
    # The folders between `results` and the run's: its sweep's, say. The ledger and the data stay shared.
    within: list[FolderName] = Field(default_factory=list)
    name: FolderName | None = None
    cluster: Name | None = None

    @property
    def store_location(self) -> str:
        return self.store.get_secret_value() if self.store else str(self.results / "ledger.sqlite")

    def without_secrets(self) -> dict[str, Any]:
        settings = self.model_dump(mode="json", exclude={"store"})
        settings["base_url"] = self.base_url and public_url(self.base_url.get_secret_value())
        return dict(json.loads(redact(json.dumps(settings))))

    @classmethod
    def of(
        cls, values: Mapping[str, Any], options: Mapping[str, Any], source: str = "", *, dotenv: bool = True
    ) -> Self:
        """`options` over a file's `values`. A mistake in the file is reported under its name, `source`."""
        cls.resolve(values, source, dotenv=dotenv)
        given = {key: value for key, value in options.items() if value is not None}
        return cls.resolve({**values, **given}, dotenv=dotenv)

    @classmethod
    def load(cls, target: str, **options: Any) -> Self:
        """From a benchmark's name or folder, or a config's path or name."""
        if not (path := find_config(target)):
            return cls.resolve({"benchmark": target} | options)
        config = cls.of(read_config(target, "run")[1], options, str(path))
        if not (config.benchmark or config.traces or config.langfuse):
            raise InputError(f"{path}: names nothing to judge; set benchmark, traces or langfuse")
        return config


Kind = Literal["run", "table", "sweep"]


def config_kind(target: str) -> Kind:
    """The command that a target is for. A sweep's file has [grid], and a table's has [benchmarks]."""
    values = read_toml(path) if (path := find_config(target)) else {}
    return "sweep" if "grid" in values else "table" if "benchmarks" in values else "run"


def read_config(target: str, kind: Kind) -> tuple[Path, dict[str, Any]]:
    """The path and values of a config, which must be of this kind."""
    if not (path := find_config(target)):
        raise InputError(f"{target}: not a TOML file, nor the name of a config that ships with AutoJudge")
    if (found := config_kind(target)) != kind:
        lacks = {"sweep": "has no [grid], so it ", "table": "has no [benchmarks], so it "}.get(kind, "")
        raise InputError(f"{path}: {lacks}describes a {found}; use `autojudge {found}`")
    return path, read_toml(path)


def find_config(target: str) -> Path | None:
    """A TOML file's path, or the name of one that ships with the package. None if it is neither."""
    path = Path(target).expanduser()
    shipped = Path(str(resources.files("autojudge_configs"))) / f"{path.name.removesuffix('.toml')}.toml"
    if not path.is_file() and path.parent in (Path(), Path("configs")) and shipped.is_file():
        return shipped
    return path if path.suffix.lower() == ".toml" else None
