"""Requests go out in the form that their providers are known to take, with no refusal first."""

from types import SimpleNamespace

import pytest

from autojudge.errors import RunStopped
from autojudge.settings import DEFAULT_META_MODEL, DEFAULT_MODEL
from tests.stand_in import Error
from tests.strict import keywords

NO_ENDPOINT = Error(404, "No endpoints found matching your data policy (Zero data retention).")


@pytest.mark.parametrize("model", [DEFAULT_MODEL, f"{DEFAULT_META_MODEL}:floor", "google:gemini-3.8-flash"])
@pytest.mark.parametrize("chosen", [{}, {"temperature": 0.7}])
def test_the_default_models_get_no_temperature_and_who_chose_one_is_told(
    server, judge, route, caplog, model, chosen
):
    verdict = judge(**route(model), **chosen, max_judges=1)
    assert ["temperature" in request.body for request in server.requests] == [False] * 3
    assert all("no temperature" in call.concessions for call in verdict.calls)
    assert caplog.text.count("no temperature") == len(chosen)


def test_a_parameter_that_rules_out_the_private_endpoints_is_left_out(server, judge, route):
    server.script = lambda request: NO_ENDPOINT if "temperature" in request.body else None
    assert judge(**route("acme/new"), method="single").calls[-1].concessions == ["no temperature"]


def test_a_data_policy_that_leaves_no_endpoint_is_not_called_an_unknown_model(server, judge, route):
    server.script = lambda request: NO_ENDPOINT
    with pytest.raises(RunStopped, match="data policy") as stopped:
        judge(**route("acme/new"), method="single")
    assert "unknown" not in str(stopped.value)


@pytest.mark.parametrize("effort", ["minimal", "low", "high"])
def test_openrouter_is_sent_the_reasoning_that_was_asked_for(server, judge, route, effort):
    judge(**route(DEFAULT_MODEL), method="single", reasoning=effort)
    assert [request.body["reasoning"]["effort"] for request in server.requests] == [effort]


@pytest.mark.parametrize("model", ["openai:gpt-5.4", "openai/gpt-5.4"])
@pytest.mark.parametrize("method", ["single", "pool", "panel"])
def test_every_choice_has_a_type(server, judge, route, model, method):
    schema = {
        "properties": {"kind": {"enum": ["a", "b"]}, "version": {"const": 2}},
        "required": ["kind", "version"],
    }
    assert judge(schema=schema, **route(model), method=method, max_judges=1)["version"] == 2
    types = {
        str(value): node.get("type")
        for key, value, node in keywords(server.requests[-1].schema)
        if key in ("const", "enum")
    }
    assert types.items() >= {"task": "string", "2": "integer", "['a', 'b']": "string"}.items()


def test_boto_does_not_retry_behind_the_ledgers_back(server, monkeypatch):
    from autojudge.gateway.servers.providers import provider_model

    monkeypatch.setenv("AWS_ENDPOINT_URL", server.url)
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "not-a-real-id")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "not-a-real-key")
    monkeypatch.setenv("AWS_DEFAULT_REGION", "us-east-1")
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    client = provider_model("bedrock:any").client
    attempts = []
    server.batches = SimpleNamespace(handle=lambda *request: attempts.append(request) or (503, "{}", {}))
    with pytest.raises(client.exceptions.ClientError):
        client.converse(modelId="any", messages=[])
    assert len(attempts) == 1
