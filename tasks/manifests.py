"""The manifest.json of a run, table, sweep or schedule. It has a kind, and its format's version."""

import json
from collections.abc import Collection
from pathlib import Path
from typing import TypeVar

from pydantic import BaseModel

from autojudge.errors import InputError
from autojudge.plumbing.files import read_json, write_text

M = TypeVar("M", bound=BaseModel)


def read_manifest(folder: Path, model: type[M], kinds: Collection[str], owner: str) -> M:
    """`owner` says in words whose folder it should be."""
    file, known = folder / "manifest.json", model.model_fields["format"].default
    plain = read_json(file)
    if not isinstance(plain, dict) or plain.get("kind") not in kinds:
        raise InputError(f"{folder}: not the folder of {owner}")
    if plain.get("format") != known:
        raise InputError(f"{file}: has format {plain.get('format')}, and this release reads {known}")
    try:
        return model.model_validate(plain)
    except ValueError:
        raise InputError(f"{file}: damaged: some of its fields are missing or wrong") from None


def write_manifest(folder: Path, manifest: BaseModel) -> None:
    write_text(folder / "manifest.json", json.dumps(manifest.model_dump(mode="json"), indent=2) + "\n")
