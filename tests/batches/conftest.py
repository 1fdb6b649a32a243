import json
from dataclasses import dataclass
from pathlib import Path

import polars as pl
import pytest

from tests import batch_apis
from tests.examples import long_trace
from tests.providers.conftest import route  # noqa: F401
from tests.runs.helpers import config, table
from tests.stand_in import PRICE, StandIn

TRACES = 3
PROVIDERS = {
    "openrouter": (batch_apis.OpenRouter, "google/gemini-3.5-flash-lite"),
    "openai": (batch_apis.OpenAI, "openai:gpt-4o-mini"),
    "openai-chat": (batch_apis.OpenAI, "openai-chat:gpt-4o-mini"),
    "anthropic": (batch_apis.Anthropic, "anthropic:claude-sonnet-5-5"),
    "gemini": (batch_apis.Gemini, "google:gemini-3.5-flash-lite"),
}


def only(*names):
    return pytest.mark.parametrize("provider", names, indirect=True)


@dataclass
class Provider:
    name: str
    model: str
    api: batch_apis.BatchApi
    server: StandIn

    def config(self, **settings):
        """Return a config for a batch run called r, by one call a trace unless it says otherwise."""
        prices = {f'prices."{self.model}".{kind}': usd for kind, usd in PRICE.items()}
        usual = {"model": self.model, "base_url": None, "batch": True, "method": "single", "max_judges": 2}
        return config(self.server, **usual | prices | settings)

    def assert_whole_bill(self, summary):
        assert summary["paid_usd"] == pytest.approx(self.server.bill)
        assert table("calls").filter("paid")["cost_usd"].sum() == pytest.approx(self.server.bill)
        assert not summary["waiting"]


def write_traces(count=TRACES):
    """Write traces of different lengths, so that each binds the schema in its own way."""
    Path("traces").mkdir(exist_ok=True)
    for number in range(count):
        plain = long_trace(2 + number, 60).to_dict() | {"id": f"t{number}", "task": f"Task t{number}."}
        Path("traces", f"t{number}.json").write_text(json.dumps(plain))


def name_the_task(request):
    """Answer with the trace's own name as the reason, so that a verdict on another trace shows."""
    if request.stage == "verdict":
        return {
            "agent": "Agent1",
            "step": 1,
            "reason": request.prompt.rpartition("Task t")[2].partition(".")[0],
        }
    if request.stage == "judge":
        return {"evidence": [], "justification": "Nothing.", "score": "poor"}
    return None


def assert_right_verdicts(run="r", count=TRACES):
    rows = table("verdicts", run).select(
        "trace_id", reason="t" + pl.col("verdict").str.json_path_match("$.reason")
    )
    assert sorted(rows.rows()) == sorted((f"t{number}",) * 2 for number in range(count))


@pytest.fixture(params=PROVIDERS)
def provider(request, server, route):  # noqa: F811
    api, model = PROVIDERS[request.param]
    write_traces()
    server.script = name_the_task
    return Provider(request.param, model, api(server), server)
