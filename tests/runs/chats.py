"""Invented chats whose text says how they went, and a stand-in judge that reads that."""

import json
import re
from pathlib import Path

from tests.stand_in import PRICE


def chat(name, well, **more):
    steps = [{"speaker": "agent", "text": f"Chat <{name}> went <{'well' if well else 'badly'}>."}]
    return {"task": f"Task {name}.", "steps": steps} | more


def write(path, records):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text("".join(json.dumps(record) + "\n" for record in records))


def perfect(request):
    if request.stage == "verdict":
        return {"reason": "Scripted.", "success": "<badly>" not in request.prompt}
    return None


def judged(request):
    """The chats that a request is about."""
    return tuple(re.findall(r"Chat <(.*?)> went <(\w+)>", request.prompt))


def settings(server):
    server.script = perfect
    usual = {"objective": "task-success", "method": "single", "model": "any", "base_url": server.url}
    return usual | {"prices": {"any": PRICE}, "no_prefect": True}


def rate(run, protocol="judged", metric="success=true"):
    """A run's figure and the number of traces behind it, or None if it has no such figure."""
    rows = run.metrics.filter(protocol=protocol, metric=metric).select("value", "n").rows()
    return (round(rows[0][0], 4), rows[0][1]) if rows else None
