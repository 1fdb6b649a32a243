"""Labelled traces, and stand-in judges and proposers whose right answers are known."""

import json
import re
from pathlib import Path

from tests.stand_in import PRICE

RULE = "A refund that was only promised is a failure."


def succeeded(number):
    return number % 2 == 0


def write_traces(count=40, per_task=1):
    """Each trace has a mark of its own, and so has its label's note."""
    traces, labels = [], []
    for n in range(count):
        text = f"mark{n:03}: the refund was {'paid' if succeeded(n) else 'promised'}."
        steps = [{"id": 1, "speaker": "agent", "text": text}]
        traces.append({"id": f"t{n:03}", "task": f"Refund order {7000 + n // per_task}.", "steps": steps})
        labels.append({"trace_id": f"t{n:03}", "success": succeeded(n), "reason": f"note{n:03}"})
    for name, rows in (("traces", traces), ("labels", labels)):
        Path(f"{name}.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))


def config(server, **settings):
    usual = {"traces": "traces.jsonl", "labels": "labels.jsonl", "objective": "task-success"}
    usual |= {"model": "any", "base_url": server.url, "method": "single", "retry_wait": 0.001}
    usual |= {f"prices.any.{kind}": usd for kind, usd in PRICE.items()} | {"no_prefect": True}
    lines = [f"{key} = {json.dumps(value)}" for key, value in (usual | settings).items()]
    Path("search.toml").write_text("\n".join(lines))
    return "search.toml"


def is_proposal(request):
    return "guidelines" in request.schema.get("properties", {})


def numbers(text, kind="mark"):
    return {int(number) for number in re.findall(rf"{kind}(\d{{3}})", text)}


def proposal(text):
    return {"diagnosis": "", "guidelines": text}


def verdict(request, success):
    return {"reason": "", "success": success} if request.stage == "verdict" else None


def planted(request):
    """The proposer gives the rule. The judge is right with it, and calls everything a success without."""
    if is_proposal(request):
        return proposal(RULE)
    return verdict(request, RULE not in request.prompt or succeeded(min(numbers(request.prompt))))
