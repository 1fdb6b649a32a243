"""These test compressed files, tables and odd folders, which must give the same traces as plain files."""

import csv
import gzip
import json

import pyarrow
import pyarrow.parquet
import pytest

from autojudge.importers import Unreadable, as_trace, read_traces
from autojudge.plumbing import files
from tests.importers.builders import CASES, CHAT, TOLD, assistant, save, told, user

PACKERS = {"gz": gzip.compress, "zst": files.zstd.compress}
ROWS = [
    {"id": "007", "messages": CHAT, "label": "SECRET"},
    {"id": "b", "messages": [user("x" * 200_000)], "label": ""},
]


def read(*paths):
    return [(one.id, told(one.trace)) for one in read_traces(paths)]


@pytest.mark.parametrize("packing", PACKERS)
@pytest.mark.parametrize("name", ["codex-rollout.jsonl", "swe-agent.traj", "sharegpt.json"])
def test_a_compressed_file_gives_the_same_traces(tmp_path, packing, name):
    packed = PACKERS[packing]((CASES / name).read_bytes())
    (path := tmp_path / f"{name}.{packing}").write_bytes(packed)
    assert read(tmp_path) == read(CASES / name)
    path.write_bytes(packed[:-20])
    assert "damaged compressed file" in next(read_traces([path])).error


def test_the_size_limit_holds_for_unpacked_bytes_and_spares_the_lines_after(tmp_path, monkeypatch):
    monkeypatch.setattr(files, "MAX_BYTES", 2000)
    large = json.dumps([user("x" * 9000)])
    (tmp_path / "a.json.gz").write_bytes(gzip.compress(large.encode()))
    (tmp_path / "b.jsonl").write_text("\n".join([large, json.dumps(CHAT), large, json.dumps(CHAT)]))
    outcomes = {
        one.id: isinstance(one, Unreadable) and "larger than the limit" in one.error
        for one in read_traces([tmp_path])
    }
    assert outcomes == {"a": True, "b:1": True, "b:2": False, "b:3": True, "b:4": False}


def write_csv(path, spell, delimiter=","):
    with path.open("w", encoding="utf-8-sig", newline="") as file:
        rows = ([number, row["id"], spell(row["messages"]), row["label"]] for number, row in enumerate(ROWS))
        csv.writer(file, delimiter=delimiter).writerows([["", *ROWS[0]], *rows, []])


def write_data_set(folder):
    table = pyarrow.Table.from_pylist(ROWS)
    with pyarrow.ipc.new_stream(str(folder / "data-00000-of-00001.arrow"), table.schema) as writer:
        writer.write_table(table)
    for name in ("state.json", "dataset_info.json"):
        save(folder / name, {"_fingerprint": "f"})


def write_parquet(path, rows):
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(rows), path)


TABLES = {
    "parquet": lambda folder: write_parquet(folder / "a.parquet", ROWS),
    "parquet of JSON text": lambda folder: write_parquet(
        folder / "a.parquet", [row | {"messages": list(map(json.dumps, row["messages"]))} for row in ROWS]
    ),
    "csv": lambda folder: write_csv(folder / "a.csv", json.dumps),
    "csv from pandas": lambda folder: write_csv(folder / "a.csv", repr, ";"),
    "tsv": lambda folder: write_csv(folder / "a.tsv", json.dumps, "\t"),
    "data set": write_data_set,
}


@pytest.mark.parametrize("table", TABLES)
def test_a_table_gives_a_trace_a_row_and_a_table_of_labels_beside_it_gives_none(tmp_path, table):
    TABLES[table](tmp_path)
    (tmp_path / "labels.csv").write_text("trace_id,success\n007,true\n")
    (tmp_path / "notes.csv").write_text("trace_id,note\n007,café\n", encoding="cp1252")
    (tmp_path / "results.csv").write_text("task,steps\n007,4\n")
    assert read(tmp_path) == [("007", TOLD), ("b", [("user", "x" * 200_000)])]
    assert "keys trace_id, success" in next(read_traces([tmp_path / "labels.csv"])).error


def test_parquet_gives_no_call_the_arguments_of_another(tmp_path):
    chat = [assistant(None, ("a", "look", {"city": "Oslo"}), ("b", "add", {"n": 1}))]
    write_parquet(tmp_path / "a.parquet", [{"messages": chat}])
    assert told(tmp_path) == told(chat)


def test_a_table_with_a_message_a_row_is_split_by_conversation(tmp_path):
    (tmp_path / "a.csv").write_text(
        "conversation_id,Role,Content\nx,user,go\n  \ny,user,stop\nx,assistant,gone\n"
    )
    assert read(tmp_path) == [("x", [("user", "go"), ("assistant", "gone")]), ("y", [("user", "stop")])]


def test_traces_that_share_an_id_are_told_their_new_ones(tmp_path):
    first, _ = read_traces([save(tmp_path / "a.jsonl", ROWS[0], ROWS[0])])
    assert first.notices == ("More than one trace has the id 007, so this one is called a:1.",)


def test_the_plain_formats_metadata_stands_beside_the_trace(tmp_path):
    plain = {"id": "a", "task": "t", "steps": [{"speaker": "a", "text": "x"}]}
    metadata = {"release": "v2", "cost": 0.5, "cached": True, "app": {"tags": ["a", "b"]}, "none": None}
    [imported] = read_traces([save(tmp_path / "a.json", plain | {"metadata": metadata})])
    assert imported.metadata == {"release": "v2", "cost": 0.5, "cached": "true", "app.tags": "a,b"}
    assert imported.trace == as_trace(plain)


def test_the_walk_of_a_folder_ends_on_links_that_loop(tmp_path):
    root = save(tmp_path / "root/a.json", CHAT).parent
    save(tmp_path / "beside/b.json", CHAT)
    for name, target in {"one": ".", "two": ".", "up": "..", "self": "self", "out": "../beside"}.items():
        (root / name).symlink_to(target)
    assert files.walk_files(root, [".json"]) == [root / "a.json", root / "out/b.json"]
    assert files.walk_files(root, [".json"], skip=[tmp_path / "beside"]) == [root / "a.json"]
    assert read(root) == [("a", TOLD)]
