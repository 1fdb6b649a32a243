"""Score verdicts that name the `agent` and the `step` that made a run fail."""

import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import Any

from autojudge.errors import InputError
from autojudge.plumbing.text import encodable
from autojudge.trace import Step, Trace
from autojudge_benchmarks.base import Case, Judged, Metric, Predictor, Scorer
from autojudge_benchmarks.scorers.verdicts import always, commonest, nearest_step, part, speaker_key, step_id
from autojudge_benchmarks.stats.metrics import share

TOLERANCES = range(1, 6)
NO_SUCH_STEP = "labelled step is not in the trace"


def _agent_is_right(row: Judged) -> bool:
    said = speaker_key(part(row.verdict, "agent"))
    return said is not None and said == speaker_key(row.label["agent"])


def _steps_off(row: Judged) -> float:
    """Return how far the named step is from the labelled one. Steps that are not numbers must be equal."""
    said, labelled = step_id(part(row.verdict, "step")), step_id(row.label["step"])
    if isinstance(said, int) and isinstance(labelled, int):
        return abs(said - labelled)
    return 0 if said is not None and said == labelled else math.inf


def is_right(row: Judged) -> bool:
    """Return whether the verdict names both the labelled agent and the labelled step."""
    return _agent_is_right(row) and _steps_off(row) == 0


def strict(rows: Sequence[Judged]) -> Iterator[Metric]:
    """Yield the accuracy of the agent, of the step, of both, and of the step within each tolerance."""
    agents, distances = [_agent_is_right(row) for row in rows], [_steps_off(row) for row in rows]
    yield share("agent_accuracy", agents)
    yield share("step_accuracy", [off == 0 for off in distances])
    yield share("joint_accuracy", [agent and off == 0 for agent, off in zip(agents, distances, strict=True)])
    for tolerance in TOLERANCES:
        yield share(f"step_within_{tolerance}", [off <= tolerance for off in distances])


def baselines(rows: Sequence[Judged]) -> dict[str, Predictor]:
    """Return the best constant answer for each metric, and the answers that go by position."""
    spellings = Counter(row.label["agent"] for row in rows)
    names = {speaker_key(name): name for name, _ in reversed(spellings.most_common())}
    pairs = [(names[speaker_key(row.label["agent"])], step_id(row.label["step"])) for row in rows]
    agent = commonest(name for name, _ in pairs)
    numbers = [step for _, step in pairs if isinstance(step, int)]
    constants = [(agent, commonest(step for _, step in pairs)), commonest(pairs)]
    for tolerance in TOLERANCES if numbers else ():
        reached = (near for step in numbers for near in range(max(0, step - tolerance), step + tolerance + 1))
        constants.append((agent, commonest(reached)))

    found = {f"always {a}, step {s}": always({"agent": a, "step": s}) for a, s in constants}
    for name, at in (("the first agent's first step", 0), ("the last agent's last step", -1)):
        found[name] = partial(_agents_step, at=at)
    return found


def _agents_step(row: Judged, at: int) -> dict[str, Any] | None:
    steps = zip(row.step_speakers, row.step_ids, strict=True)
    verdicts = [{"agent": who, "step": step} for who, step in steps if who not in ("human", "user")]
    return verdicts[at] if verdicts else None


def best_verdict(row: Judged) -> dict[str, Any]:
    """Return the speaker and the step of the trace that come closest to the label."""
    labelled = speaker_key(row.label["agent"])
    speakers = row.speakers or [row.label["agent"]]
    step = step_id(row.label["step"])
    return {
        "agent": next((name for name in speakers if speaker_key(name) == labelled), speakers[0]),
        "step": None if step is None else nearest_step(row, step),
    }


SCORER = Scorer(
    metrics=strict,
    headline=("agent_accuracy", "step_accuracy"),
    scored_fields=("agent", "step"),
    is_right=is_right,
    scored_part=lambda verdict: [speaker_key(part(verdict, "agent")), step_id(part(verdict, "step"))],
    baselines=baselines,
    best_verdicts=[best_verdict],
    labelled_steps=lambda label: [label["step"]],
)


def read_record(record: Any, subset: str, source: str) -> Case:
    """Return the case for a record in Who&When's format. `source` names the record in errors."""
    needed = ("question_ID", "question", "history", "mistake_agent", "mistake_step")
    if missing := [name for name in needed if part(record, name) is None]:
        raise InputError(f"{source}: not a record of this benchmark: it has no {missing[0]!r}")
    history, step = record["history"], step_id(record["mistake_step"])
    if not isinstance(history, list) or not all(isinstance(message, Mapping) for message in history):
        raise InputError(f"{source}: 'history' must be a list of messages")
    if not isinstance(step, int):
        raise InputError(f"{source}: 'mistake_step' must be a step's number, not {record['mistake_step']!r}")
    trace_id = encodable(str(record["question_ID"]))
    try:
        trace = Trace(record["question"], [_step(*numbered) for numbered in enumerate(history)], trace_id)
    except InputError as error:
        raise InputError(f"{source}: {error}") from None

    agent = str(record["mistake_agent"])
    label = {"agent": agent, "step": step, "reason": record.get("mistake_reason") or ""}
    if not trace.has_text:
        return Case(subset, trace_id, None, label, error="the trace has no text", defects=["empty trace"])
    answers = (record.get(name) for name in ("ground_truth", "groundtruth"))
    answer = next((encodable(str(answer)) for answer in answers if answer is not None), None)
    return Case(subset, trace_id, trace, label, answer, defects=list(_defects(trace, agent, step)))


def _step(position: int, message: Mapping[str, Any]) -> Step:
    # Without a name, the role holds the speaker: "Orchestrator (-> WebSurfer)".
    role, _, note = str(message.get("role") or "unknown").partition(" (")
    number = step_id(message.get("step"))
    return Step(
        id=position if number is None else number,
        speaker=message.get("name") or role,
        text=message.get("content") or "",
        note=note.removesuffix(")"),
    )


def _defects(trace: Trace, agent: str, number: int) -> Iterator[str]:
    if speaker_key(agent) not in map(speaker_key, trace.speakers):
        yield "labelled agent is not in the trace"
    elif agent not in trace.speakers:
        yield "labelled agent is spelt differently in the trace"
    if (step := trace.step(number)) is None:
        yield NO_SUCH_STEP
    elif speaker_key(step.speaker) != speaker_key(agent):
        yield "labelled agent is not the speaker of the labelled step"
