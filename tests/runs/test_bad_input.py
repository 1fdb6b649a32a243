import subprocess
import sys
from pathlib import Path

import pytest

from autojudge_tasks.run.config import RunConfig
from tests.examples import write_traces
from tests.runs.helpers import config

FILES = {
    "typo.toml": 'benchmark = "sample"\nmax_judge = 3',
    "broken.toml": "benchmark = ",
    "value.toml": 'benchmark = "sample"\nlimit = 0',
    "empty.toml": "",
    "schema.json": '{"type": "array"}',
    "broken.json": '{"steps": [',
    "silent.json": '{"task": "x", "steps": [{"speaker": "A", "text": ""}]}',
    "labels.csv": "trace_id,step\nnobody,1",
    "Who&When/Hand-Crafted/1.json": "{",
}


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("run who_and_when --data nowhere", "nowhere: no such file"),
        ("run who_and_when --data Who&When", "1.json: not valid JSON"),
        ("run missing.toml", "missing.toml: no such file"),
        ("run typo.toml", "typo.toml: unknown key 'max_judge'; did you mean 'max_judges'?"),
        ("run broken.toml", "broken.toml: not valid TOML"),
        ("run value.toml", "value.toml: limit: Input should be greater"),
        ("run empty.toml", "empty.toml: names nothing to judge"),
        ("run nonesuch", "neither a benchmark"),
        ("run sample --subset dev", "no subset 'dev'"),
        ("run sample --schema schema.json", "schema.json: the schema must describe an object"),
        ("run sample --pool pool.json", "pool.json: no such file"),
        ("run sample --method vote", "vote"),
        ("run sample --method absent:Method", "absent"),
        ("run sample --prompts nowhere", "nowhere: no such file"),
        ("run sample --limit few", "limit: Input should be"),
        ("run sample --budget 1", "a budget needs a price"),
        ("run sample --budget nan", "budget: Input should be"),
        ("run sample --name ../out", "name: Input should be a plain folder name"),
        ("run sample --store mysql://x", "the store must be"),
        ("run sample --results labels.csv", "labels.csv"),
        ("run agentracer", "needs --data"),
        ("judge broken.json --objective task-success", "broken.json: not valid JSON"),
        ("judge silent.json --objective task-success", "not judgeable"),
        ("judge traces", "--taxonomy FILE and --schema FILE"),
        ("judge traces --objective failure-attribution --labels labels.csv", "labels.csv: no trace_id"),
        ("judge traces --objective task-success --method binary-search", "names a step"),
    ],
)
def test_bad_input_is_one_line_and_exit_2_before_any_request(cli, server, model, command, message):
    write_traces("traces", 1)
    for name, text in FILES.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text)
    result = cli(*command.split(), *model)
    assert (result.code, result.out, server.requests) == (2, "", [])
    [line] = result.err.splitlines()
    assert message in line


def test_with_no_key_and_no_model_run_stops_before_any_download(cli):
    result = cli("run", "who_and_when")
    assert result.code == 2
    assert all(way in result.err for way in ("OPENROUTER_API_KEY", "--base-url", "local:"))
    assert not Path("results").exists()


def test_a_name_reused_with_other_settings_is_refused_naming_what_differs(cli, server):
    file = config(server, benchmark="sample", method="single", limit=1)
    assert cli("run", file).code == cli("run", file, "--budget", 5, "--concurrency", 2).code == 0
    Path("taxonomy.md").write_text("Another.")
    refused = cli("run", file, "--temperature", 1, "--taxonomy", "taxonomy.md")
    assert refused.code == 2
    assert "differs in temperature (0.1, now 1.0), taxonomy;" in refused.err


def test_an_option_beats_the_file_which_beats_the_environment():
    Path(".env").write_text(
        "\ufeffAGENT_NODE_MODEL=env/judge\r\nPOOL_GEN_MODEL=env/meta\r\nAGENT_NODE_TEMPERATURE=\r\n"
    )
    Path("a.toml").write_text('benchmark = "sample"\nmodel = "file/judge"')
    configs = [
        RunConfig.load("sample"),
        RunConfig.load("a.toml"),
        RunConfig.load("a.toml", model="option/judge"),
    ]
    assert [(c.model, c.meta_model, c.temperature) for c in configs] == [
        ("env/judge", "env/meta", 0.1),
        ("file/judge", "file/judge", 0.1),
        ("option/judge", "option/judge", 0.1),
    ]


@pytest.mark.parametrize(
    ("module", "heavy"),
    [
        ("autojudge_ui.main", {"polars", "numpy", "sqlalchemy"}),
        ("autojudge_tasks.ingest.spec", {"openai"}),
    ],
    ids=["help", "checking a run"],
)
def test_nothing_heavy_is_imported_before_it_is_needed(module, heavy):
    code = f"import sys, {module}; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    assert not (heavy | {"prefect", "pydantic_ai", "fastapi", "datasets"}) & set(loaded.stdout.split())
