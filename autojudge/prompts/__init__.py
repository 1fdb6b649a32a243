"""The prompts: Jinja text files in this folder, the same for every benchmark."""

from pathlib import Path
from typing import Any

import jinja2

from autojudge.plumbing.text import digest

_FOLDER = Path(__file__).parent
_templates = jinja2.Environment(
    loader=jinja2.FileSystemLoader(_FOLDER),
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    auto_reload=False,
)


def prompt(name: str, /, **values: Any) -> str:
    return _templates.get_template(f"{name}.md").render(values).strip()


def prompts_hash() -> str:
    return digest([(path.name, path.read_text(encoding="utf-8")) for path in sorted(_FOLDER.glob("*.md"))])
