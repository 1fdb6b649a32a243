"""These tests hold, in small invented files, the shapes that only the producers' own files showed."""

import json

import pytest

from autojudge.errors import InputError
from autojudge.importers import as_trace, read_traces
from tests.importers.builders import assistant, save, span, told

THINKING = {"thinking_blocks": [{"type": "thinking", "thinking": "Check first.", "signature": "c2ln"}]}
REPLY = {"role": "assistant", "content": "One moment.", "reasoning_content": "Check first."} | THINKING


@pytest.mark.parametrize("raw", [THINKING, {"message": REPLY}, {"choices": [{"message": REPLY}]}])
def test_tau2_shows_the_reasoning_of_the_agent_but_not_of_the_simulated_user(raw):
    messages = [
        {"role": "user", "content": "Cancel it.", "raw_data": raw},
        {"role": "assistant", "content": "One moment.", "raw_data": raw},
    ]
    assert told({"task_id": "0", "termination_reason": "user_stop", "messages": messages}) == [
        ("user", "Cancel it."),
        ("assistant", "[reasoning] Check first.\nOne moment."),
    ]


@pytest.mark.parametrize(
    ("response", "added"),
    [
        ("I will submit it.", "\n[tool call] command(submit)"),
        ("Done.\n```\nsubmit\n```", ""),
        ("Done. <command>submit</command>", ""),
    ],
)
def test_swe_agent_shows_a_command_once_even_if_the_thought_names_it(response, added):
    run = {"history": [], "trajectory": [{"action": "submit\n", "response": response}], "info": {}}
    assert told(run) == [("assistant", response + added)]


def test_langsmith_shows_only_what_is_new_in_a_graphs_final_state():
    asked, answered = {"type": "human", "content": "Jars?"}, {"type": "ai", "content": "Six."}
    state = {"messages": [asked, answered], "notes": [], "response": "Six.", "passed": False}
    run = {"id": "1", "name": "graph", "run_type": "chain", "inputs": {"messages": [asked]}, "outputs": state}
    assert told(run) == [("user", "Jars?"), ("assistant", "Six."), ("graph", '{"passed": false}')]


def phoenix_spans():
    """Return a graph whose model calls a tool twice at once. The second call starts first, and fails."""
    calls = assistant(None, ("c1", "read", '{"path": "a"}'), ("c2", "read", '{"path": "b"}'))
    result = {"type": "tool", "data": {"content": "six", "tool_call_id": "c1", "status": "success"}}
    asked = {"role": "user", "content": "Jars?"}
    link = {f"llm.input_messages.0.message.{key}": value for key, value in asked.items()}
    link |= {"input.value": json.dumps({"messages": [asked]}), "metadata.user_id": "u"}
    replied = link | {"output.value": json.dumps({"messages": [calls]})}
    sent = link | {"output.value": json.dumps(["Send(node='tools', arg={'tool_call': {}, 'state': {}})"])}
    answered = {"input.value": "a", "output.value": json.dumps(result)}
    return [
        span("graph", 1, replied, end=20, span_kind="CHAIN"),
        span("model", 2, replied, parent="graph", span_kind="LLM"),
        span("edge", 4, sent, parent="graph", span_kind="CHAIN"),
        span("b", 6, {"input.value": "b"}, parent="graph", span_kind="TOOL", name="read", status="ERROR"),
        span("a", 8, answered, parent="graph", span_kind="TOOL", name="read"),
    ]


def as_phoenix_otlp(one):
    attributes = one["attributes"] | {"openinference.span.kind": one.pop("span_kind")}
    empty = {"array_value": None, "bool_value": None}
    pairs = [{"key": key, "value": empty | {"string_value": value}} for key, value in attributes.items()]
    return one | {"attributes": pairs}


@pytest.mark.parametrize("exported", [dict, as_phoenix_otlp])
def test_phoenix_shows_each_step_of_a_langchain_graph_once_and_pairs_its_tools(tmp_path, exported):
    [imported] = read_traces([save(tmp_path / "p.json", {"data": list(map(exported, phoenix_spans()))})])
    assert [(step.text, step.note) for step in imported.trace.steps] == [
        ("Jars?", ""),
        ('[tool call] read({"path": "a"})\n[tool call] read({"path": "b"})', ""),
        ("error", "tool error for call 2 of step model"),
        ("six", "tool result for call 1 of step model"),
    ]
    assert imported.metadata["user"] == "u"


def test_phoenixs_list_of_traces_is_refused_because_its_spans_have_no_content():
    with pytest.raises(InputError, match="export the spans"):
        as_trace({"data": [{"spans": [one | {"attributes": None} for one in phoenix_spans()]}]})


def test_an_agents_span_keeps_the_messages_that_its_input_lacks():
    attributes = {"input.value": json.dumps([{"role": "user", "content": "Jars?"}]), "output.value": "Six."}
    for index, (role, content) in enumerate([("system", "Be brief."), ("user", "Jars?")]):
        prefix = f"llm.input_messages.{index}.message"
        attributes |= {f"{prefix}.role": role, f"{prefix}.content": content}
    assert ("system", "Be brief.") in told([span("agent", 1, attributes, span_kind="AGENT")])
