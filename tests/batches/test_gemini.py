"""What Gemini's batches need that others do not."""

import pytest

from autojudge.gateway.batches.apis.gemini_schema import response_schema
from tests.batch_apis import failure
from tests.batches.conftest import assert_right_verdicts, only, write_traces
from tests.runs.helpers import statuses

OVER_QUOTA = failure(429, "You exceeded your current quota, please check your plan and billing details.")


@only("gemini")
def test_a_batch_over_the_quota_is_halved_and_the_rest_waits_its_turn(cli, provider):
    api, offered = provider.api, []
    write_traces(8)

    def quota(rows):
        offered.append(len(rows))
        enqueued = sum(len(job.rows) for job in api.jobs if job.state == "running")
        return OVER_QUOTA if enqueued + len(rows) > 3 else None

    api.before_create = quota
    result = cli("run", provider.config(), "--json")
    assert (result.code, offered[:3], max(offered[3:])) == (0, [8, 4, 2], 2)
    assert [len(job.rows) for job in api.jobs] == [2] * 4
    assert_right_verdicts(count=8)
    provider.assert_whole_bill(result.json)


@only("gemini")
def test_a_quota_that_others_had_used_does_not_keep_batches_small(cli, provider):
    write_traces(8)
    refusals = iter([OVER_QUOTA] * 5)
    provider.api.before_create = lambda rows: next(refusals, None)
    assert cli("run", provider.config()).code == 0
    assert [len(job.rows) for job in provider.api.jobs] == [1, 7]


@only("gemini")
def test_an_account_that_takes_no_batch_stops_the_run_and_loses_no_trace(cli, provider):
    offered = []
    provider.api.before_create = lambda rows: offered.append(len(rows)) or OVER_QUOTA
    result = cli("run", provider.config(), "--json")
    assert ("current quota" in result.json["stopped"], offered) == (True, [3, *[1] * 8])
    assert statuses() == {"pending": 3}


@only("gemini")
@pytest.mark.parametrize("method", ["single", "pool", "panel"])
def test_rows_carry_a_response_schema_that_googles_own_model_of_it_reads(cli, provider, method):
    from google.genai.types import Schema

    provider.server.script = lambda request: None
    assert cli("run", provider.config(method=method, objective="error-finding"), "--json").json["ok"] == 3
    for config in (body["generationConfig"] for job in provider.api.jobs for _, body in job.rows):
        assert "responseJsonSchema" not in config
        schema = Schema.model_validate(config["responseSchema"])
        assert schema.property_ordering == list(schema.properties) != []


@pytest.mark.parametrize(
    ("schema", "sent"),
    [
        ({"type": "integer", "enum": [1, 5]}, {"type": "STRING", "enum": ["1", "5"]}),
        (
            {"type": ["string", "null"], "enum": ["a", None]},
            {"type": "STRING", "enum": ["a"], "nullable": True},
        ),
        ({"type": ["number", "null"], "minimum": 0}, {"type": "NUMBER", "minimum": 0, "nullable": True}),
        ({"type": "string", "pattern": "a+"}, {"type": "STRING", "description": '(pattern: "a+")'}),
        (
            {"oneOf": [{"type": "integer"}, {"const": "task"}]},
            {
                "anyOf": [{"type": "INTEGER"}, {"type": "STRING", "enum": ["task"]}],
                "description": '(oneOf: "exactly one of the choices")',
            },
        ),
        (
            {"type": "object", "properties": {"z": {"type": "boolean"}}, "additionalProperties": False},
            {"type": "OBJECT", "properties": {"z": {"type": "BOOLEAN"}}, "propertyOrdering": ["z"]},
        ),
    ],
)
def test_a_schema_in_geminis_form(schema, sent):
    assert response_schema(schema) == sent
