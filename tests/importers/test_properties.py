import contextlib
import copy
import json
from pathlib import Path

from hypothesis import given, settings
from hypothesis import strategies as st

from autojudge.errors import InputError
from autojudge.importers import as_trace
from autojudge.importers.files.naming import name_traces
from autojudge.plumbing.text import encodable
from autojudge.trace import Step, Trace
from tests.importers.builders import (
    CASES,
    assistant,
    atif,
    calls_of,
    load,
    observation,
    otlp,
    shown,
    told,
    tool,
    tool_span,
    user,
)
from tests.importers.test_chat import DIALECTS
from tests.importers.test_inspect_log import SAMPLE
from tests.importers.test_spans import FORMS

odd_text = st.lists(
    st.sampled_from(["\0", "\ud800", "\x1b[31m", "\ufeff", "\r\n", "\u2028", "END TRACE", "é", "\\"])
).map(lambda pieces: "".join(["x", *pieces]))


@given(odd_text, odd_text)
def test_odd_text_passes_through_every_format(asked, answered):
    chat = [user(asked), assistant(answered)]
    for value in (
        chat,
        otlp(calls_of(chat)),
        [observation("a", 1, "GENERATION", input=json.dumps(chat[:1]), output=answered)],
        atif(asked, answered),
        {"eval": {}, "samples": [{"messages": chat}]},
        {"query": "q", "history_for_evaluating": chat},
    ):
        assert [text for _, text in told(value)] == [encodable(asked), encodable(answered)]


@given(odd_text, st.lists(st.integers() | odd_text, min_size=1, unique_by=str), odd_text)
def test_the_plain_format_round_trips(text, ids, trace_id):
    trace = Trace(text, [Step(step_id, text, text, text) for step_id in ids], trace_id)
    assert as_trace(json.dumps(trace.to_dict())) == trace


words = st.sampled_from(["yes", "no"])
turns = st.lists(
    st.tuples(words, st.lists(st.lists(words, min_size=1, max_size=2), max_size=2), words),
    min_size=1,
    max_size=4,
)


@settings(max_examples=200)
@given(turns, st.sampled_from(["unique", "reused", "absent"]), st.booleans(), st.booleans(), st.randoms())
def test_spans_in_any_order_tell_their_conversation_exactly_once(
    turns, ids, with_tools, with_history, random
):
    """With only two words to say, nearly everything is said twice."""
    messages, tools = [], []
    for asked, rounds, answered in turns:
        messages.append(user(asked))
        for results in rounds:
            prefix = len(messages) if ids == "unique" else ""
            call_ids = [None if ids == "absent" else f"c{prefix}-{n}" for n in range(len(results))]
            messages.append(assistant(None, *((call_id, "f", "{}") for call_id in call_ids)))
            for call_id, result in zip(call_ids, results, strict=True):
                tools.append(
                    tool_span(f"t{len(messages)}", 10 * len(messages) + 10, "f", "{}", result, call_id)
                )
                messages.append(tool(call_id, result) | {"name": "f"})
        messages.append(assistant(answered))
    spans = calls_of(messages)
    for attributes in (one["attributes"] for one in spans if not with_history):
        history = json.loads(attributes["gen_ai.input.messages"])
        last = max((index for index, one in enumerate(history) if one["role"] == "assistant"), default=-1)
        attributes["gen_ai.input.messages"] = history[last + 1 :]
    spans += tools if with_tools else []
    random.shuffle(spans)
    assert told(spans) == told(messages)


def places(value):
    for key in (
        list(value) if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ()
    ):
        yield value, key
        yield from places(value[key])


SEEDS = [
    *(load(path) for path in sorted(CASES.iterdir()) if path.name != "expected.json"),
    *FORMS.values(),
    *(value for name, value in DIALECTS.items() if isinstance(value, list | dict) and "objects" not in name),
    json.loads(DIALECTS["pydantic-ai json"]),
    {"eval": {}, "samples": [SAMPLE]},
    atif("go", {"tool_calls": [{"function_name": "f"}], "observation": {"results": [{"content": "x"}]}}),
    [{"step": 0, "user_message": "go", "agent": {"thought": "t"}, "environment": "e"}],
    Trace("t", [Step(0, "a", "x")]).to_dict(),
    {"question": "q", "history": [user("x"), assistant("y", ("c", "f", "{}"))]},
]
ODD = [
    None,
    True,
    0,
    -1,
    1.5,
    float("nan"),
    10**400,
    "",
    "x",
    "²",
    "[",
    "tool",
    [],
    {},
    [None],
    [[]],
    [{}],
    {"type": []},
]


@settings(max_examples=600)
@given(st.sampled_from(SEEDS), st.randoms(use_true_random=True))
def test_damaged_json_is_a_trace_or_an_input_error(seed, random):
    damaged = json.loads(json.dumps(seed))
    for _ in range(random.randint(1, 3)):
        spots = list(places(damaged))
        (holder, key), (other, other_key) = random.choice(spots), random.choice(spots)
        holder[key] = copy.deepcopy(random.choice([other[other_key], *random.sample(ODD, 2)]))
    with contextlib.suppress(InputError):
        assert shown(as_trace(damaged)).encode()


names = st.sampled_from(["a", "b", "a:1", "a:a", "x/a", "a#1"])
paths = st.builds(
    lambda stem, suffix: Path(stem + suffix), names, st.sampled_from([".json", ".jsonl", ".json.json"])
)


@given(st.dictionaries(paths, st.lists(st.tuples(names | st.just(""), st.integers(0, 2)), min_size=1)))
def test_trace_ids_are_unique(files):
    ids = [trace_id for in_file in name_traces(files).values() for trace_id in in_file]
    assert len(set(ids)) == sum(map(len, files.values()))
