"""The prompt set: every text and answer shape that models are sent, as Jinja files in this folder."""

import difflib
import json
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

import jinja2
import jinja2.meta
from jinja2.sandbox import SandboxedEnvironment

from autojudge.errors import InputError
from autojudge.plumbing.files import read_text, reading, write_text
from autojudge.plumbing.text import digest
from autojudge.prompts.shapes import problem_in_shape

__all__ = ["Prompts"]

_SUFFIXES = (".md", ".json")
_MISTAKEN_SUFFIXES = (".txt", ".markdown", ".j2", ".jinja", ".jinja2")
_LISTS = ("categories", "sources", "targets")  # the values of shapes that are lists


@dataclass(frozen=True)
class Prompts:
    """A set of prompts. `NAME.md` is a text, and `NAME.json` is the JSON Schema of the answer to it."""

    files: tuple[tuple[str, str], ...]  # each file's name and text, sorted

    @staticmethod
    @cache
    def builtin() -> "Prompts":
        """Return the prompts that ship with AutoJudge."""
        return Prompts(tuple(sorted(_read_folder(Path(__file__).parent).items())))

    @classmethod
    def load(cls, folder: Path) -> "Prompts":
        """Return the built-in prompts, with a folder's files in place of those of the same name."""
        own = _read_folder(folder / "prompts" if (folder / "manifest.json").is_file() else folder)
        _check_endings(folder, own)
        if not own:
            raise InputError(f"{folder}: holds no prompts, which are .md and .json files")
        prompts = cls(tuple(sorted((dict(cls.builtin().files) | own).items())))
        for name, text in own.items():
            if (name, text) not in cls.builtin().files and (problem := _problem_in(prompts, name)):
                raise InputError(f"{folder / name}: {problem}")
        return prompts

    def save(self, folder: Path) -> None:
        """Write every file of the set into a folder."""
        for name, text in self.files:
            write_text(folder / name, text)

    @property
    def hash(self) -> str:
        """Return a hash of all the files."""
        return digest(self.files)

    def text(self, name: str, /, **values: Any) -> str:
        """Return the prompt `NAME.md`, filled in with the values."""
        return self._render(f"{name}.md", values)

    def shape(self, name: str, /, **values: Any) -> dict[str, Any]:
        """Return the JSON Schema `NAME.json`, filled in with the values."""
        return dict(json.loads(self._render(f"{name}.json", values)))

    def _render(self, file: str, values: Mapping[str, Any]) -> str:
        try:
            return _templates(self).get_template(file).render(values).strip()
        except Exception as error:  # A template is a user's code, and can raise anything.
            raise InputError(
                f"the prompt {file} cannot be filled in: {type(error).__name__}: {error}"
            ) from None


def _problem_in(prompts: Prompts, file: str) -> str | None:
    """Return what is wrong with a user's file, so that it shows before anything is paid."""
    builtin = Prompts.builtin()
    known = dict(builtin.files)
    try:
        variables = _variables(prompts, file)
    except jinja2.TemplateSyntaxError as error:
        return f"line {error.lineno}: {error.message}"
    except jinja2.TemplateNotFound as error:
        return f"includes {error.name}, which is not among the prompts"
    except RecursionError:
        return "includes itself"
    if file not in known:  # It may be included by another, or belong to a user's method.
        close = difflib.get_close_matches(file.lower(), known, n=1, cutoff=0.85)
        return f"no prompt has this name; did you mean {close[0]}?" if close else None
    offered = _variables(builtin, file)
    offered |= {"asks_for", "runners_up"} if "summarized" in offered else set()  # See `Judging.prompt`.
    if unknown := variables - offered:
        given = ", ".join(sorted(offered)) or "no values"
        return f"{min(unknown)!r} is not given to this prompt, which has {given}"
    if file.endswith(".json"):
        name = file.removesuffix(".json")
        values: dict[str, Any] = {value: [] if value in _LISTS else 1 for value in offered}
        try:
            own = prompts.shape(name, **values)
        except InputError as error:
            return str(error)
        except (ValueError, TypeError) as error:
            return f"not a JSON object: {error}"
        return problem_in_shape(own, builtin.shape(name, **values))
    return None


def _variables(prompts: Prompts, file: str) -> set[str]:
    if (source := dict(prompts.files).get(file)) is None:
        raise jinja2.TemplateNotFound(file)
    tree = _templates(prompts).parse(source)
    included = filter(None, jinja2.meta.find_referenced_templates(tree))
    return jinja2.meta.find_undeclared_variables(tree).union(
        *(_variables(prompts, name) for name in included)
    )


@lru_cache(maxsize=16)
def _templates(prompts: Prompts) -> jinja2.Environment:
    # Sandboxed, since a run's folder and its prompts may have come from someone else.
    return SandboxedEnvironment(
        loader=jinja2.DictLoader(dict(prompts.files)),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        auto_reload=False,
    )


def _check_endings(folder: Path, own: Mapping[str, str]) -> None:
    """Refuse a file such as `single.md.txt` or `single.txt`, which was meant as a prompt and is not read."""
    left_out = {name.partition(".")[0] for name, _ in Prompts.builtin().files}
    left_out -= {name.partition(".")[0] for name in own}
    for file in sorted(folder.iterdir()):
        if file.suffix.lower() in _MISTAKEN_SUFFIXES and file.name.lower().partition(".")[0] in left_out:
            raise InputError(f"{file}: a prompt's name must end in .md or .json")


def _read_folder(folder: Path) -> dict[str, str]:
    with reading(folder):
        files = [f for f in folder.iterdir() if f.suffix.lower() in _SUFFIXES and not f.name.startswith(".")]
    return {file.name: read_text(file) for file in files}
