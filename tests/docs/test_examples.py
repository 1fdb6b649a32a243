from datetime import UTC, datetime
from pathlib import Path

import huggingface_hub.constants
import pytest
import typer

from autojudge_benchmarks.who_and_when.reader import REPOSITORY, REVISION
from autojudge_tasks.run.config import RunConfig
from autojudge_ui.main import app
from tests.benchmarks.fixtures import who_and_when
from tests.docs import manual, scripted
from tests.langfuse_io.receiver import Receiver

SERVING = ("serve", "schedule")
WITH_EXAMPLES = [
    page
    for page in manual.PAGES
    if any(block.commands or block.language == "python" for block in manual.blocks(page))
]


@pytest.fixture
def user(server, tmp_path, monkeypatch):
    """A clone with a key, where the stand-in server is OpenRouter and an invented Who&When is downloaded."""
    monkeypatch.setenv("OPENROUTER_BASE_URL", server.url)
    monkeypatch.setenv("OPENROUTER_API_KEY", "not-a-real-key")
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path / ".hub"))
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", True)
    cached = tmp_path / ".hub" / f"datasets--{REPOSITORY.replace('/', '--')}" / "snapshots" / REVISION
    who_and_when.write_parquet(cached)
    Path("benchmarks").symlink_to(manual.ROOT / "benchmarks")


@pytest.fixture
def langfuse():
    with Receiver() as receiver:
        receiver.add_chat("ab" * 16, datetime(2020, 1, 15, tzinfo=UTC))
        yield receiver


def parse(arguments):
    """Raises for an unknown command or option."""
    name, *rest = arguments
    given = typer.main.get_command(app).commands[name].make_context(name, rest).params
    if name == "schedule":
        RunConfig.load(given["target"])


@pytest.mark.parametrize("page", WITH_EXAMPLES, ids=lambda page: str(page.relative_to(manual.ROOT)))
def test_the_examples_of_a_page_run(page, cli, user, langfuse, monkeypatch, request):
    if any("prefect" in block.text for block in manual.blocks(page) if block.language == "python"):
        request.getfixturevalue("prefect_url")
    for name, value in langfuse.env.items() if page.stem == "langfuse" else ():
        monkeypatch.setenv(name, value)
    manual.write_files(page, Path())
    namespace = {"__name__": "example"}
    for block in manual.blocks(page):
        if block.language == "python" and not block.file:
            exec(block.text, namespace)
        for arguments in block.commands:
            if block.language == "console" or arguments[0] in SERVING:
                parse(arguments)
                continue
            result = cli(*arguments)
            # The stand-in server's evidence is invented, so it meets no requirement.
            assert result.code == (3 if arguments[0] == "verify" else 0), (arguments, result.err)


def test_the_worked_example_shows_what_is_sent_and_printed(cli, server, user):
    page = manual.ROOT / "docs" / "example.md"
    command, trace, printed = manual.blocks(page)
    server.script = scripted.script
    result = cli(*command.commands[0])

    assert [trace.text.strip() in request.prompt for request in server.requests] == [True] * 5
    assert result.out.startswith(printed.text)
    assert [name for name, (asked, *_) in scripted.JUDGES.items() if asked not in page.read_text()] == []
