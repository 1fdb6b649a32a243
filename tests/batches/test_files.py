"""`--batch-dir`, with rows as `vllm run-batch` writes them."""

import json
import shutil
from pathlib import Path

import pytest

from tests import strict
from tests.batch_apis import lines_of, run_batch
from tests.batches.conftest import TRACES, assert_right_verdicts, name_the_task, write_traces
from tests.runs.helpers import table

JUDGE = ("judge", "traces", "--objective", "failure-attribution", "--name", "r", "--max-judges", 2, "--json")


@pytest.fixture
def go(cli, server):
    write_traces()
    server.script = name_the_task
    return lambda *options, model="Qwen/Qwen3-8B", folder="d": cli(
        *JUDGE, "--model", model, "--batch-dir", folder, *options
    )


def files(number, folder="d"):
    return [Path(folder, f"{kind}-{number:03}.jsonl") for kind in ("requests", "responses")]


@pytest.mark.parametrize(
    ("model", "sent", "priced"),
    [
        ("Qwen/Qwen3-8B", None, False),
        ("qwen3:14b", None, False),
        ("any", None, False),
        ("openai:gpt-4o-mini", "gpt-4o-mini", True),
    ],
)
def test_a_pool_run_takes_three_files_and_no_server_or_key(go, server, model, sent, priced):
    for number in (1, 2, 3):
        result = go(model=model)
        assert result.code == 1
        assert files(number)[1].name in result.err
        run_batch(server, *files(number))
    result = go(model=model)
    assert result.code == 0
    assert len(list(Path("d").glob("*.jsonl"))) == 6
    assert {request.model for request in server.requests} == {sent or model}
    assert (result.json["paid_usd"] is not None) == priced
    assert_right_verdicts()


def test_nothing_is_written_twice_while_the_answers_are_awaited(go, server):
    go("--method", "single")
    requests, responses = files(1)
    requests.rename("away.jsonl")
    responses.touch()  # vLLM has begun.
    assert go("--method", "single").json["waiting"][0]["requests"] == TRACES
    assert list(Path("d").glob("requests*")) == []
    run_batch(server, Path("away.jsonl"), responses)
    Path("d").rename("moved")
    assert go("--method", "single", folder="moved").code == 0


def test_after_a_crash_only_the_rest_is_asked_for(go, server):
    go("--method", "single")
    lines = [json.dumps(line) for line in run_batch(server, *files(1))]
    files(1)[1].write_bytes(f"\ufeff{lines[1]}\r\n\r\n{lines[0]}\r\n{lines[2][:200]}".encode())
    assert go("--method", "single").json["ok"] == 2
    assert len(run_batch(server, *files(2))) == 1
    result = go("--method", "single")
    assert (result.code, result.json["unconfirmed_calls"]) == (0, 0)
    assert_right_verdicts()


def test_a_wrong_file_is_named_and_loses_nothing(go, server):
    go()
    run_batch(server, *files(1))
    go()
    for wrong in (files(1)[1], files(2)[0]):
        shutil.copy(wrong, files(2)[1])
        assert "responses-002.jsonl: holds no" in go().json["stopped"]
    run_batch(server, *files(2))
    assert go().json["waiting"][0]["stages"] == {"aggregator": TRACES}


def test_vllm_s_refusals_and_thoughts_are_understood(go, server):
    server.mode = strict.VLLM(window=8192)
    for number in (1, 2):
        go("--method", "single")
        run_batch(server, *files(number))
    assert go("--method", "single").code == 0
    assert lines_of(files(1)[1].read_text())[0]["response"]["status_code"] == 400
    assert "an answer limit of 2048 tokens" in table("calls")["concessions"][0]


def test_a_run_can_go_live_instead(go, cli, server):
    go("--method", "single", "--base-url", server.url)
    result = cli(*JUDGE, "--method", "single", "--base-url", server.url, "--model", "Qwen/Qwen3-8B")
    assert result.code == 0
    assert not result.json["waiting"]
    assert "no longer waited for" in result.err
