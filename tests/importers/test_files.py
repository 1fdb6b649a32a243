import json
import os

import pytest

from autojudge.errors import InputError
from autojudge.importers import Unreadable, as_trace, read_traces
from tests.importers.builders import CHAT, TOLD, TRACE_ID, atif, calls_of, otlp, save, shown, told


def ids(*paths):
    return [trace.id for trace in read_traces(paths)]


def test_a_folder_is_read_in_order_without_its_clutter(tmp_path):
    for name in ("b.JSON", "a/z.json", ".hidden.json", ".git/x.json", "__MACOSX/b.json", "notes.txt"):
        save(tmp_path / name, CHAT)
    assert ids(tmp_path) == ids(tmp_path, tmp_path / "b.JSON") == ["z", "b"]
    assert ids(tmp_path / "notes.txt") == ["notes"]


def test_a_missing_path_or_an_empty_folder_is_refused_at_once(tmp_path):
    with pytest.raises(InputError, match="no trace file"):
        read_traces([tmp_path])
    with pytest.raises(InputError, match=r"gone\.json: no such file"):
        read_traces([save(tmp_path / "a.json", CHAT), tmp_path / "gone.json"])


def test_ids_are_qualified_only_where_they_would_be_shared(tmp_path):
    def named(own_id):
        return {"id": own_id, "messages": CHAT}

    save(tmp_path / "monday/run.json", CHAT)
    save(tmp_path / "tuesday/run.json", CHAT)
    save(tmp_path / "lines.jsonl", named("own"), CHAT, named("twin"), named("twice"), named("twice"))
    save(tmp_path / "other.json", named("twin"))
    expected = ["own", "lines:2", "lines:twin", "lines:4", "lines:5", "monday/run", "other", "tuesday/run"]
    assert ids(tmp_path) == expected
    assert sorted(ids(*sorted(tmp_path.iterdir(), reverse=True))) == sorted(expected)


def test_bad_files_and_lines_spare_the_others(tmp_path):
    (tmp_path / "a.json").write_text('{"messages": [')
    (tmp_path / "b.jsonl").write_bytes(b'{"cut\n\n"caf\xe9"\n' + json.dumps(CHAT).encode())
    (tmp_path / "c.json").symlink_to("nowhere")
    os.mkfifo(tmp_path / "d.json")
    with (tmp_path / "e.json").open("wb") as sparse:
        sparse.truncate(2**28 + 1)
    save(tmp_path / "f.json", [{"messages": CHAT}, {"unknown": 1}])
    traces = {trace.id: trace for trace in read_traces([tmp_path])}
    assert [told(traces.pop(name).trace) for name in ("b:4", "f:1")] == [TOLD, TOLD]
    causes = {
        "a": "a.json: not valid JSON",
        "b:1": "b.jsonl, line 1: not valid JSON",
        "b:3": "line 3: not UTF-8",
        "c": "no such file",
        "d": "not an ordinary file",
        "e": "larger than the limit",
        "f:2": "item 2: not a trace",
    }
    assert {name: causes[name] in trace.error for name, trace in traces.items()} == dict.fromkeys(
        causes, True
    )


@pytest.mark.parametrize("suffix", ["json", "jsonl"])
@pytest.mark.parametrize(
    "text",
    [
        json.dumps(CHAT, indent=1),
        "\n".join(map(json.dumps, CHAT)),
        "\n\n".join(json.dumps(otlp([one])) for one in calls_of(CHAT)),
    ],
    ids=["indented", "a message a line", "a batch of spans a line"],
)
def test_one_trace_over_many_lines_as_windows_saves_it(tmp_path, suffix, text):
    path = tmp_path / f"a.{suffix}"
    path.write_text(text + "\n", encoding="utf-8-sig", newline="\r\n")
    assert told(path) == TOLD


def test_a_conversation_with_a_broken_line_is_not_judged_without_it(tmp_path):
    path = save(tmp_path / "a.jsonl", *CHAT)
    path.write_text(path.read_text()[:-5])
    [trace] = read_traces([path])
    assert isinstance(trace, Unreadable)
    assert "line 4: not valid JSON" in trace.error


def test_one_export_can_hold_many_traces(tmp_path):
    spans = calls_of(CHAT)
    path = save(tmp_path / "a.json", otlp([spans[0], *(one | {"trace_id": "ab"} for one in spans), spans[1]]))
    assert [(trace.id, told(trace.trace)) for trace in read_traces([path])] == [
        (TRACE_ID, TOLD),
        ("ab", TOLD),
    ]
    with pytest.raises(InputError, match="more than one trace"):
        as_trace(path)


def delegating(*references):
    return {
        "message": "delegate",
        "observation": {"results": [{"subagent_trajectory_ref": list(references)}]},
    }


def test_atif_files_that_another_refers_to_are_part_of_its_trace(tmp_path):
    step = delegating({"trajectory_path": "a/sub.json"}, {"trajectory_id": "e"})
    embedded = [atif("count", "3", name="counter", trajectory_id="e")]
    save(
        tmp_path / "main.json",
        atif("go", step, subagent_trajectories=embedded, continued_trajectory_ref="b.json"),
    )
    save(tmp_path / "a/sub.json", atif("look", "seen", name="scout"))
    save(
        tmp_path / "b.json",
        atif({"message": "go", "is_copied_context": True}, "done", continued_trajectory_ref="c.json"),
    )
    assert [(step.id, step.speaker, step.text) for step in as_trace(tmp_path).steps] == [
        (1, "user", "go"),
        (2, "main", "delegate"),
        ("sub-1/1", "main", "look"),
        ("sub-1/2", "scout", "seen"),
        ("sub-2/1", "main", "count"),
        ("sub-2/2", "counter", "3"),
        ("cont-1/2", "main", "done"),
        ("cont-2", "system", "[the run goes on in c.json, which is absent]"),
    ]


def test_atif_references_stay_inside_the_folder_and_may_be_circular(tmp_path):
    outside = save(tmp_path / "outside.json", atif("PRIVATE"))
    folder = tmp_path / "run"
    step = delegating(
        *({"trajectory_path": name} for name in ("../outside.json", str(outside), "link", "\0"))
    )
    save(folder / "a.json", atif("go", step, continued_trajectory_ref="b.json"))
    save(folder / "b.json", atif("more", continued_trajectory_ref="a.json"))
    (folder / "link").symlink_to(outside)
    trace = as_trace(folder)
    assert (trace.id, trace.step_ids) == ("a", [1, 2, "cont-1/1"])
    assert "PRIVATE" not in shown(trace)


def test_atif_sub_agents_nest_only_so_deep(tmp_path):
    for number in range(103):
        save(tmp_path / f"{number}.json", atif("go", delegating({"trajectory_path": f"{number + 1}.json"})))
    with pytest.raises(InputError, match="nested deeper than the limit"):
        as_trace(tmp_path)
