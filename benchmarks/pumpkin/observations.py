"""Turn one Langfuse trace of PydanticAI agents into a trace.

Only named fields are taken, since the outputs of the trace and of its task span hold the answer.
"""

from collections import Counter
from collections.abc import Iterator, Sequence

from autojudge.importers.messages import Message, Part, read_messages, said
from autojudge.importers.transcript import Transcript
from autojudge.importers.values import Json, as_text, decoded, first, mapping, records, stated_task, word
from autojudge.trace import Trace

_TOOL = "running tool: "


def to_trace(trace_id: str, record: Json) -> tuple[Trace, list[str]]:
    """Return the trace and its defects. Steps are named `<agent>_<n>` from 1, in order of time."""
    observations = sorted(
        records(record.get("observations")), key=lambda o: word(o, "startTime", "start_time")
    )
    plans = [field(o, "output") for o in observations if "_task_" in word(o, "name")]
    output = field(record, "output")
    turns = list(_turns(observations))
    if design := "\n".join(line for plan in plans for line in _design(plan, [m for _, m in turns])):
        turns.insert(0, ("pool", said("system", design, note="the team")))
    if response := as_text(output.get("response")):
        turns.append(("response", said("system", response, note="final answer")))

    transcript, spoken = Transcript(), Counter[str]()
    for agent, message in turns:
        spoken[agent] += 1
        transcript.add(f"{agent}_{spoken[agent]}", message)
    stated = map(stated_task, (output, field(record, "input"), *plans))
    asked = (step.text for step in transcript.steps if step.speaker == "user")
    task = next(filter(None, stated), None) or next(asked, "")
    crashed = not any(plan.get("pool") for plan in plans)
    return Trace(task, transcript.steps, trace_id), ["run crashed and has no pool"] if crashed else []


def field(record: Json, key: str) -> Json:
    """Return the object under this key, which some exports hold as JSON text."""
    return mapping(decoded(record.get(key)))


def _turns(observations: Sequence[Json]) -> Iterator[tuple[str, Message]]:
    """Yield each agent's messages from its own span, which the model calls and tool spans only repeat."""
    attributes = [field(field(observation, "metadata"), "attributes") for observation in observations]
    conversations = [read_messages(each.get("pydantic_ai.all_messages"), "user") for each in attributes]
    answered = {p.call_id for run in conversations for m in run for p in m.parts if p.kind == "result"}
    for observation, own, conversation in zip(observations, attributes, conversations, strict=True):
        name = word(observation, "name") or "system"
        speaker = name.removeprefix(_TOOL).removesuffix(" run")
        for message in conversation:
            yield speaker, Message(message.role, message.parts, speaker * (message.role == "assistant"))
        if "tool_response" in own and word(own, "gen_ai.tool.call.id") not in answered:
            yield speaker, Message("tool", [Part("result", as_text(own["tool_response"]), speaker)])
        if observation.get("level") == "ERROR":
            problem = as_text(first(observation, "statusMessage", "status_message")) or "no message"
            speaker = "system" if "_task_" in name else speaker
            yield speaker, said("system", problem, speaker, note="error")


def _design(plan: Json, messages: Sequence[Message]) -> Iterator[str]:
    prompts = "\n".join(
        part.text for message in messages if message.role == "system" for part in message.parts
    )
    for agent in records(plan.get("pool")):
        instructions = as_text(agent.get("instructions")).strip()
        yield f"agent {word(agent, 'name')}" + ("" if instructions in prompts else f": {instructions}")
    if graph := first(plan, "graph", "mermaid_graph"):
        yield f"graph: {as_text(graph)}"
