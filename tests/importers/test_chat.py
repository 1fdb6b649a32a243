import json

import pytest
from pydantic_ai import messages as native

from autojudge.errors import InputError
from autojudge.importers import as_trace
from autojudge.trace import Step, Trace
from tests.importers.builders import CHAT, TOLD, assistant, told, tool, user

OSLO = {"city": "Oslo"}
PYDANTIC = [
    native.ModelRequest([native.UserPromptPart("Weather?")]),
    native.ModelResponse([native.ToolCallPart("look", OSLO, "c1")]),
    native.ModelRequest([native.ToolReturnPart("look", "snow", "c1")]),
    native.ModelResponse([native.TextPart("It snows.")]),
]


def around(call, result):
    return [CHAT[0], call, result, CHAT[3]]


DIALECTS = {
    "openai": CHAT,
    "as text": "\ufeff" + json.dumps({"traj": CHAT, "reward": 0}),
    "request and reply": {"messages": CHAT[:3], "response": {"choices": [{"message": CHAT[3]}]}},
    "reply also in the list": {"messages": CHAT, "response": CHAT[3]},
    "legacy function": around(
        {"role": "assistant", "function_call": {"name": "look", "arguments": json.dumps(OSLO)}},
        {"role": "function", "name": "look", "content": "snow"},
    ),
    "custom tool": around(
        {
            "role": "assistant",
            "tool_calls": [{"id": "c1", "custom": {"name": "look", "input": json.dumps(OSLO)}}],
        },
        tool("c1", [{"type": "text", "text": "snow"}]),
    ),
    "responses": {
        "input": [
            user([{"type": "input_text", "text": "Weather?"}]),
            {
                "type": "function_call",
                "id": "fc",
                "call_id": "c1",
                "name": "look",
                "arguments": json.dumps(OSLO),
            },
            {"type": "function_call_output", "call_id": "c1", "output": "snow"},
        ],
        "output": [{"type": "message", **assistant([{"type": "output_text", "text": "It snows."}])}],
    },
    "anthropic": around(
        assistant([{"type": "tool_use", "id": "c1", "name": "look", "input": OSLO}]),
        user([{"type": "tool_result", "tool_use_id": "c1", "content": [{"type": "text", "text": "snow"}]}]),
    ),
    "gemini": {
        "contents": around(
            {"role": "model", "parts": [{"functionCall": {"name": "look", "args": OSLO}}]},
            {"role": "user", "parts": [{"functionResponse": {"name": "look", "response": "snow"}}]},
        )
    },
    "otel parts": around(
        {
            "role": "assistant",
            "parts": [{"type": "tool_call", "id": "c1", "name": "look", "arguments": OSLO}],
        },
        {"role": "tool", "parts": [{"type": "tool_call_response", "id": "c1", "response": "snow"}]},
    ),
    "inspect": around(
        {"role": "assistant", "tool_calls": [{"id": "c1", "function": "look", "arguments": OSLO}]}, CHAT[2]
    ),
    "pydantic-ai json": native.ModelMessagesTypeAdapter.dump_json(PYDANTIC),
    "pydantic-ai objects": PYDANTIC,
}


@pytest.mark.parametrize("dialect", DIALECTS)
def test_every_dialect_tells_the_same_story(dialect):
    trace = as_trace(DIALECTS[dialect])
    assert (told(trace), trace.task, trace.step_ids) == (TOLD, "Weather?", [0, 1, 2, 3])


def test_a_message_with_several_speakers_is_split_without_shifting_ids():
    uses = [{"type": "tool_use", "id": name, "name": "look", "input": {}} for name in "ab"]
    thoughts = [
        {"type": "thinking", "thinking": "Hm.", "signature": "S"},
        {"type": "redacted_thinking", "data": "D"},
    ]
    results = [
        {"type": "tool_result", "tool_use_id": "b", "content": "no", "is_error": True},
        {"type": "tool_result", "tool_use_id": "a"},
        {"type": "text", "text": "Hurry."},
        {"type": "image", "source": {"data": "AAAA"}},
    ]
    ending = assistant("Sor") | {"stop_reason": "max_tokens"}
    trace = as_trace({"system": "Be kind.", "messages": [assistant(thoughts + uses), user(results), ending]})
    assert trace.steps == (
        Step("system", "system", "Be kind."),
        Step(
            0, "assistant", "[reasoning] Hm.\n[redacted_thinking]\n[tool call] look({})\n[tool call] look({})"
        ),
        Step(1, "look", "no", "tool error for call 2 of step 0"),
        Step("1.1", "look", "", "tool result for call 1 of step 0"),
        Step("1.2", "user", "Hurry.\n[image]"),
        Step(2, "assistant", "Sor", "stopped: max_tokens"),
    )


def test_names_refusals_and_arguments_that_do_not_parse_are_kept():
    messages = [
        {"role": "developer", "content": "Rules"},
        assistant(None, ("c", "run", '{"cut')) | {"name": "coder"},
        {"role": "assistant", "content": None, "refusal": "No."},
    ]
    assert told(messages) == [
        ("system", "Rules"),
        ("coder", '[tool call] run({"cut)'),
        ("assistant", "[refusal] No."),
    ]


@pytest.mark.filterwarnings("ignore:`RetryPromptPart` is deprecated")  # Saved histories still hold it.
def test_pydantic_ai_instructions_are_said_once_and_retries_are_not_the_users():
    retries = [
        native.RetryPromptPart("bad city", tool_name="look", tool_call_id="c1"),
        native.RetryPromptPart("again"),
    ]
    run = [
        native.ModelRequest([native.UserPromptPart("Weather?")], instructions="Be brief."),
        PYDANTIC[1],
        native.ModelRequest(retries, instructions="Be brief."),
    ]
    steps = as_trace(native.ModelMessagesTypeAdapter.dump_json(run)).steps
    assert [step.heading for step in steps] == [
        "step 0 | system",
        "step 0.1 | user",
        "step 1 | assistant",
        "step 2 | look | tool error",
        "step 2.1 | system | output rejected",
    ]


def test_a_long_request_is_not_repeated_whole_as_the_task():
    trace = as_trace([user("x" * 50_000)])
    assert len(trace.step(0).text) == 50_000
    assert trace.task == "x" * 8000 + "… (the whole request is step 0)"


def test_the_plain_format_needs_only_speakers_and_text():
    trace = as_trace({"task": "t", "label": 1, "steps": [{"speaker": "a", "text": "x"}]})
    assert trace == Trace("t", [Step(0, "a", "x")])


def test_ids_as_data_frames_write_them_and_roles_as_people_type_them():
    expected = Trace("t", [Step(3, "user", "t")], "7")
    assert (
        as_trace({"id": 7.0, "task": "t", "steps": [{"id": 3.0, "speaker": "user", "text": "t"}]}) == expected
    )
    assert as_trace({"id": 7.0, "messages": [{"index": 3.0, "role": " User ", "content": "t"}]}) == expected


@pytest.mark.parametrize("encode", [list, json.dumps])
def test_the_originals_history_counts_from_zero_whatever_it_holds(encode):
    history = [
        {"role": "assistant", "name": "Coder", "content": "x"},
        {"role": "Orchestrator (-> Surfer)", "content": "go"},
        "a bare line",
        {"id": 9, "agent": "Solver", "did": [1], "ground_truth": "42"},
        assistant(None, ("c", "look", "{}")),
    ]
    assert as_trace({"query": "q", "history_for_evaluating": encode(history)}) == Trace(
        "q",
        [
            Step(0, "Coder", "x"),
            Step(1, "Orchestrator", "go", "-> Surfer"),
            Step(2, "agent", "a bare line"),
            Step(3, "Solver", '{"id": 9, "did": [1]}'),
            Step(4, "assistant", "[tool call] look({})"),
        ],
    )


def test_who_and_when_loses_its_labels():
    labels = {"ground_truth": "42", "mistake_agent": "A", "mistake_step": "0", "mistake_reason": "why"}
    record = {"question": "q", "question_ID": "w", "history": [{"name": "A", "content": "x"}], **labels}
    assert as_trace(record) == Trace("q", [Step(0, "A", "x")], "w")


@pytest.mark.parametrize(
    ("value", "message"),
    [
        ("trace.json", "not valid JSON"),
        ({"title": "a schema"}, "not a trace in a known format"),
        (["a", "b"], "not a trace in a known format"),
        ([], "holds no trace"),
        ([CHAT, CHAT], "found 2 traces"),
        ([*CHAT, {"who": "me"}], "message 4 is not an object with"),
        ([user(""), assistant([{"type": "image_url"}])], "not judgeable.*save the messages again"),
        (Trace("t", []), "not judgeable"),
        ({"task": "t", "steps": [{"speaker": "a", "content": "x"}]}, 'step 0 needs a "speaker" and a "text"'),
        (
            {"task": "t", "steps": [{"id": 1, "speaker": "a", "text": "x"}] * 2},
            "more than one step has the id 1",
        ),
        ({"query": "q", "history_for_evaluating": '[{"cut'}, "not valid JSON"),
        ({(1, 2): 3}, "cannot be written as JSON"),
        ("[" * 100_000, "nested deeper than the limit"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_refusals_name_the_cause(value, message):
    with pytest.raises(InputError, match=message):
        as_trace(value)
