"""A user's prompts that cannot work are refused before anything is paid."""

import re
from pathlib import Path

import pytest

from autojudge import InputError
from autojudge.prompts import Prompts

BUILTIN = dict(Prompts.builtin().files)


def folder_with(name, text):
    Path("mine").mkdir()
    Path("mine", "aggregator.md").write_text(BUILTIN["aggregator.md"])
    Path("mine", name).write_text(text)
    return Path("mine")


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("single.md.txt", "Judge.", "must end in .md or .json"),
        ("single.txt", "Judge.", "must end in .md or .json"),
        ("single.md", "{{ 1 / 0 }}", "ZeroDivisionError"),
        ("judge.json", '{"required": ["candidates", "answer", "score"]}', "list and require 'candidates'"),
        ("evidence.json", '{"type": "array", "items": {"type": "string"}}', "require '[].step'"),
        ("candidates.json", BUILTIN["candidates.json"].replace("quote", "text"), "require '[].quote'"),
        ("challenge.json", BUILTIN["challenge.json"].replace("boolean", "string"), 'the type "boolean"'),
        ("requirement.json", BUILTIN["requirement.json"].replace('"met"', '"yes"'), "must still be one of"),
        ("judge.json", BUILTIN["judge.json"].replace("string", "text"), "not a valid JSON Schema"),
    ],
    ids=lambda value: value[:20],
)
def test_a_prompt_that_cannot_work_costs_nothing(server, judge, name, text, message):
    with pytest.raises(InputError, match=re.escape(message)):
        judge(method="single", prompts=folder_with(name, text))
    assert not server.requests


@pytest.mark.parametrize("name", [name for name in BUILTIN if name.endswith(".json")])
def test_a_shape_may_be_edited(name):
    assert Prompts.load(folder_with(name, BUILTIN[name] + " ")) != Prompts.builtin()


def test_a_judge_may_have_other_scores(judge):
    text = BUILTIN["judge.json"].replace(
        '"string", "enum": ["ideal", "fair", "poor"]', '"integer", "const": 3'
    )
    verdict = judge(prompts=folder_with("judge.json", text), max_judges=1)
    assert [finding.score for finding in verdict.findings] == ["3"]
