"""Which price counts, and which stated costs are believed."""

from dataclasses import dataclass

import pytest

from autojudge.gateway.servers.endpoint import Endpoint
from autojudge.settings import DEFAULT_META_MODEL, DEFAULT_MODEL, Settings
from tests import strict
from tests.examples import write_traces
from tests.runs.helpers import config
from tests.stand_in import Lenient

MILLION = 1_000_000


@dataclass
class Catalogue(Lenient):
    """Lists one model, at so many dollars a million tokens of input and of output."""

    model: str
    reading: float
    writing: float
    asked: int = 0

    def page(self, path):
        self.asked += 1
        pricing = {"prompt": str(self.reading / MILLION), "completion": str(self.writing / MILLION)}
        return {"data": [{"id": self.model, "pricing": pricing}]}


@dataclass
class Stating(Lenient):
    usage: dict

    def finish(self, request, completion):
        completion["usage"] |= self.usage


def test_the_catalogue_prices_bills_estimates_and_reservations(cli, server, route):
    write_traces("traces", 2)
    server.states_cost = False
    file = config(server, **route(DEFAULT_MODEL), method="single")
    listed = cli("estimate", file, "--json").json["total"]
    server.mode = Catalogue(DEFAULT_MODEL, 3, 25)  # ten times the bundled price
    assert cli("estimate", file, "--json").json["total"]["usd_high"] == pytest.approx(10 * listed["usd_high"])
    # At the bundled price, a request would reserve about two cents.
    assert "budget" in cli("run", file, "--budget", 0.1, "--json").json["stopped"]
    assert server.requests == []
    assert cli("run", file, "--json").json["paid_usd"] == pytest.approx(10 * server.bill)


def test_without_a_key_an_estimate_asks_no_catalogue(cli, server, route, monkeypatch):
    write_traces("traces", 2)
    monkeypatch.delenv("OPENROUTER_API_KEY")
    server.mode = Catalogue(DEFAULT_MODEL, 3, 25)
    estimate = cli("estimate", config(server, **route(DEFAULT_MODEL)), "--json").json
    assert (estimate["total"]["usd_high"] > 0, server.mode.asked) == (True, 0)


@pytest.mark.parametrize(
    ("model", "listed", "usd"),
    [
        ("anthropic/claude-sonnet-4.5", (3, 15), 6),  # The bundled list agrees, and knows long prompts.
        ("anthropic/claude-sonnet-4.5", (4, 15), 4),
        (DEFAULT_META_MODEL, (0.75, 3.75), 0.75),
        (DEFAULT_META_MODEL, None, 1.5),  # Google's price since 1 January 2027
    ],
)
async def test_the_price_of_a_million_tokens_of_input(server, route, model, listed, usd):
    endpoint = Endpoint(model, Settings(**route(model)))
    if listed:
        server.mode = Catalogue(model, *listed)
        endpoint.take(await endpoint.ask_server())
    assert endpoint.worst_cost(MILLION, 0) == pytest.approx(usd)
    assert endpoint.batch_prices.cost(1000, 0, 0) == pytest.approx(endpoint.prices.cost(1000, 0, 0) / 2)


def test_each_of_azures_apis_has_its_price():
    names = ("azure:gpt-5", "azure-responses:gpt-5")
    assert [Endpoint(name, Settings()).worst_cost(MILLION, 0) for name in names] == [1.25, 1.25]


@pytest.mark.parametrize(("tier", "share", "reserved"), [("flex", 0.5, 1), ("priority", 1.8, 1.8)])
def test_googles_tiers_have_their_own_prices(server, judge, route, tier, share, reserved):
    server.mode = strict.Gemini()
    settings = route("google:gemini-3.5-flash-lite") | {"provider_settings": {"service_tier": tier}}
    assert judge(**settings, method="single").cost == pytest.approx(share * server.bill)
    on_cloud = Settings(provider_settings={"google_cloud_service_tier": f"pt_then_{tier}"})
    endpoint = Endpoint("google-cloud:gemini-3.5-flash-lite", on_cloud)
    assert endpoint.worst_cost(MILLION, 0) == pytest.approx(reserved * 0.3)


@pytest.mark.parametrize("model", [DEFAULT_MODEL, "gemini-3.5-flash-lite"])
@pytest.mark.parametrize(
    "usage",
    [
        *({"cost": cost} for cost in (True, -1.0, float("nan"), float("inf"), "free")),
        {"cost": 0.0, "is_byok": True, "cost_details": {"upstream_inference_cost": -1}},
    ],
)
def test_a_cost_that_cannot_be_true_gives_way_to_the_price_and_loses_no_answer(
    server, judge, route, model, usage
):
    server.mode = Stating(usage)
    assert judge(**route(model), method="single", budget=1).cost == pytest.approx(server.bill)
    assert (judge(**route(model), method="single").status, len(server.requests)) == ("ok", 1)
