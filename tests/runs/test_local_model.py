import importlib.util
import json

import jsonschema

from autojudge.gateway.servers.bounds import bounded
from tests.runs.helpers import statuses, table


def test_the_quick_start_runs_on_the_real_local_model(spawn, require):
    require(importlib.util.find_spec("mistralrs"), "needs the local extra")
    options = ["--limit", 1, "--max-judges", 1, "--max-tokens", 400, "--name", "r", "--json"]
    # Its threads wait for each other by spinning, which is very slow beside other tests.
    process = spawn("run", "quickstart", *options, env={"RAYON_NUM_THREADS": 1})
    output, errors = process.communicate()
    require("not downloaded" not in errors, "needs to download SmolLM2-135M-Instruct")

    assert (process.returncode, statuses()) == (0, {"ok": 1}), errors
    assert table("calls").select("stage", "cost_usd").rows() == [("pool", 0), ("judge", 0), ("aggregator", 0)]
    assert json.loads(table("verdicts")["verdict"][0]).keys() == {"agent", "step", "reason"}
    assert "only shows that the plumbing works" in errors
    assert "OPENROUTER_API_KEY" in errors
    assert json.loads(output)["ok"] == 1


def test_every_free_string_list_and_number_is_bounded_to_fit_the_token_limit():
    item = {"type": "object", "properties": {"text": {"type": ["string", "null"]}, "n": {"type": "integer"}}}
    schema = {"type": "object", "properties": {"items": {"type": "array", "items": item}, "anything": {}}}
    fits = jsonschema.Draft202012Validator(bounded(schema, max_tokens=1000)).is_valid
    assert fits({"items": [{"text": "x" * 120, "n": 1}] * 2, "anything": "x"})
    assert not fits({"items": [{"text": "x" * 121}]})
    assert not fits({"items": [{}] * 3})
    assert not fits({"items": [{"n": 10**12}]})
    assert not fits({"anything": "x" * 121})
    assert not fits({"other": 1})
