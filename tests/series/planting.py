"""Runs whose verdicts are chosen by the test, written without a flow or a model."""

import json
from pathlib import Path

from autojudge.records import Call, Outcome
from autojudge_flows.tracker import snapshot
from autojudge_tasks.run import open_run


def plant(job, wrong=(), *, fields=("agent", "step"), cost=1.0, pending=(), outage=()):
    """An attribution run that is right but for these positions. It costs `cost` in all."""
    with open_run(job) as run:
        for at, key in enumerate(job.row_keys()):
            label = json.loads(job.case(key)["label"])
            mistakes = {"agent": "nobody", "step": 9999}
            verdict = label | {field: mistakes[field] for field in fields if at in wrong}
            call = Call(id=str(at), stage="single", model="m", cost_usd=cost and cost / job.rows)
            outcome = Outcome(status="ok", verdict=verdict, calls=[call])
            if at in outage:
                outcome = Outcome(status="failed", error="503", cause="outage")
            if at not in pending:
                run.store.outcomes.put(run.payer.run, key, outcome)
        snapshot(run)
    return job.folder


def toml(text, name="config.toml"):
    Path(name).write_text(text)
    return name
