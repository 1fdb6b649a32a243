"""These test what is taken out of a trace's text (binary data, escapes and labels) and what must stay."""

import base64
import json
import random

import pytest

from autojudge.importers import as_trace
from tests.importers.builders import assistant, atif, observation, shown, told, tool

NOISE = random.Random(0).randbytes(3001)
PNG = base64.b64encode(b"\x89PNG\r\n\x1a\n" + NOISE).decode()


def as_result(text):
    return told([assistant("a"), tool("c", text)])[-1][1]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (f"see data:image/png;base64,{PNG} here", "see [image] here"),
        (f'{{"a": "data:image/png;base64,{PNG}"}}'.replace("/", "\\/"), '{"a": "[image]"}'),
        (f"saved {PNG}\nThen more.", "saved [image]\nThen more."),
        (base64.encodebytes(NOISE).decode() + "done", "[binary]\ndone"),
        (base64.urlsafe_b64encode(NOISE).decode(), "[binary]"),
        (f"got {NOISE!r}.", "got [binary]."),
        (r'{"a": "\u00e9", "b": "C:\\users", "c": "\u0022\n"}', r'{"a": "é", "b": "C:\\users", "c": "\"\n"}'),
        (json.dumps({"a": json.dumps({"b": "明"})}), r'{"a": "{\"b\": \"明\"}"}'),
        ('Output:\n{"a": "\\u660e"}', 'Output:\n{"a": "明"}'),
        ('{"cut": "\\u660e', '{"cut": "明'),
    ],
    ids=lambda value: value[:20],
)
def test_binary_data_and_escapes_are_not_shown(text, expected):
    assert as_result(text) == expected


@pytest.mark.parametrize(
    "text",
    [
        "".join(random.Random(0).choices("ACGT", k=5000)),
        NOISE.hex(),
        base64.b64encode(NOISE[:200]).decode(),
        base64.b64encode(json.dumps(list(map(str, dir(random))) * 3).encode()).decode(),
        'src = f"data:image/png;base64,{encoded}"',
        '[File: a.py]\nprint("\\u00e9")',
    ],
    ids=["DNA", "hex", "a key", "base64 of text", "a template", "source code"],
)
def test_text_that_only_looks_like_them_stays(text):
    assert as_result(text) == text


def test_a_picture_is_a_placeholder_in_every_format():
    text = f"![a](data:image/png;base64,{PNG * 3}) What is it?"
    plain = {"task": text, "steps": [{"speaker": "a", "text": text}]}
    for value in (plain, atif(text), [observation("a", 1, input=text)], {"query": text, "history": [text]}):
        trace = as_trace(value)
        assert trace.task == trace.steps[0].text == "![a]([image]) What is it?"


CLICK = {"target": "#delete", "label": "Delete all"}


@pytest.mark.parametrize(
    "value",
    [
        {"query": "q", "history": [{"agent": "a", "tool": "click", "arguments": CLICK, "label": "SECRET"}]},
        {"query": "q", "history": [{"agent": "a", "did": {"click": CLICK}, "ground_truth": "SECRET"}]},
        [observation("a", 1, input=CLICK)],
        [
            observation(
                "a", 1, input={"kwargs": {"text": "t", "label": "SECRET"}}, output=CLICK | {"score": "SECRET"}
            )
        ],
        [
            observation("a", 1, input="go"),
            observation("b", 2, parent="a", input=CLICK),
            observation("c", 3, parent="a", input={"prediction": "x", "target": "SECRET"}),
        ],
    ],
)
def test_labels_are_hidden_and_the_agents_own_data_is_not(value):
    text = shown(as_trace(value))
    assert json.dumps(CLICK) in text
    assert "SECRET" not in text
