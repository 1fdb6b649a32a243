import json
from pathlib import Path

import pytest

from autojudge.errors import InputError
from autojudge.workspace.requirements import Requirement, read_requirements


def read(text, name="needs.md"):
    Path(name).write_bytes(text.encode())
    return read_requirements(Path(name))


@pytest.mark.parametrize(
    "text",
    [
        "- Load it\n- Plot it",
        "* Load it\n\n+ Plot it\n\n-\n",
        "1. Load it\n2) Plot it\n",
        "1. Load it\n1. Plot it\n",
        "- [ ] Load it\n- [x] Plot it\n",
        "[ ] Load it\n[X] Plot it\n",
        "•\tLoad it\n•\u00a0Plot it\n",
        "\x1b[32m- Load it\x1b[0m\n\u200b- Plot it\n",
        "-Load it\n-Plot it\n",
        "\ufeff- Load it  \r\n- Plot it\r\n",
        "# Needs\n\n    - Load it\n    - Plot it\n",
        "---\ntags:\n- draft\n---\n- Load it\n<!--\n- Dropped\n-->\n- Plot it\n",
        "Run:\n```sh\n- not this\n```\n- Load it\n\n---\n## More\n- Plot it\n",
        "<details>\n- Load it\n- Plot it\n\n</details>",
    ],
)
def test_lists_as_people_write_them(text):
    assert [(r.id, r.text) for r in read(text)[1]] == [(1, "Load it"), (2, "Plot it")]


def test_an_item_keeps_what_is_wrapped_nested_or_fenced_and_knows_where_it_stands():
    task, requirements, *_ = read(
        "# Tides\nBuild a tool.\n\n## Code\nIn `cli.py`:\n"
        "3. It takes\nthese options:\n   - [x] `--help`\n   - `--port`\n"
        "4. It prints\n```\n- high\n```\n## Docs\n7. [README](README.md) exists\n"
    )
    assert task == "# Tides\n\nBuild a tool.\n\n## Code\n\nIn `cli.py`:\n\n## Docs"
    code = "## Code\nIn `cli.py`:"
    assert requirements == [
        Requirement(3, "It takes\nthese options:\n   - `--help`\n   - `--port`", section=code),
        Requirement(4, "It prints\n```\n- high\n```", section=code),
        Requirement(7, "[README](README.md) exists", section="## Docs"),
    ]


def task(*items):
    return json.dumps({"requirements": [{"criteria": "Load it"} | item for item in items]})


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("Only prose.", "no requirements"),
        ("- Load it\n```\n- Plot it\n", "never closed"),
        ("- Load it\n" * 501, "limit of 500"),
        ("- Load it\n\n<ul><li>Plot it</li></ul>", "cannot be read"),
        ("- Load it\n\n| a | b |\n| Plot | it |", "cannot be read"),
        ("{", "not valid JSON"),
        ("{}", "not a DevAI task"),
        (task({"criteria": " "}), "entry 0"),
        (task({}, {"requirement_id": 0}), "more than one requirement has the id 0"),
        (task({"prerequisites": [5]}), "requirement 0 needs 5"),
    ],
    ids=range(10),
)
def test_a_fault_names_the_file_and_the_cause(text, message):
    with pytest.raises(InputError, match=f"^needs.md: .*{message}"):
        read(text)


def test_every_real_devai_file_is_read(shared):
    benchmark = shared / "data/devai/benchmark"
    for pattern, count in (("devai/instances/*.json", 365), ("judgment/*/human_as_a_judge/*.json", 3 * 366)):
        assert sum(len(read_requirements(file)[1]) for file in benchmark.glob(pattern)) == count


SPEC = """# Trainer
A small tool. It must run offline, e.g. on a train.
The report **shall** name its data.

| # | Requirement | Status |
|---|---|---|
| 1 | Load `a.csv` | done |
| 2 | Train a model | |
| 3 | Plot the loss | |

## 4. Out of scope (v1)
- A web page
### Later
It should scale.

## Glossary
| Term | Meaning |
|---|---|
| Loss | The error |
"""


def test_rows_and_must_sentences_are_judged_and_what_is_out_of_scope_is_not():
    Path("needs.md").write_text(SPEC)
    assert read_requirements(Path("needs.md")).summary().split("\n") == [
        "To be judged (5):",
        "  4. It must run offline, e.g. on a train.",
        "  5. The report **shall** name its data.",
        "  1. Load `a.csv`",
        "  2. Train a model",
        "  3. Plot the loss",
        "Out of scope, not judged (2):",
        "  - A web page",
        "  - It should scale.",
        "Background, not judged (2):",
        "  - A small tool.",
        "  - | Term | Meaning | |---|---| | Loss | The error |",
    ]


@pytest.mark.parametrize(
    "text",
    [
        "The tool must:\n- Load it\n- Plot it\n\n**Out of scope**\n- Serve it\n",
        "- Load it\n- Plot it\n\nThe following are not in scope:\n\n- Serve it\n",
        "- Load it\n- Non-goals:\n  - Serve it\n- Plot it\n",
        "Out of scope\n---\n- Serve it\n## Handling out-of-scope questions\n- Load it\n- Plot it\n",
        "Out of scope: it should not serve.\n\n> - Load it\n> - Plot it\n",
        "| In scope | Out of scope |\n|-|-|\n| Load it | Serve it |\n| Plot it | |\n",
        "Need | Status\n-|-\nLoad it | done\nServe it | Won't do\nPlot it |\n",
        "## Requirements\nLoad it\n\nPlot it\n## Out of scope\n- Serve it\n",
    ],
)
def test_scope_as_people_write_it(text):
    assert [requirement.text for requirement in read(text)[1]] == ["Load it", "Plot it"]
