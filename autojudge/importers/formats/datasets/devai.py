"""Read the trajectories of DevAI (Agent-as-a-Judge)."""

from functools import partial
from typing import Any

from autojudge.errors import InputError
from autojudge.importers.found import Found
from autojudge.importers.transcript import judgeable, task_from
from autojudge.importers.values import as_text, int_if_whole, mapping, word
from autojudge.trace import Step, Trace


def is_step(value: Any) -> bool:
    """Return whether a value is a step of a DevAI trajectory."""
    return isinstance(value, dict) and "step" in value and isinstance(value.get("agent"), dict)


def read_trajectory(steps: list[Any]) -> list[Step]:
    """Return the steps. Each keeps its number, and holds the agent's turn with its cause and outcome."""
    if not isinstance(steps, list):
        raise InputError("a trajectory must be a list of steps")
    return [_step(position, step) for position, step in enumerate(steps)]


def _step(position: int, step: Any) -> Step:
    if not is_step(step):
        raise InputError(f'entry {position} of the trajectory needs a "step" number and an "agent" object')
    agent = mapping(step["agent"])
    sections = {
        "user": step.get("user_message"),
        "thought": agent.get("thought"),
        "action": agent.get("action"),
        "environment": step.get("environment"),
    }
    text = "\n".join(f"[{name}] {as_text(value)}" for name, value in sections.items() if value)
    return Step(int_if_whole(step["step"]), word(agent, "agent_name") or "agent", text)


def find_traces(steps: list[Any]) -> list[Found]:
    """Return the trace that a list of steps is."""
    return [Found("", partial(_read, steps))]


def _read(steps: list[Any]) -> Trace:
    read = read_trajectory(steps)
    requests = (task_from(as_text(s["user_message"]), s["step"]) for s in steps if s.get("user_message"))
    return judgeable(Trace(next(requests, ""), read))
