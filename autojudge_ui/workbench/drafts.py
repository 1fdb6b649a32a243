"""A draft is an evaluation in the making: one trace, and what was typed about it. It is kept on disk."""

import json
import re
import uuid
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, Self

from fastapi import HTTPException
from pydantic import BaseModel

from autojudge.errors import InputError
from autojudge.graph import get_parallel_graph
from autojudge.objective import READY, Objective
from autojudge.plumbing.files import read_json, write_text
from autojudge.plumbing.text import to_json
from autojudge.pool import AGGREGATOR, Pool
from autojudge.store.ledger import Spending
from autojudge.trace import Trace


class Draft(BaseModel):
    """This holds the form's fields as they were typed, so any of them may be wrong."""

    format: Literal[1] = 1
    taxonomy: str = ""
    output_schema: str = ""
    model: str
    meta_model: str
    max_judges: str
    judges: list[tuple[str, str]] = []  # names and instructions; with none, the run writes its own pool
    aggregator: str = ""
    spent: Spending | None = None  # on writing pools

    def start_from(self, objective: str) -> None:
        self.taxonomy = Objective.named(objective).taxonomy
        self.output_schema = (READY / objective / "schema.json").read_text(encoding="utf-8")

    def take(self, pool: Pool) -> None:
        self.judges = [(judge.name, judge.instructions) for judge in pool.judges]
        self.aggregator = pool.aggregator.instructions

    def pool(self) -> Pool | None:
        """Return the typed pool, if any. It names no model, since those are checked apart."""
        judges = [{"name": name.strip(), "instructions": text} for name, text in self.judges]
        for number, judge in enumerate(judges, start=1):
            if missing := [part for part, text in judge.items() if not text.strip()]:
                raise InputError(f"judge {number} has no {missing[0]}")
        aggregator = {"name": AGGREGATOR, "instructions": self.aggregator}
        return Pool.from_dict([*judges, aggregator]) if judges else None

    def graph(self) -> dict[str, list[str]] | None:
        try:
            return get_parallel_graph(pool) if (pool := self.pool()) else None
        except InputError:
            return None


@dataclass(frozen=True)
class DraftFolder:
    path: Path

    @classmethod
    def create(cls, results: Path, trace: Trace, draft: Draft) -> Self:
        folder = cls(results / ".workbench" / uuid.uuid4().hex)
        write_text(folder.trace_file, to_json(trace.to_dict()))
        folder.save(draft)
        return folder

    @classmethod
    def find(cls, results: Path, name: str) -> Self:
        path = results / ".workbench" / name
        if not re.fullmatch("[0-9a-f]{32}", name) or not (path / "draft.json").is_file():
            raise HTTPException(404, "There is no such evaluation.")
        return cls(path)

    @property
    def trace_file(self) -> Path:
        return self.path / "trace.json"

    def trace(self) -> Trace:
        return Trace.from_dict(read_json(self.trace_file))

    def load(self) -> Draft:
        try:
            return Draft.model_validate(read_json(self.path / "draft.json"))
        except ValueError:
            raise InputError(f"{self.path}: damaged, or from another release; start a new one") from None

    def save(self, draft: Draft) -> None:
        write_text(self.path / "draft.json", json.dumps(draft.model_dump()))
