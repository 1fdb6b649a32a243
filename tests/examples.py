"""A small trace and objective, for tests that need one."""

import json
from pathlib import Path

from autojudge import Step, Trace

TAXONOMY = "Name the agent and the step that made the run fail."
SCHEMA = {
    "type": "object",
    "properties": {
        "agent": {"type": "string", "x-autojudge": "speaker"},
        "step": {"x-autojudge": "step"},
        "reason": {"type": "string"},
    },
    "required": ["agent", "step", "reason"],
}
TRACE = Trace(
    "What is 17 times 3?",
    [
        Step(0, "Planner", "Calculator, please multiply 17 by 3."),
        Step(1, "Calculator", "17 times 3\nis 41."),
        Step(2, "Checker", "Looks right to me."),
        Step(3, "Planner", "The answer is 41."),
    ],
)
VERDICT = {"agent": "Calculator", "step": 1, "reason": "It multiplied wrongly."}


def long_trace(steps, characters=600):
    return Trace("Count.", [Step(n, f"Agent{n % 3}", f"<{n}> ".ljust(characters, "w")) for n in range(steps)])


def write_traces(folder, count, characters=200):
    """Plain trace files t0.json, t1.json..., each with its name in its task."""
    folder = Path(folder)
    folder.mkdir(exist_ok=True)
    for number in range(count):
        plain = long_trace(3, characters).to_dict() | {"id": f"t{number}", "task": f"Task t{number}."}
        (folder / f"t{number}.json").write_text(json.dumps(plain))
    return folder


OWN_METHOD = """from autojudge.methods import Method


class Twice(Method):
    async def judge(self, judging):
        first = await judging.verdict(judging.prompt("single", step=None) + " Think twice.")
        return await judging.verdict(judging.prompt("single", step=None) + f" Is {first.verdict} right?")
"""
