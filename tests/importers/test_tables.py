"""These test tables as people save them, and rows of single messages, which must never merge in silence."""

import csv
import gzip
import json

import pyarrow
import pyarrow.parquet
import pytest

from autojudge.importers import Unreadable, read_traces
from autojudge.importers.files import entries
from autojudge.plumbing import files
from tests.importers.builders import save, told, user

HEADER = "conversation_id,role,content\n"
BODY = "x,user,go\nx,assistant,gone\ny,user,stop\n"
BOTH = {"x": [("user", "go"), ("assistant", "gone")], "y": [("user", "stop")]}


def read(folder, text=None, name="a.csv"):
    if text is not None:
        (folder / name).write_bytes(text.encode(errors="surrogateescape"))
    return {
        one.id: one.error if isinstance(one, Unreadable) else told(one.trace) for one in read_traces([folder])
    }


def chats(*names):
    return HEADER + "".join(f"{name},user,m{row}\n" for row, name in enumerate(names, start=1))


def said(*rows):
    return [("user", f"m{row}") for row in rows]


@pytest.mark.parametrize(
    "text",
    [
        "Support chats\n\n" + HEADER + BODY,
        "Conversations,,\nExported,2026-01-05,\n,,\n" + HEADER + BODY,
        "sep=;\r\n" + (HEADER + BODY).replace(",", ";").replace("\n", "\r\n"),
        (HEADER + BODY).replace(",", "|"),
        (HEADER + BODY).replace(",", ", "),
        HEADER + BODY.replace("y,", "\ufeff" + HEADER + "y,"),
        HEADER + BODY.replace("x,a", "x ,a"),
    ],
)
def test_a_csv_file_in_a_folder_is_read_as_it_was_saved(tmp_path, text):
    assert read(tmp_path, text) == BOTH


@pytest.mark.parametrize("suffix", ["csv", "tsv", "parquet"])
@pytest.mark.parametrize(
    "header",
    [
        "conversation_id,Role,Message",
        "Conversation Id,ROLE,Content",
        "Conversation ID , role,TEXT",
        "conversationId,role,message",
        "ConversationID,Role,Content",
        "chat-id,role,content",
    ],
)
def test_headers_are_read_in_any_case_and_spacing(tmp_path, header, suffix):
    text = f"{header}\n{BODY}"
    if suffix == "parquet":
        table = pyarrow.Table.from_pylist(list(csv.DictReader(text.splitlines())))
        pyarrow.parquet.write_table(table, tmp_path / "a.parquet")
    else:
        (tmp_path / f"a.{suffix}").write_text(text.replace(",", "\t" if suffix == "tsv" else ","))
    assert read(tmp_path) == BOTH


def test_a_table_inside_a_message_is_text_and_a_message_may_be_empty(tmp_path):
    text = " Here:\r\n| role | content | messages | input |\r\nx,user,b"
    found = read(tmp_path, f'{HEADER}x,user,"{text}"\nx,assistant,\nx,user,well?\ny,user,stop\n')
    assert (found["x"][0], found["x"][-1]) == (("user", text), ("user", "well?"))


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        (HEADER + 'x,user,"go\ny,user,stop\n', "line 2: a quotation mark is never closed"),
        (HEADER + "x,user,go, now\n", "row 1: more cells than columns"),
        ((HEADER + BODY).encode("utf-16").decode(errors="surrogateescape"), "not UTF-8"),
        ("role,Content,content\nuser,go,stop\n", "row 1: more than one column is called content"),
    ],
)
def test_a_faulty_table_of_traces_in_a_folder_is_a_failed_row(tmp_path, text, problem):
    assert problem in read(tmp_path, text)["a"]


def test_the_limit_on_cells_of_other_csv_readers_is_never_changed(tmp_path):
    (tmp_path / "a.csv").write_text("messages\n" + f'"{[user("x" * 200_000)]}"\n' * 2)
    assert [csv.field_size_limit() for _ in read_traces([tmp_path])] == [131_072] * 2


@pytest.mark.parametrize("blank", ["", " ", "NULL"])
def test_a_blank_id_between_two_conversations_fails_those_two_and_names_its_row(tmp_path, blank):
    found = read(tmp_path, chats("a", "a", "b", "b", blank, "c", "d", "d"))
    assert (list(found), found["a"], found["d"]) == (list("abcd"), said(1, 2), said(7, 8))
    assert found["b"] == found["c"]
    assert 'row 5 ("m5") has no conversation_id' in found["b"]


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        (["a", "", "a", "b"], {"a": said(1, 2, 3), "b": said(4)}),
        (["a", "", "", "b", ""], {"a": said(1, 2, 3), "b": said(4, 5)}),
        (["", "a", "a"], {"a": said(1, 2, 3)}),
    ],
)
def test_a_blank_id_with_one_meaning_is_filled_in_with_a_notice(tmp_path, names, expected):
    assert read(tmp_path, chats(*names)) == expected
    assert "without a conversation_id" in next(read_traces([tmp_path])).notices[0]


def test_a_blank_id_among_interleaved_lines_fails_every_conversation_that_is_under_way(tmp_path):
    names = ["z", "a", "b", None, "b", "a", "c"]
    save(tmp_path / "a.jsonl", *(user("hi") | {"Conversation Id": name, "session_id": "s"} for name in names))
    found = read(tmp_path)
    assert {name: "line 4" in outcome for name, outcome in found.items()} == {
        **dict.fromkeys("zc", False),
        **dict.fromkeys("ab", True),
    }


def test_a_table_that_names_no_conversation_says_that_it_is_one_trace(tmp_path):
    (tmp_path / "a.csv").write_text("ticket_id,role,content\n" + BODY)
    [trace] = read_traces([tmp_path])
    assert "was read as one trace" in trace.notices[-1]


def test_a_row_of_totals_fails_alone(tmp_path):
    found = read(tmp_path, HEADER + BODY + "Total,,3\n")
    assert "row 4 is no message" in found.pop("Total")
    assert found == BOTH


def test_ids_on_the_replies_alone_do_not_split_a_conversation(tmp_path):
    replies = ({"role": "assistant", "content": "ok", "trace_id": name} for name in "ab")
    save(tmp_path / "a.json", [turn for reply in replies for turn in (user("go"), reply)])
    assert read(tmp_path) == {"a": [("user", "go"), ("assistant", "ok")] * 2}


@pytest.mark.parametrize("cell", ["x" * 9000, "x\n" * 4500], ids=["one line", "many lines"])
def test_a_cell_past_the_limit_is_refused_with_its_line(tmp_path, monkeypatch, cell):
    monkeypatch.setattr(files, "MAX_BYTES", 2000)
    (tmp_path / "a.csv.gz").write_bytes(gzip.compress(f'{HEADER}x,user,"{cell}"\n'.encode()))
    assert "a.csv.gz: line 2: larger than the limit" in read(tmp_path)["a"]


def test_too_many_messages_are_refused_before_they_are_parsed(tmp_path, monkeypatch):
    parsed = []
    monkeypatch.setattr(entries, "parse_json", lambda line, source: parsed.append(line) or json.loads(line))
    for module in (files, entries):
        monkeypatch.setattr(module, "MAX_BYTES", 64_000)
    (tmp_path / "a.jsonl.gz").write_bytes(gzip.compress((json.dumps(user("x" * 70)) + "\n").encode() * 1000))
    assert "its lines of spans, events or messages: larger than the limit" in read(tmp_path)["a"]
    assert len(parsed) < 30
