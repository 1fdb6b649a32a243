import io
import json
import os
import pickle
import re
import struct
import tracemalloc
import zipfile
import zlib
from pathlib import Path

import polars as pl
import pypdf
import pytest
from PIL import Image
from pypdf.generic import DecodedStreamObject, DictionaryObject, NameObject

from autojudge.workspace.tree import Workspace
from tests.workspace.scripts import user_of, write

MARKER = "MARKER0451"
KEY = f"-----BEGIN RSA PRIVATE KEY-----\n{MARKER}\n-----END RSA PRIVATE KEY-----\n"


def test_the_map_has_files_definitions_and_imports(workspace):
    write(workspace, {"app.ts": "import { a } from './a'\nexport async function go() {}\n", ".git/HEAD": "x"})
    shown = user_of(workspace)("map")
    assert "src/model.py (91 bytes)\n  imports numpy, sklearn.svm\n  defines def fit:5" in shown
    assert "imports ./a\n  defines function go:2" in shown
    assert ".git/ (version history" in shown
    assert "HEAD" not in shown


def test_locate_by_name_and_by_text(workspace):
    use = user_of(workspace)
    for name in ("MODEL", "*.py", "src/*.py"):
        assert " 1 paths]\nsrc/model.py\n" in use("locate", name=name)
    assert "src/model.py:6:     return SVR().fit(x, y)" in use("locate", text="svr().")
    assert "Not found" in use("locate", text="svr().", path="results")


def test_lines_and_pages_add_up_to_the_file(workspace):
    content = "".join(f"línea {number}\n" for number in range(1, 301))
    use = user_of(write(workspace, {"log.txt": content.replace("\n", "\r\n")}))
    assert "lines 7 to 8 of 300]\nlínea 7\nlínea 8\nEND" in use(
        "read", path="./log.txt", first_line=7, last_line=8
    )
    assert "has 300 lines" in use("read", path="log.txt", first_line=301)
    pages, offset = [], 0
    while offset is not None:
        shown = use("read", 250, path="log.txt", offset=offset)
        pages.append(re.search(r"\]\n(.*)\nEND CONTENT", shown, re.DOTALL)[1])
        offset = int(more[1]) if (more := re.search(r"offset=(\d+)", shown)) else None
    assert "".join(pages) + "\n" == content


def pdf_of(stream):
    writer = pypdf.PdfWriter()
    page, contents = writer.add_blank_page(200, 200), DecodedStreamObject()
    font = {"/Type": "/Font", "/Subtype": "/Type1", "/BaseFont": "/Helvetica"}
    font = DictionaryObject({NameObject(key): NameObject(value) for key, value in font.items()})
    page[NameObject("/Resources")] = DictionaryObject(
        {NameObject("/Font"): DictionaryObject({NameObject("/F1"): font})}
    )
    contents.set_data(stream)
    page.replace_contents(contents.flate_encode())
    writer.write(file := io.BytesIO())
    return file.getvalue()


def test_notebooks_tables_and_pdfs_are_read_and_searched(workspace):
    outputs = [
        {"text": ["tide 4\n"]},
        {"data": {"image/png": "QUJD" * 9}},
        {"ename": "KeyError", "evalue": "x"},
    ]
    cell = {
        "cell_type": "code",
        "execution_count": 1,
        "source": ["def f():\n", "    pass"],
        "outputs": outputs,
    }
    write(workspace, {"a.ipynb": json.dumps({"cells": [cell]}), "a.csv": 'name,n\n"tide\n",4\n'})
    write(workspace, {"a.pdf": pdf_of(b"BT /F1 9 Tf (High tide) Tj ET"), "broken.pdf": "%PDF-1.4 no"})
    pl.DataFrame({"name": ["tide"], "n": [4]}).write_parquet(workspace / "a.parquet")
    with zipfile.ZipFile(workspace / "a.xlsx", "w") as book:
        book.writestr("xl/sharedStrings.xml", '<sst xmlns="x"><si><t>tide</t></si></sst>')
        cells = '<c r="A1" t="s"><v>0</v></c><c r="B1"><v>4</v></c>'
        book.writestr("xl/worksheets/sheet1.xml", f'<worksheet xmlns="x"><row>{cells}</row></worksheet>')
    use = user_of(workspace)
    expected = {
        "a.ipynb": "def f():\n    pass\n⟦output⟧\ntide 4\n\n⟦image output⟧\n\n⟦output⟧\nKeyError: x",
        "a.csv": "⟦2 rows, any header included⟧name,n",
        "a.parquet": "name,n\ntide,4",
        "a.xlsx": "A1=tide, B1=4",
        "a.pdf": "⟦page 1 of 1⟧\nHigh tide",
    }
    for path, text in expected.items():
        assert text in use("read", path=path)
        assert f"\n{path}:" in use("locate", text="tide")
    assert "damaged" in use("read", path="broken.pdf")


def test_nothing_is_run_or_unpickled(workspace, tmp_path):
    class Touches:
        def __reduce__(self):
            return Path.touch, (tmp_path / "ran",)

    write(
        workspace, {"model.pkl": pickle.dumps(Touches()), "setup.py": f"open({str(tmp_path / 'ran')!r}, 'w')"}
    )
    use = user_of(workspace)
    assert "A binary file of" in use("read", path="model.pkl")
    assert "setup.py" in use("map")
    assert "setup.py:1" in use("locate", text="open(")
    assert not (tmp_path / "ran").exists()


def test_images_are_shrunk_and_bombs_refused(workspace):
    Image.new("RGBA", (3000, 1500)).save(workspace / "plot.png")
    small = (workspace / "plot.png").read_bytes()
    for name, side in (("big.png", 6000), ("bomb.png", 60_000)):
        header = b"IHDR" + struct.pack(">II", side, side) + small[24:29]
        write(workspace, {name: small[:12] + header + struct.pack(">I", zlib.crc32(header)) + small[33:]})
    write(workspace, {"cut.png": small[:60], "bomb.pdf": pdf_of(b" " * 50_000_000)})
    use = user_of(workspace)
    picture = Image.open(io.BytesIO(use("read", path="plot.png").data))
    assert (picture.size, picture.getpixel((0, 0))) == ((1200, 600), (255, 255, 255))
    assert "over the limit" in use("read", path="big.png")
    assert "over the limit" in use("read", path="bomb.png")
    assert "damaged" in use("read", path="cut.png")
    assert "no room" in use("read", 500, path="plot.png")
    assert "too much to be read" in use("read", path="bomb.pdf")


def test_no_path_or_link_leads_out(workspace, tmp_path):
    outside = write(tmp_path / "workspace-next-door", {"notes.txt": MARKER})
    links = {"file": outside / "notes.txt", "folder": outside, "up": "..", "chain": "file", "loop": "loop"}
    for name, target in (links | {"here": ".", "code": "src", "alias.py": "src/model.py"}).items():
        (workspace / name).symlink_to(target)
    os.mkfifo(workspace / "pipe")
    use = user_of(workspace)
    beside = f"{outside.name}/notes.txt"
    for path in (
        *(str(outside / "notes.txt"), str(workspace / "src/model.py"), f"../{beside}", f"src/../../{beside}"),
        *("file", "folder/notes.txt", f"up/{beside}", "chain", "loop", "loop/x", "pipe", "here/file", "a\0b"),
    ):
        assert use("read", path=path).startswith("Refused"), path
    for path in ("..", str(outside), "folder/notes.txt", "folder", "up", ""):
        shown = use("map", path=path) + use("locate", path=path) + use("locate", text="marker", path=path)
        assert not re.search(f"{MARKER}|notes.txt|next-door", shown)
    for path in ("alias.py", "code/model.py", "here/here/src/model.py"):
        assert "SVR" in use("read", path=path)


@pytest.mark.parametrize("swap", ["link", "pipe", "folder"])
def test_what_takes_a_listed_files_place_is_not_opened(workspace, tmp_path, swap):
    outside = write(tmp_path / "outside", {"model.py": MARKER})
    use, file = user_of(workspace), workspace / "src/model.py"
    (replaced := file.parent if swap == "folder" else file).rename(tmp_path / "aside")
    os.mkfifo(file) if swap == "pipe" else replaced.symlink_to(
        outside / "model.py" if swap == "link" else outside
    )
    assert use("read", path="src/model.py").startswith("Refused")


def test_secrets_are_withheld_by_name_and_by_content(workspace):
    named = [".env", "app/.env.local", "prod.ENV", "id_ed25519", "tls.key", ".ssh/deploy", "config/real"]
    write(workspace, dict.fromkeys(named, f"NAME={MARKER}\n") | {".env": f"API_KEY='{MARKER}-live'\n"})
    cell = {"cell_type": "markdown", "source": KEY.splitlines(keepends=True)}
    copies = {
        "notes.txt": f"before\n{KEY}after\n",
        "account.json": json.dumps({"private_key": KEY}),
        "keys.ipynb": json.dumps({"cells": [cell]}),
        "keys.py": f'"""\n{KEY.replace(MARKER, "import " + MARKER)}"""',
        "cut.txt": KEY[:-30],
        "run.log": f"using {MARKER}-live\n",
        "long.log": "x\n" * 2**21 + KEY + "y" * (2**18 - len(KEY) + 25),
    }
    write(workspace, copies)
    (workspace / "settings").symlink_to(".env")
    (workspace / ".env.production").symlink_to("config/real")
    (workspace / "copy.txt").hardlink_to(workspace / "tls.key")
    use = user_of(workspace)
    for path in (*named, "settings", "copy.txt"):
        assert use("read", path=path) == "Refused: it is withheld, as it may hold secrets."
    assert "Not found" in use("locate", text=MARKER)
    assert MARKER not in use("map") + "".join(use("read", path=path) for path in copies)
    assert "notes.txt:5: after" in use("locate", text="after")


def bytes_read():
    return int(Path("/proc/self/io").read_text().split()[1])


def test_a_huge_file_of_one_line_takes_little_reading_and_memory(workspace, require):
    require(Path("/proc/self/io").exists(), "needs Linux's count of bytes read")
    with (workspace / "train.log").open("wb") as file:
        file.write(b"x" * 2**20 + b"needle")
        file.seek(2**30)
        file.write(b"accuracy 0.91")
    before = bytes_read()
    tracemalloc.start()
    use = user_of(workspace)
    assert "1,073,741,837 bytes" in use("map")
    assert "Go on with offset" in use("read", path="train.log")
    hit = use("locate", text="needle")
    assert "only in part" in hit
    assert "xneedle" in use("read", path="train.log", offset=int(re.search(r"offset (\d+)", hit)[1]))
    assert "accuracy 0.91" in use("locate", text="accuracy")
    assert Workspace(workspace).fingerprint
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 40 * 2**20
    assert bytes_read() - before < 10 * 2**20


def test_fifty_thousand_files_take_little_memory_and_do_not_crowd_out_the_code(workspace):
    for folder in range(50):
        first = write(workspace, {f"data/{folder}/0.txt": "row\n"}) / f"data/{folder}/0.txt"
        for number in range(1, 1000):
            os.link(first, f"{first.parent}/{number}.txt")
    tracemalloc.start()
    use = user_of(workspace)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 40 * 2**20
    shown = use("map")
    assert "defines def fit:5" in shown
    assert re.search(r"Not listed: 49,\d\d\d more", shown)
    assert "50,001 paths" in use("locate", name="*.txt")
    hits = use("locate", 6000, text="r")
    assert re.search(r"searched \d\d\d of 50,002 files", hits)
    assert "src/model.py:2" in hits
