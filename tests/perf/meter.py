"""The server and settings that all parts of the speed benchmark share."""

import json
import os
import sys
from pathlib import Path

from tests.stand_in import CHARACTERS_A_TOKEN, StandIn

SLOTS = 64
PROGRAMS = Path(sys.executable).parent
MODELS = ["--model", "judge", "--meta-model", "meta", "--concurrency", SLOTS]


class Meter(StandIn):
    """Keeps totals in place of the requests, which would take gigabytes.

    It shares the cores with what it measures, so it does as little as it can.
    """

    def __init__(self, script=None, **options):
        super().__init__(**options)
        self.script = script or (lambda request: request.example(seed=hash(request.text)))
        self.spans, self.billed, self.written, self.costs, self.findings = [], [], [], [], []

    def _look_up(self, request):
        return super()._look_up(request) if self.delay else []  # Instant replies are not billed.

    def serve(self, request):
        reply = super().serve(request)
        self.requests.clear()
        self.spans.append((request.received, request.answered))
        self.billed.append(request.billed)
        self.written.append(request.written)
        self.costs.append(request.cost)
        if request.stage == "judge":
            self.findings.append(request.written)
        return reply


def environment(work):
    """Return an environment that keeps a command's Prefect and data in the folder."""
    ours = {k: v for k, v in os.environ.items() if not k.startswith(("PREFECT_", "LANGFUSE_", "DB_"))}
    return ours | {"PREFECT_HOME": str(work / "prefect"), "XDG_DATA_HOME": str(work)}


def answers_of(tokens):
    """Return a script that gives Scout's scanners answers of so many tokens."""

    def script(request):
        answer = request.example() | {"explanation": ""}
        room = round(tokens * CHARACTERS_A_TOKEN) - len(json.dumps(answer))
        return answer | {"explanation": ("lorem ipsum " * room)[:room]}

    return script
