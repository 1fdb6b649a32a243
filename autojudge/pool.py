"""A pool: the judges of one evaluation, and their aggregator."""

import json
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pydantic

from autojudge.errors import InputError
from autojudge.objective import Objective
from autojudge.plumbing.files import read_json, read_toml, write_text
from autojudge.plumbing.text import all_encodable, one_line
from autojudge.settings import Name, Settings

AGGREGATOR = "FINAL_AGGREGATOR"
FORMAT = 1
MOST_JUDGES = 50


class Judge(pydantic.BaseModel, extra="forbid", frozen=True):
    """One member of a pool, and what it is told to look for."""

    name: Name
    instructions: str
    model: Name | None = None  # None: the run's model


@dataclass(frozen=True)
class Pool:
    """The judges and their aggregator. A generated pool also keeps what it was written for."""

    judges: Sequence[Judge]
    aggregator: Judge
    objective: Objective | None = field(default=None, compare=False, repr=False)
    settings: Settings | None = field(default=None, compare=False, repr=False)

    def __iter__(self) -> Iterator[Judge]:
        return iter([*self.judges, self.aggregator])

    def __len__(self) -> int:
        return len(self.judges) + 1

    @classmethod
    def of(cls, judges: Iterable[Judge], aggregator: Judge | None = None) -> "Pool":
        """Build a pool, numbering the judges that share a name."""
        named: dict[str, Judge] = {}
        for judge in judges:
            name = stem = one_line(judge.name, 60) or "judge"
            number = 1
            while name in named or name == AGGREGATOR:
                name = f"{stem}_{(number := number + 1)}"
            named[name] = judge.model_copy(update={"name": name})
        return cls(tuple(named.values()), aggregator or Judge(name=AGGREGATOR, instructions=""))

    @classmethod
    def from_dict(cls, plain: Any) -> "Pool":
        """Return the pool in the value of a pool file, or raise InputError."""
        plain = {"judges": plain} if isinstance(plain, list) else plain
        if not isinstance(plain, dict) or not isinstance(plain.get("judges"), list):
            raise InputError('a pool is an object with a list of "judges"')
        if plain.get("format", FORMAT) != FORMAT:
            raise InputError(f"the pool has format {plain['format']!r}, and this release reads {FORMAT}")
        if unknown := plain.keys() - {"format", "judges"}:
            raise InputError(f"unknown key {min(unknown)!r}")
        try:
            everyone = pydantic.TypeAdapter(list[Judge]).validate_python(all_encodable(plain["judges"]))
        except pydantic.ValidationError as invalid:
            position, *key = (error := invalid.errors()[0])["loc"]
            raise InputError(
                ": ".join(map(str, [f"judge {int(position) + 1}", *key, error["msg"]]))
            ) from None
        judges = [judge for judge in everyone if judge.name != AGGREGATOR]
        aggregators = [judge for judge in everyone if judge.name == AGGREGATOR]
        if not 1 <= len(judges) <= MOST_JUDGES or len(aggregators) > 1:
            raise InputError(f"a pool has 1 to {MOST_JUDGES} judges, and at most one {AGGREGATOR}")
        return cls.of(judges, *aggregators)

    def to_dict(self) -> dict[str, Any]:
        """Return the value of the pool's file."""
        return {"format": FORMAT, "judges": [judge.model_dump(exclude_none=True) for judge in self]}

    @classmethod
    def load(cls, path: str | Path) -> "Pool":
        """Read a pool from a JSON or TOML file."""
        path = Path(path)
        plain = read_toml(path) if path.suffix.lower() == ".toml" else read_json(path)
        try:
            return cls.from_dict(plain)
        except InputError as error:
            raise InputError(f"{path}: {error}") from None

    def save(self, path: str | Path) -> None:
        """Write the pool to a JSON file, which `load` and the setting `pool` read."""
        write_text(Path(path), json.dumps(self.to_dict(), indent=2, ensure_ascii=False) + "\n")


def fixed_pool(settings: Settings) -> Pool | None:
    """Return the pool in the file that the settings name, if they name one."""
    return (
        None if settings.pool in ("per-trace", "per-batch") else Pool.load(Path(settings.pool).expanduser())
    )
