import json
import struct
import zipfile
import zlib

import pytest

from autojudge.errors import InputError
from autojudge.importers import as_trace, read_traces
from autojudge.plumbing.files import zstd
from tests.importers.builders import CHAT, TOLD, assistant, shown, told, user

CALL = {
    "role": "assistant",
    "content": "",
    "tool_calls": [{"id": "c1", "function": "look", "arguments": {"city": "Oslo"}}],
}
SAMPLE = {
    "id": 7,
    "epoch": 1,
    "input": "Weather?",
    "target": "SECRET",
    "scores": {"match": {"value": "SECRET"}},
    "messages": [CHAT[0], CALL, CHAT[2] | {"content": "attachment://k", "function": "look"}, CHAT[3]],
    "attachments": {"k": "snow"},
}


def archive(path, samples, header="header.json"):
    with zipfile.ZipFile(path, "w") as file:
        for name, content in samples.items():
            file.writestr(f"samples/{name}_epoch_1.json", content)
        file.writestr(header, "{}")
    return path


def restate_first_member(path, method, checksum, size):
    data = bytearray(path.read_bytes())
    entry = data.index(b"PK\x01\x02")
    for layout, offset, value in (("<H", 10, method), ("<I", 16, checksum), ("<I", 24, size)):
        struct.pack_into(layout, data, entry + offset, value)
        struct.pack_into(layout, data, offset - 2, value)  # The member's own header says the same.
    path.write_bytes(data)
    return path


def test_zstandard_in_several_frames_in_an_unfinished_log(tmp_path):
    data = json.dumps(SAMPLE).encode()
    path = archive(
        tmp_path / "a.eval",
        {7: zstd.compress(data[:50]) + zstd.compress(data[50:])},
        "_journal/start.json",
    )
    trace = as_trace(restate_first_member(path, 93, zlib.crc32(data), len(data)))
    assert (trace.id, told(trace)) == ("7", TOLD)
    assert "SECRET" not in shown(trace)


@pytest.mark.parametrize(("size", "message"), [(2**31, "larger than the limit"), (100, "damaged")])
def test_a_member_that_unpacks_too_large_spares_the_others(tmp_path, size, message):
    path = archive(tmp_path / "a.eval", {2: zstd.compress(b" " * 10**7), 10: json.dumps(SAMPLE)})
    large, fine = read_traces([restate_first_member(path, 93, 0, size)])
    assert message in large.error
    assert told(fine.trace) == TOLD


def test_attachments_cannot_multiply_past_the_limit():
    sample = {"messages": [user("attachment://k")] * 300, "attachments": {"k": "x" * 2**20}}
    with pytest.raises(InputError, match="larger than the limit"):
        as_trace({"eval": {}, "samples": [sample]})


def test_errors_and_limits_are_steps():
    failed = CHAT[2] | {"content": "", "error": {"type": "timeout", "message": "too slow"}}
    sample = SAMPLE | {
        "messages": [CALL, failed],
        "error": {"message": "crashed"},
        "limit": {"type": "token"},
    }
    steps = as_trace({"eval": {}, "samples": [sample]}).steps
    assert [(step.note, step.text) for step in steps[1:]] == [
        ("tool error", "too slow"),
        ("error", "crashed"),
        ("limit", '{"type": "token"}'),
    ]


def test_sub_agents_are_read_from_the_events_and_scorers_are_not():
    def within(name, kind, parent, *events):
        begin = {"event": "span_begin", "id": name, "parent_id": parent, "type": kind, "name": name}
        return [begin, *({"span_id": name} | event for event in events), {"event": "span_end", "id": name}]

    def model(reply, *refs):
        return {
            "event": "model",
            "input": [],
            "input_refs": refs,
            "output": {"choices": [{"message": reply}]},
        }

    used = {"event": "tool", "id": "c1", "function": "look", "arguments": {"city": "Oslo"}, "result": "snow"}
    scout = within("scout", "agent", "t", model(assistant("White."), [3, 4]))
    events = [
        *within(
            "lead",
            "agent",
            None,
            model(CALL, [0, 1]),
            *within("t", "tool", "lead", used, *scout),
            model(CHAT[3], [0, 3]),
        ),
        *within("grader", "scorer", None, model(assistant("SECRET"), [4, 5])),
    ]
    pool = [*SAMPLE["messages"][:3], user("Oslo"), user("SECRET")]
    assert told(
        {"eval": {}, "samples": [SAMPLE | {"events": events, "events_data": {"messages": pool}}]}
    ) == [
        ("user", "Weather?"),
        ("lead", TOLD[1][1]),
        ("lead", "Oslo"),
        ("scout", "White."),
        ("look", "snow"),
        ("lead", "It snows."),
    ]


def test_other_archives_are_refused(tmp_path):
    with pytest.raises(InputError, match="not an Inspect log"):
        as_trace(archive(tmp_path / "a.zip", {}, "notes.txt"))
    with pytest.raises(InputError, match="--no-log-samples"):
        as_trace(path := archive(tmp_path / "a.eval", {}))
    path.write_bytes(path.read_bytes()[:40])
    with pytest.raises(InputError, match="damaged"):
        as_trace(path)
