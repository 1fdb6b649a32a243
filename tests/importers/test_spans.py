import base64
import itertools
import json

import pytest

from autojudge.errors import InputError
from autojudge.importers import as_trace
from autojudge.importers.formats import find_traces
from tests.importers.builders import (
    CASES,
    CHAT,
    TOLD,
    TRACE_ID,
    assistant,
    calls_of,
    load,
    model_span,
    observation,
    otlp,
    pairs,
    shown,
    span,
    told,
    tool,
    tool_span,
    user,
    wrapped,
)

ARGUMENTS = '{"city": "Oslo"}'
SPANS = [*calls_of(CHAT), tool_span("look", 25, "look", ARGUMENTS, "snow", "c1")]
EVENTS = [
    *((f"gen_ai.{message['role']}.message", message) for message in CHAT[:2]),
    ("gen_ai.tool.message", {"id": "c1", "content": "snow"}),
    ("gen_ai.choice", {"index": 0, "finish_reason": "stop", "message": {"content": "It snows."}}),
]


def jaeger(one):
    tags = [{"key": key, "type": "string", "value": value} for key, value in one["attributes"].items()]
    ids = {
        "traceID": TRACE_ID,
        "spanID": one["span_id"],
        "references": [{"refType": "CHILD_OF", "spanID": "x"}],
    }
    return {**ids, "operationName": "op", "startTime": one["start_time"], "duration": 1, "tags": tags}


def log_records():
    logs = [
        {"traceId": TRACE_ID, "spanId": "m", "attributes": pairs({"event.name": name}), "body": wrapped(body)}
        for name, body in EVENTS
    ]
    return {"resourceLogs": [{"scopeLogs": [{"logRecords": logs}]}]}


FORMS = {
    "otlp": otlp(SPANS),
    "jaeger": {"data": [{"traceID": TRACE_ID, "spans": [jaeger(one) for one in SPANS]}]},
    "no tool span": SPANS[:2],
    "tool span without content": [*SPANS[:2], tool_span("look", 25, "look", None, None)],
    "structured values": otlp(
        [span("m", 1, {"gen_ai.input.messages": CHAT[:3], "gen_ai.output.messages": CHAT[3:]})]
    ),
    "content events": otlp(
        [
            span(
                "m",
                1,
                events=[
                    {"name": "gen_ai.content.prompt", "attributes": {"gen_ai.prompt": json.dumps(CHAT[:3])}},
                    {"name": "gen_ai.content.completion", "attributes": {"gen_ai.completion": "It snows."}},
                ],
            )
        ]
    ),
    "message events": otlp(
        [span("m", 1, events=[{"name": name, "attributes": body} for name, body in EVENTS])]
    ),
    "log records": [otlp([span("m", 1, {"gen_ai.operation.name": "chat"})]), log_records()],
    "log records alone": log_records(),
    "langfuse pages": [
        {
            "data": [observation("b", 3, "GENERATION", input=json.dumps(CHAT[:3]), output='"It snows."')],
            "meta": {},
        },
        {"data": [observation("a", 1, "GENERATION", input=json.dumps(CHAT[:1]), output=CHAT[1])], "meta": {}},
    ],
    "langfuse v4 download": {
        "observations": [observation("a", 1, "GENERATION", input={"messages": CHAT[:3]}, output=CHAT[3])],
        "scores": [{"name": "correct", "value": 0}],
    },
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_tells_the_same_story(form):
    trace = as_trace(FORMS[form])
    assert (told(trace), trace.task, trace.id) == (TOLD, "Weather?", TRACE_ID)


def test_ids_are_lower_case_hex_however_they_were_written():
    [call] = calls_of([user("q"), assistant("a")])
    encoded = base64.b64encode(bytes.fromhex(TRACE_ID)).decode()
    trace = as_trace(otlp([call | {"trace_id": encoded, "span_id": "00F067AA0BA902B7"}]))
    assert (trace.id, trace.step_ids) == (TRACE_ID, ["00f067aa0ba902b7.1", "00f067aa0ba902b7"])


def test_indexed_attributes_sort_as_numbers():
    attributes = {"gen_ai.prompt.name": "unrelated"}
    for index in sorted(range(12), key=str):
        attributes |= {f"gen_ai.prompt.{index}.role": "user", f"gen_ai.prompt.{index}.content": f"m{index}"}
    assert told([span("m", 1, attributes)]) == [("user", f"m{index}") for index in range(12)]


@pytest.mark.parametrize("window", [1, 3, 99])
def test_what_was_said_twice_stays_twice_however_much_history_is_sent(window):
    messages = [
        user("go"),
        assistant("Sure?"),
        user("yes"),
        assistant("Sure?"),
        user("yes"),
        assistant("Done"),
    ]
    spans = [model_span(f"m{i}", i, messages[:i][-window:], messages[i]) for i in (1, 3, 5)]
    assert told(spans) == told(messages)


def test_an_error_is_told_once_and_a_retry_repeats_nothing():
    failure = {
        "status": {"code": 2, "message": "overloaded"},
        "events": [
            {"name": "exception", "attributes": {"exception.type": "Busy", "exception.message": "overloaded"}}
        ],
    }
    spans = [
        span(
            "agent", 1, {"gen_ai.operation.name": "invoke_agent", "gen_ai.agent.name": "A"}, end=9, **failure
        ),
        span("POST", 2, parent="agent", status={"code": 2, "message": "plumbing"}),
        model_span("m", 3, [user("q")], None, parent="agent", **failure),
        model_span("retry", 20, [user("q")], assistant(None, ("c", "run", "{}")), "A"),
        tool_span("t", 30, "run", "{}", None, status={"code": "STATUS_CODE_ERROR", "message": "denied"}),
    ]
    assert [(step.speaker, step.note, step.text) for step in as_trace(otlp(spans)).steps] == [
        ("user", "", "q"),
        ("A", "error", "Busy: overloaded"),
        ("A", "", "[tool call] run({})"),
        ("run", "tool error", "denied"),
    ]


def test_a_handoff_carries_the_history_without_repeating_it():
    handoff = [user("q"), assistant(None, ("h", "transfer", "{}")), tool("h", "ok")]
    spans = [
        model_span("a", 1, handoff[:1], handoff[1], "triage"),
        model_span("b", 5, handoff, assistant("draft"), "writer"),
        model_span("c", 9, [user("q"), user("draft") | {"name": "writer"}], assistant("fine"), "critic"),
    ]
    assert [speaker for speaker, _ in told(spans)] == ["user", "triage", "transfer", "writer", "critic"]


def test_a_call_that_two_layers_recorded_is_one_call():
    inner = [one | {"span_id": f"in-{one['span_id']}", "parent_span_id": one["span_id"]} for one in SPANS]
    assert told(SPANS + inner) == TOLD


def test_evaluators_are_left_out_with_their_own_model_calls():
    grader = span("grade", 90, {"openinference.span.kind": "EVALUATOR", "output.value": "wrong"})
    assert (
        told([*SPANS, grader, model_span("g", 91, [user("Expected: rain")], assistant("0"), parent="grade")])
        == TOLD
    )


def test_free_form_spans_are_not_the_user_and_do_not_set_the_task():
    rows = [
        observation("root", 1, name="app"),
        observation("a", 2, "GENERATION", parent="root", input=[user("q")], output="a"),
        observation("b", 3, name="search", parent="root", input={"query": "cats", "k": 1}, output=[1]),
    ]
    assert told(rows)[2:] == [("search", '{"query": "cats", "k": 1}'), ("search", "[1]")]
    assert as_trace(rows).task == "q"


@pytest.mark.parametrize("closed", [False, True], ids=["chain", "cycle"])
def test_parent_chains_may_be_long_or_circular(closed):
    chain = [
        span(f"s{n}", 1, parent=f"s{(n - 1) % 3000}" if n or closed else None, end=99) for n in range(3000)
    ]
    assert told(chain + [one | {"parent_span_id": "s2999"} for one in SPANS]) == TOLD


@pytest.mark.parametrize("with_chat_content", [True, False])
def test_a_pool_of_pydantic_ai_agents_in_langfuse(with_chat_content):
    def says(role, **part):
        return {"role": role, "parts": [{"type": "text"} | part]}

    def run(name, second, messages):
        attributes = {"pydantic_ai.all_messages": json.dumps(messages)}
        return observation(
            name,
            second,
            name=f"{name} run",
            parent="task",
            until=second + 9,
            metadata={"attributes": attributes},
        )

    def chat(second, parent, messages):
        content = {"input": messages[:-1], "output": messages[-1:]} if with_chat_content else {}
        return observation(f"chat{second}", second, "GENERATION", name="chat m", parent=parent, **content)

    found = [
        says("system", content="Search."),
        says("user", content="Who?"),
        says("assistant", type="tool_call", id="c", name="web", arguments={"q": "who"}),
        says("user", type="tool_call_response", id="c", name="web", result="Ada"),
        says("assistant", content="It is Ada."),
    ]
    checked = [
        says("system", content="Check."),
        says("user", content="Is it Ada?"),
        says("assistant", content="Ada"),
    ]
    web = {"attributes": {"gen_ai.tool.call.id": "c", "tool_response": "Ada"}}
    rows = [
        run("checker", 20, checked),
        chat(21, "checker", checked),
        run("finder", 2, found),
        chat(3, "finder", found[:3]),
        observation("web", 4, name="running tool: web", parent="finder", until=5, metadata=web),
        chat(6, "finder", found),
        observation("task", 1, name="gaia_task_1", until=40, output={"pool": [], "ground_truth": "SECRET"}),
    ]
    output = {"question": "Who was it?", "response": "Ada", "ground_truth": "SECRET"}
    trace = as_trace(
        {"ground_truth": "SECRET", "trace": {"id": TRACE_ID, "output": output, "observations": rows}}
    )
    assert told(trace)[:8] == [
        ("system", "Search."),
        ("user", "Who?"),
        ("finder", '[tool call] web({"q": "who"})'),
        ("web", "Ada"),
        ("finder", "It is Ada."),
        ("system", "Check."),
        ("user", "Is it Ada?"),
        ("checker", "Ada"),
    ]
    assert [step.note for step in trace.steps[8:]] == ["output", "output"]
    assert (trace.task, trace.id) == ("Who was it?", TRACE_ID)
    assert "SECRET" not in shown(trace)


def test_a_tool_span_does_not_repeat_what_its_agent_told_without_times():
    agent = span("agent", 1, {"agent_name": "assistant", "pydantic_ai.all_messages": json.dumps(CHAT)})
    assert told([agent, SPANS[-1]]) == TOLD


@pytest.mark.parametrize(
    ("value", "advice"),
    [
        (
            otlp([span("m", 1, {"gen_ai.operation.name": "chat"}, status={"code": 2})]),
            "CAPTURE_MESSAGE_CONTENT",
        ),
        (
            [
                model_span(
                    "m", 1, [{"role": "user", "parts": [{"type": "text"}]}], assistant(None, ("c", "f", None))
                )
            ],
            "CAPTURE",
        ),
        (
            [span("m", 1, {"openinference.span.kind": "LLM", "input.value": "__REDACTED__"})],
            "OPENINFERENCE_HIDE",
        ),
        ({"trace": {"id": TRACE_ID}, "observations": [observation("a", 1, input=None)]}, "through the API"),
        ({"trace": {"id": "t"}, "observations": []}, "through the API"),
    ],
)
def test_structure_without_text_is_refused_with_advice(value, advice):
    with pytest.raises(InputError, match=f"not judgeable.*{advice}"):
        as_trace(value)


def openinference(kind, attributes, **rest):
    return span("s", 1, {"openinference.span.kind": kind} | attributes, **rest)


@pytest.mark.parametrize(
    "one",
    [
        openinference(
            "RETRIEVER",
            {"input.value": "ONE", "output.value": "1 hit", "retrieval.documents.0.document.content": "TWO"},
        ),
        openinference(
            "RETRIEVER",
            {
                "input.value": "ONE",
                "output.value": '["TWO"]',
                "retrieval.documents.0.document.content": "TWO",
            },
        ),
        span(
            "s",
            1,
            {
                "gen_ai.operation.name": "retrieval",
                "gen_ai.retrieval.query.text": "ONE",
                "gen_ai.retrieval.documents": '[{"content": "TWO"}]',
            },
        ),
        openinference(
            "RERANKER",
            {
                "reranker.query": "q",
                "reranker.input_documents.0.document.content": "ONE",
                "reranker.input_documents.1.document.content": "TWO",
                "reranker.output_documents.0.document.content": "TWO",
            },
        ),
        openinference("LLM", {"llm.prompts": ["ONE"], "llm.choices.0.completion.text": "TWO"}),
        openinference(
            "LLM", {"llm.prompts.0.prompt.text": "ONE", "output.value": '{"choices": [{"text": "TWO"}]}'}
        ),
        openinference(
            "LLM",
            {
                "llm.output_messages.0.message.content": "ONE",
                "llm.output_messages.0.message.contents.0.message_content.text": "TWO",
            },
        ),
    ],
)
def test_searches_prompts_and_choices_are_shown_once(one):
    text = "\n".join(text for _, text in told([one]))
    assert (text.count("ONE"), text.count("TWO"), text.index("ONE") < text.index("TWO")) == (1, 1, True)


@pytest.mark.parametrize(
    "reason", [{"llm.finish_reason": "length"}, {"gen_ai.response.finish_reasons": ["length"]}]
)
def test_a_reply_that_was_cut_short_says_so(reason):
    assert (
        as_trace([openinference("LLM", {"output.value": "Sor"} | reason)]).steps[0].note == "stopped: length"
    )


@pytest.mark.parametrize("status", [{"code": 1}, {}])
def test_an_exception_that_a_tool_got_over_is_not_its_error(status):
    events = [{"name": "exception", "attributes": {"exception.message": "retried"}}]
    steps = as_trace([tool_span("t", 1, "look", "{}", "snow", status=status, events=events)]).steps
    assert [(step.note, step.text) for step in steps[1:]] == [
        ("tool result", "snow"),
        ("handled exception", "retried"),
    ]


def test_phoenix_exports_nested_attributes_and_data_frame_rows():
    asked, answer = {"role": "user", "content": "q"}, {"role": "assistant", "content": "a"}
    nested = {"llm": {"input_messages": [{"message": asked}], "output_messages": [{"message": answer}]}}
    page = {
        "context": {"trace_id": "ab", "span_id": "1"},
        "name": "llm",
        "span_kind": "LLM",
        "attributes": nested,
    }
    row = {"context.trace_id": "ab", "context.span_id": "1", "name": "llm", "span_kind": "LLM"}
    row |= {"attributes.llm.input_messages": [{"message.role": "user", "message.content": "q"}]}
    row |= {"attributes.output.value": "a", "attributes.tool.name": float("nan")}
    for value in ({"data": [page]}, [row]):
        assert (as_trace(value).id, told(value)) == ("ab", [("user", "q"), ("assistant", "a")])


@pytest.mark.parametrize("ids", list(itertools.permutations("abc")))
@pytest.mark.parametrize("call_id", ["c1", None])
def test_spans_of_the_same_millisecond_keep_the_order_of_the_conversation(ids, call_id):
    spans = [*calls_of(CHAT), tool_span("look", 1, "look", ARGUMENTS, "snow", call_id)]
    assert (
        told(
            [
                one | {"span_id": name, "start_time": 5, "end_time": 5}
                for one, name in zip(spans, ids, strict=True)
            ]
        )
        == TOLD
    )


@pytest.mark.parametrize("given", [{"question": "Why?"}, {"args": ["Why?"], "kwargs": {}}])
def test_a_root_generations_task_is_not_its_wrapping(given):
    assert as_trace([observation("a", 1, "GENERATION", input=given, output="So.")]).task == "Why?"


def test_a_resources_attributes_are_metadata():
    export = otlp([openinference("LLM", {"output.value": "a", "session.id": "s", "tag.tags": ["b", "a"]})])
    export["resourceSpans"][0]["resource"] = {"attributes": pairs({"service.version": "2"})}
    [found] = find_traces(export)
    assert {"session": "s", "tags": "a,b", "version": "2"}.items() <= found.metadata.items()


def test_langsmith_runs_give_one_story_nested_sent_twice_or_as_a_root_alone():
    *children, root = load(CASES / "langsmith-runs.jsonl")
    nested = root | {
        "trace_id": None,
        "child_runs": [one | {"trace_id": None, "parent_run_id": None} for one in children],
    }
    posts = [one | {"operation": "post", "outputs": None} for one in (root, *children)]
    patches = [
        {key: one[key] for key in ("id", "trace_id", "outputs")} | {"operation": "patch"}
        for one in (root, *children)
    ]
    assert told(nested) == told(posts + patches) == told(root) == told([*children, root])


def test_openai_agents_spans_without_the_models_words_are_refused_with_advice():
    spans = load(CASES / "openai-agents-spans.jsonl")
    spans[1]["span_data"] = {"type": "response", "response_id": "r"}
    with pytest.raises(InputError, match="to_input_list"):
        as_trace(spans)
