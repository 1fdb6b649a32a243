"""A run in batches: its rounds, its price, its budget, and what it says while it waits."""

import json
from pathlib import Path

import pytest

from tests import strict
from tests.batch_apis import failure
from tests.batches.conftest import TRACES, assert_right_verdicts, name_the_task, only, write_traces
from tests.examples import long_trace
from tests.runs.helpers import config, statuses, table
from tests.stand_in import Error, Use

CARELESS_METHOD = """import asyncio
from autojudge.methods import Method


class Careless(Method):
    async def judge(self, judging):
        text = judging.prompt("single", step=None)
        try:
            asked = (judging.verdict(text, draw=n) for n in (1, 2))
            votes = await asyncio.gather(*asked, return_exceptions=True)
            return await judging.verdict(f"{text} Others said {[vote.verdict for vote in votes]}.")
        except Exception:
            return await judging.verdict(f"{text} Guess.")
"""


def test_a_pool_run_takes_three_rounds_at_half_the_price_with_the_same_verdicts(cli, provider, server):
    result = cli("run", provider.config(method="pool"), "--json")
    assert result.code == 0, result.err
    assert [{r.stage for r in job.requests} for job in provider.api.jobs] == [
        {"pool"},
        {"judge"},
        {"verdict"},
    ]
    assert all(request.in_batch for request in server.requests)
    assert "Waiting since" in result.err
    assert "6 judge" in result.err
    assert result.json["replayed"] == 0
    assert table("calls")["batch"].n_unique() == 3
    provider.assert_whole_bill(result.json)
    assert_right_verdicts()
    calls = table("calls")
    live_price = (calls["input_tokens"] - 0.9 * calls["cached_tokens"]) * 0.30 + calls["output_tokens"] * 2.50
    assert result.json["paid_usd"] == pytest.approx(live_price.sum() / 2e6)

    live = cli("run", provider.config(method="pool", batch=False, name="live"), "--json").json
    assert (live["replayed"], live["paid_usd"]) == (len(server.requests), 0)
    assert cli("run", provider.config(method="pool", batch=False, name="new", store="new.sqlite")).code == 0
    assert table("verdicts", "new")["verdict"].to_list() == table("verdicts")["verdict"].to_list()


def test_the_bundled_batch_price_is_recorded_and_estimated(cli, provider):
    file = config(provider.server, model=provider.model, base_url=None, method="single")
    live, batch = (cli("estimate", file, "--json", *flag).json for flag in ([], ["--batch"]))
    assert batch["total"]["usd_high"] == pytest.approx(live["total"]["usd_high"] / 2) == live["batch_usd"][1]
    assert "With --batch: $" in cli("estimate", file).out
    paid = cli("run", file, "--batch", "--json").json["paid_usd"]
    whole = cli("run", file, "--json", "--name", "live", "--store", "live.sqlite").json["paid_usd"]
    assert paid == pytest.approx(whole / 2, rel=0.15)  # The stand-in bills a bound schema by its length.


@only("anthropic")
def test_no_wait_submits_a_round_each_time_and_says_what_it_waits_for(cli, provider, store_url):
    api, command = (
        provider.api,
        ("run", provider.config(method="pool", store=store_url), "--no-wait", "--json"),
    )
    api.ending = lambda job: None
    for _ in range(2):
        first = cli(*command)
        [batch] = first.json["waiting"]
        assert (first.code, first.json["pending"], first.json["failed"], len(api.jobs)) == (1, TRACES, 0, 1)
        assert (batch["name"], batch["stages"], first.json["unconfirmed_calls"]) == (
            "batch_1",
            {"pool": 3},
            0,
        )
        assert "batch_1" in first.err
    assert "hold 3 requests" in cli("spend", "--store", store_url).out
    api.ending = lambda job: "completed"
    results = [cli(*command) for _ in range(3)]
    assert [result.code for result in results] == [1, 1, 0]
    assert len(api.jobs) == 3
    provider.assert_whole_bill(results[-1].json)


@only("openai-chat")
@pytest.mark.parametrize(
    "settings",
    [
        *({"method": method} for method in ("cascade", "challenge", "step-by-step", "binary-search")),
        {"method": "pool", "pool": "per-batch", "repeats": 2},
        {"method": "careless:Careless"},
    ],
    ids=lambda settings: settings["method"],
)
def test_every_method_asks_in_batches_just_what_it_asks_live(cli, provider, server, settings, monkeypatch):
    Path("careless.py").write_text(CARELESS_METHOD)
    monkeypatch.syspath_prepend(Path.cwd())
    server.script = lambda request: None
    cli("run", provider.config(**settings))
    batched, server.requests = server.requests, []
    cli("run", provider.config(**settings, batch=False, name="live", store="live.sqlite"))
    assert sorted(r.text for r in batched) == sorted(r.text for r in server.requests)
    assert all(request.in_batch for request in batched)
    assert "ok" in statuses()
    assert (
        table("verdicts")
        .select("status", "verdict")
        .equals(table("verdicts", "live").select("status", "verdict"))
    )
    if "Careless" in settings["method"]:
        assert [len(job.rows) for job in provider.api.jobs] == [2 * TRACES, TRACES]


@only("openrouter", "openai", "anthropic", "gemini")
def test_summaries_and_tools_go_round_by_round(cli, provider, server):
    def script(request):
        return (
            Use(next(iter(request.tools)), {})
            if len(request.tools) > 1 and not request.tool_results
            else None
        )

    server.script = script
    Path("traces/t0.json").write_text(json.dumps(long_trace(4, 900).to_dict() | {"id": "t0"}))
    result = cli("run", provider.config(context="summary"), "--json")
    assert result.code == 0, result.err
    assert server.of_stage("summary")
    assert sum(bool(r.tool_results) for r in server.requests) == TRACES
    provider.assert_whole_bill(result.json)


@only("openai")
def test_a_judge_that_never_answers_well_is_paid_for_once_a_run(cli, provider, server):
    def script(request):
        if request.stage == "pool":
            return {"judges": [{"name": name, "instructions": f"Be {name}."} for name in ("good", "bad")]}
        return (
            "prose" if request.stage == "judge" and "Be bad." in request.own_text else name_the_task(request)
        )

    server.script = script
    file = provider.config(method="pool", limit=1)
    while cli("run", file, "--no-wait", "--json").json["waiting"]:
        assert len(provider.api.jobs) < 8
    assert statuses() == {"partial": 1}
    assert len(server.requests) == 1 + 1 + 4 + 1
    server.script = name_the_task
    assert cli("run", file).code == 0


@only("openrouter", "anthropic")
def test_a_budget_is_never_passed_and_raising_it_costs_only_the_rest(cli, provider, server):
    write_traces(8)
    budget, api, reserved = 0.012, provider.api, []

    def note_the_worst_case(job):
        running = [body for job in api.jobs if job.state == "running" for _, body in job.rows]
        reserved.append(
            server.bill + sum(len(json.dumps(body)) / 4 * 0.30 + 1000 * 2.50 for body in running) / 2e6
        )

    api.after_create = note_the_worst_case
    first = cli("run", provider.config(method="pool", max_tokens=1000, budget=budget), "--json")
    assert first.code == 1
    assert "budget" in first.json["stopped"]
    assert 0 < first.json["ok"] < 8, first.err
    assert server.bill < max(reserved) <= budget
    provider.assert_whole_bill(first.json)
    assert len(server.of_stage("pool")) <= first.json["ok"] + 2
    last = cli("run", provider.config(method="pool", max_tokens=1000, budget=1), "--json")
    assert last.code == 0
    assert len(server.requests) == 8 * 4
    provider.assert_whole_bill(last.json)


@only("openrouter", "openai")
def test_batches_are_split_to_what_the_account_takes(cli, provider):
    api = provider.api
    write_traces(5)

    def limits(rows):
        if len(rows) > 2:
            return failure(413, "A batch may hold 2 requests and 200 MB.")
        return (
            failure(429, "Too much in progress") if sum(j.state == "running" for j in api.jobs) > 1 else None
        )

    api.before_create = limits
    assert cli("run", provider.config()).code == 0
    assert [len(job.rows) for job in api.jobs] == [2, 2, 1]
    assert_right_verdicts(count=5)


@only("openai")
def test_a_full_queue_is_submitted_before_the_pass_ends(cli, provider, monkeypatch):
    monkeypatch.setattr("autojudge.gateway.batches.submitting.MOST_BYTES", 1)
    assert cli("run", provider.config()).code == 0
    assert [len(job.rows) for job in provider.api.jobs] == [1] * TRACES


@only("openrouter", "openai", "openai-chat", "gemini")
def test_concessions_are_learnt_from_refused_rows(cli, provider, server):
    server.mode = {
        "openrouter": strict.Anthropic(),
        "gemini": strict.Gemini(),
    }.get(provider.name, strict.OpenAI())
    if provider.name == "openrouter":
        provider.model = "vendor/model"
    schema = {
        "type": "object",
        "properties": {"word": {"type": "string", "minLength": 1}},
        "required": ["word"],
    }
    Path("schema.json").write_text(json.dumps(schema))
    if provider.name == "gemini":  # Its refusal names no cause, so small live requests look for one.
        provider.model = "google:gemini-3-flash-preview"  # It is sent a temperature.
        refusal = Error(400, "Request contains an invalid argument.")
        server.mode.refusal = lambda request: refusal if "temperature" in request.body else None
    server.script = lambda request: None
    result = cli("run", provider.config(schema="schema.json"), "--json")
    assert result.code == 0, result.err
    assert "To suit its server" in result.err
    assert "no temperature" in result.err
    assert len(provider.api.jobs) <= 4
    assert not any("Task t" in r.prompt for r in server.requests if not r.in_batch)
    provider.assert_whole_bill(result.json)


def test_one_refused_trace_is_one_failed_row_and_is_asked_again_by_the_next_run(cli, provider, server):
    server.mode.refusal = lambda request: Error(400, "Bad request") if "Task t1." in request.prompt else None
    cli("run", provider.config())
    assert statuses() == {"ok": 2, "failed": 1}
    assert len(provider.api.jobs) <= 2
    assert table("verdicts")["cause"].drop_nulls().to_list() == ["refused"]
    server.mode.refusal = lambda request: None
    assert cli("run", provider.config()).code == 0
    assert len(provider.api.jobs[-1].rows) == 1


@only("openai-chat")
@pytest.mark.parametrize("how", ["cuts", "refuses"])
def test_a_prompt_that_is_too_long_is_never_judged_as_whole(cli, provider, server, how):
    steps = [{"id": n, "speaker": f"Agent{n % 2}", "text": f"word{n} and more " * 150} for n in range(20)]
    plain = long_trace(2).to_dict() | {"id": "t0"}
    plain["steps"] = [
        plain["steps"][0] | dict(zip(plain["steps"][0], step.values(), strict=False)) for step in steps
    ]
    Path("traces/t0.json").write_text(json.dumps(plain))
    if how == "cuts":
        server.mode = strict.Ollama(window=8192, keeps=4096)
        server.mode.refusal = lambda request: None
    else:
        server.window = 8192
    server.script = lambda request: None
    cli("run", provider.config(context="full", max_tokens=1000, name="full"))
    assert table("verdicts", "full").sort("trace_id")["cause"].to_list() == ["too_long", None, None]
    assert cli("run", provider.config(max_tokens=1000)).code == 0
    assert table("verdicts").sort("trace_id")["context"].to_list() == ["summary", "full", "full"]


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (["--no-wait"], "--no-wait needs --batch"),
        (["--batch", "--batch-dir", "d"], "not both"),
        (["--batch", "--cluster", "tcp://127.0.0.1:1"], "no --cluster"),
        (["--batch", "--model", "local:some/model"], "takes no batch"),
        (["--batch-dir", "d", "--model", "local:some/model"], "takes no batch"),
        (["--batch", "--model", "groq:llama"], "--batch-dir writes files"),
    ],
)
def test_what_cannot_go_in_a_batch_is_refused(cli, route, options, words):
    result = cli("run", "sample", *options)
    assert result.code == 2
    assert words in result.err


def test_a_server_without_a_batch_api_says_so_and_nothing_stays_reserved(cli, server, model):
    result = cli("run", "sample", *model, "--batch", "--json")
    assert "no batch API" in result.json["stopped"]
    assert not result.json["waiting"]
    assert not server.requests


@only("openrouter")
def test_an_answer_to_an_unbound_schema_is_checked_against_its_own_trace(cli, provider, server):
    def script(request):
        first = len(request.body["messages"]) == 2
        return name_the_task(request) | ({"step": 3} if first else {})  # Only t2 has such a step.

    server.script = script
    assert cli("run", provider.config()).code == 0
    assert [len(job.rows) for job in provider.api.jobs] == [TRACES, 1, 1]
    assert [json.loads(v)["step"] for v in table("verdicts").sort("trace_id")["verdict"]] == [1, 1, 3]


@only("openai-chat")
def test_a_sweep_submits_for_all_its_cells_and_asks_what_they_share_once(cli, provider, server):
    file = Path(provider.config(method=None, limit=2))
    file.write_text(file.read_text() + '\n[grid]\nmethod = ["single", "pool"]\ntemperature = [0.1, 0.2]\n')
    Path("labels.csv").write_text("trace_id,step\nt0,1\nt1,1\nt2,1\n")
    file.write_text('labels = "labels.csv"\n' + file.read_text())
    first = cli("sweep", file, "--no-wait", "--json")
    assert (first.code, len(first.json["waiting"]), len(provider.api.jobs)) == (1, 3, 3), first.err
    last = cli("sweep", file, "--json")
    assert (last.code, len(server.of_stage("pool"))) == (0, 2), last.err
    assert last.json["paid_usd"] == pytest.approx(server.bill)
