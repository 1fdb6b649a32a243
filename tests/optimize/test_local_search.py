import importlib.util
import json
from pathlib import Path

import polars as pl
import pytest

from tests.optimize.labelled import write_traces


@pytest.mark.slow
def test_the_smallest_search_runs_to_its_end_on_the_real_local_model(spawn, require):
    require(importlib.util.find_spec("mistralrs"), "needs the local extra")
    write_traces(30)
    process = spawn(
        *("optimize", "traces.jsonl", "--labels", "labels.jsonl", "--objective", "task-success"),
        *("--model", "local:HuggingFaceTB/SmolLM2-135M-Instruct", "--method", "single", "--max-tokens", 200),
        *("--rounds", 1, "--out", "guidelines.md", "--no-prefect", "--json"),
        env={"RAYON_NUM_THREADS": 1},
    )
    output, errors = process.communicate()
    require("not downloaded" not in errors, "needs to download SmolLM2-135M-Instruct")
    print(errors)

    assert process.returncode in (0, 3), errors
    result = json.loads(output)
    assert Path("guidelines.md").exists() == result["gain"] == (process.returncode == 0)
    assert "proposer" in pl.read_parquet(Path(result["folder"], "calls.parquet"))["stage"]
