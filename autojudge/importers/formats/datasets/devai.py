"""The trajectories of DevAI (Agent-as-a-Judge)."""

from typing import Any

from autojudge.errors import InputError
from autojudge.importers.formats.plain import judgeable
from autojudge.importers.transcript import task_from
from autojudge.importers.values import as_text, mapping, whole, word
from autojudge.trace import Step, Trace


def is_step(value: Any) -> bool:
    return isinstance(value, dict) and "step" in value and isinstance(value.get("agent"), dict)


def read_trajectory(steps: list[Any]) -> list[Step]:
    """Each step keeps its number, and holds the agent's turn with what came before and after it."""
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
    return Step(whole(step["step"]), word(agent, "agent_name") or "agent", text)


def read_devai(steps: list[Any]) -> Trace:
    read = read_trajectory(steps)
    requests = (task_from(as_text(s["user_message"]), s["step"]) for s in steps if s.get("user_message"))
    return judgeable(Trace(next(requests, ""), read))
