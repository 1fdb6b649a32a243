import os
import sys
from pathlib import Path

import pytest

import autojudge
from autojudge import RunStopped
from autojudge.plumbing.environment import redact
from tests.examples import OWN_METHOD
from tests.stand_in import Error

KEY = "key-from-the-file"


@pytest.mark.parametrize(
    ("model", "key", "url"),
    [
        ("vendor/name", "OPENROUTER_API_KEY", "OPENROUTER_BASE_URL"),
        ("any", "AUTOJUDGE_API_KEY", "AUTOJUDGE_BASE_URL"),
        ("openai:any", "OPENAI_API_KEY", "OPENAI_BASE_URL"),
        ("openai-chat:any", "OPENAI_API_KEY", "OPENAI_BASE_URL"),
        ("anthropic:claude-haiku-4-5", "ANTHROPIC_API_KEY", "ANTHROPIC_BASE_URL"),
        ("google:gemini-3.5-flash-lite", "GOOGLE_API_KEY", "GOOGLE_GEMINI_BASE_URL"),
        ("google:gemini-3.5-flash-lite", "GEMINI_API_KEY", "GOOGLE_GEMINI_BASE_URL"),
    ],
)
def test_a_key_in_dotenv_is_sent_and_stays_out_of_the_process(server, judge, model, key, url):
    address = server.url.removesuffix("/v1") if model.startswith(("anthropic", "google")) else server.url
    Path(".env").write_text(f"{key}={KEY}\n{url}={address}\n")
    before = dict(os.environ)
    judge(model=model, base_url=None, method="single")
    assert any(KEY in value for value in server.requests[-1].headers.values())
    assert dict(os.environ) == before


def test_the_environment_beats_dotenv(server, judge, monkeypatch):
    Path(".env").write_text(f"OPENAI_API_KEY={KEY}\nOPENAI_BASE_URL={server.url}\n")
    monkeypatch.setenv("OPENAI_API_KEY", "key-from-the-process")
    judge(model="openai:any", base_url=None, method="single")
    assert "Bearer key-from-the-process" in server.requests[-1].headers.values()


def test_a_secret_in_dotenv_is_masked(server, judge):
    Path(".env").write_text(f"OTHER_TOKEN={KEY}\n")
    server.script = lambda request: Error(401, f"Saw {KEY}")
    with pytest.raises(RunStopped, match=r"Saw \*\*\*"):
        judge(method="single")


def test_a_message_is_shown_even_if_dotenv_cannot_be_read():
    Path(".env").write_bytes(b"A=\xff")
    assert redact("A message") == "A message"


def test_verify_inside_a_workspace_takes_no_key_from_its_dotenv(server, invoke, model, tmp_path_factory):
    Path(".env").write_text(f"AUTOJUDGE_API_KEY={KEY}\n")
    outside = tmp_path_factory.mktemp("outside")
    (outside / "needs.txt").write_text("- There is a script.\n")
    Path("script.py").write_text("print(1)\n")
    autojudge.verify(".", ["There is a script."], model="any", base_url=server.url)
    asked = len(server.requests)
    result = invoke(
        "verify", ".", "--requirements", outside / "needs.txt", *model, "--results", outside / "results"
    )
    assert len(server.requests) > asked > 0, result.err
    assert not any(KEY in value for request in server.requests for value in request.headers.values())


def test_a_method_in_the_working_folder_imports_its_neighbours_and_leaves_the_path(server, judge):
    Path("neighbour_of_a_method.py").write_text("")
    Path("with_neighbour.py").write_text(f"import neighbour_of_a_method\n{OWN_METHOD}")
    before = list(sys.path)
    assert judge(method="with_neighbour:Twice").status == "ok"
    assert sys.path == before
