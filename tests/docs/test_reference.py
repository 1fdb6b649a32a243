import re

import pytest
import typer

from autojudge_tasks.run.config import RunConfig
from autojudge_tasks.run.folder import COLUMNS, Manifest
from autojudge_tasks.run.manifests import Summary
from autojudge_ui.main import app
from tests.docs.manual import PAGES, ROOT

REFERENCE = (ROOT / "docs" / "reference.md").read_text("utf-8")
COMMANDS = typer.main.get_command(app).commands


def test_the_reference_has_every_command_and_variable():
    variables = re.findall(r"(?m)^(\w+)=", (ROOT / ".env.template").read_text())
    wanted = [*(f"`autojudge {name}" for name in COMMANDS), *(f"`{name}`" for name in variables)]
    assert [name for name in wanted if name not in REFERENCE] == []


def test_the_reference_has_every_setting_and_marks_those_that_are_not_options():
    options = {
        parameter.name
        for name in ("run", "judge", "sweep", "schedule")
        for parameter in COMMANDS[name].params
    }
    settings = REFERENCE.partition("## Settings")[2].partition("## Environment")[0]
    listed = re.findall(r"`\w+`\*?", " ".join(re.findall(r"(?m)^\| (`.*?) \|", settings)))
    keys = [field.alias or name for name, field in RunConfig.model_fields.items()]
    assert sorted(listed) == sorted(f"`{key}`" + "*" * (key not in options) for key in keys)


def test_every_column_and_key_of_a_runs_files_is_described():
    described = (ROOT / "results" / "README.md").read_text("utf-8")
    names = [
        name for fields in (*COLUMNS.values(), Manifest.model_fields, Summary.model_fields) for name in fields
    ]
    assert [name for name in names if f"`{name}`" not in described] == []


@pytest.mark.parametrize(
    "page", [*PAGES, *sorted(ROOT.glob("benchmarks/*/README.md"))], ids=lambda p: str(p.relative_to(ROOT))
)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", target.read_text("utf-8"))
            assert anchor in [re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-") for text in headings]
