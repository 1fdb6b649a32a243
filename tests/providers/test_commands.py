from pathlib import Path

import pytest

from tests import strict
from tests.stand_in import PRICE


def test_check_tells_in_a_few_small_calls_what_a_model_takes(invoke, server, route):
    server.mode = strict.OpenRouter()
    result = invoke("check", "--model", route("anthropic/claude-sonnet-5.5")["model"], "--json")
    [report] = result.json["models"]
    assert (result.code, report["window"], report["output_mode"], report["tools"]) == (
        0,
        200_000,
        "json_schema",
        True,
    )
    assert {"temperature", "schema keyword minimum"} <= set(report["refuses"])
    assert report["price"]["output"] > report["price"]["input"] > 0
    assert report["cost_usd"] == pytest.approx(server.bill)
    assert server.bill < 0.005


@pytest.mark.parametrize(
    ("mode", "said"),
    [
        (strict.Ollama, ["Ollama", "8,192 tokens", "tools       no;", "ignores     max_completion_tokens"]),
        (strict.DeepSeek, ["json_object", "tools       yes", "window      unknown"]),
        (strict.OllamaCloud, ["ignores     the schema"]),
    ],
)
def test_check_prints_what_is_refused_and_ignored(invoke, server, model, mode, said):
    server.mode = mode()
    result = invoke("check", *model)
    assert (result.code, [words for words in ["any: works", *said] if words not in result.out]) == (0, [])


def test_check_forgets_what_was_conceded_and_tries_every_model_of_a_config(invoke, server, model):
    server.mode = strict.DeepSeek()
    invoke("check", *model)
    server.mode, server.script = strict.Lenient(), lambda request: "404" if request.model == "gone" else None
    Path("s.toml").write_text(
        f'benchmark = "sample"\nbase_url = "{server.url}"\n[grid]\nmodel = ["any", "gone"]'
    )
    result = invoke("check", "s.toml", "--json")
    works, gone = result.json["models"]
    assert (result.code, works["refuses"], works["error"], "unknown" in gone["error"]) == (1, [], None, True)


def test_spend_adds_up_to_the_bill_by_model_run_and_day(cli, invoke, server, model):
    assert invoke("spend", "--json").json["total"]["calls"] == 0
    for name in "ab":
        cli(
            "run",
            "sample",
            *model,
            "--meta-model",
            "meta",
            "--limit",
            2 if name == "a" else 3,
            "--name",
            name,
        )
    invoke("check", *model)
    groups = {}
    for by in ("model", "run", "day"):
        spent = invoke("spend", "--by", by, "--json").json
        groups[by] = {row["name"]: row["calls"] for row in spent["rows"]}
        assert [sum(row["cost_usd"] for row in spent["rows"]), spent["total"]["cost_usd"]] == pytest.approx(
            [server.bill] * 2
        )
    assert (groups["model"]["meta"], groups["run"]) == (3, {"a": 16, "b": 8, "(check)": 3})
    assert invoke("spend", "--since", "2999-01-01", "--json").json["rows"] == []
    assert invoke("spend", "--since", "last week").code == invoke("spend", "--store", "typo.sqlite").code == 2


def test_spend_shows_what_has_no_price_or_no_answer(judge, invoke, server):
    faults = iter(["drop"])
    server.script = lambda request: next(faults, None)
    judge(method="single", prices={"any": PRICE})
    server.states_cost = False
    judge(method="single", model="unpriced")
    printed = invoke("spend", "--store", "ledger.sqlite").out
    assert "No price is known for 1 call. The others cost $0.000" in printed
    assert "1 unanswered request may also have been billed, for $0.02" in printed
