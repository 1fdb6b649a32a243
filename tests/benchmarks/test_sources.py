import hashlib
import os
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from autojudge.errors import InputError
from autojudge_benchmarks.reading.sources import UniqueIds, files_under, parquet_rows, unpacked
from autojudge_benchmarks.registry import load
from tests.benchmarks.fixtures import who_and_when

REVISION = load("who_and_when").dataset.revision
# The client reads its settings when it is imported, so each download has a process of its own.
FETCH = """
from autojudge.errors import InputError
from autojudge_benchmarks.registry import load
try:
    print(load("who_and_when").dataset.fetch(["hand_crafted"]))
except InputError as error:
    print(error)
"""


@pytest.fixture
def hub(tmp_path):
    """Yields a function that fetches from a gated hub on loopback, and the paths that it was asked for."""
    files, asked = who_and_when.write_parquet(tmp_path / "hub"), []

    class Hub(BaseHTTPRequestHandler):
        def do_HEAD(self):
            asked.append(self.path)
            allowed = self.headers["Authorization"] == "Bearer hf_good"
            body = (files / self.path.rsplit("/", 1)[1]).read_bytes() if allowed else b""
            self.send_response(200 if allowed else 401)
            self.send_header("Content-Length", str(len(body)))
            if allowed:
                self.send_header("X-Repo-Commit", REVISION)
                self.send_header("ETag", hashlib.sha256(body).hexdigest())
            else:
                self.send_header("X-Error-Code", "GatedRepo")
            self.end_headers()
            return body

        def do_GET(self):
            self.wfile.write(self.do_HEAD())

        def log_message(self, *arguments):
            pass

    def fetch(token):
        settings = {name: value for name, value in os.environ.items() if not name.startswith("HF_")}
        settings |= {"HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}", "NO_PROXY": "127.0.0.1"}
        settings |= {"HF_HOME": str(tmp_path / "cache"), "HF_TOKEN": token}
        command = [sys.executable, "-c", FETCH]
        return subprocess.run(command, env=settings, capture_output=True, text=True, check=True).stdout

    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield fetch, asked
        server.shutdown()


def test_only_the_needed_file_is_downloaded_at_its_revision_and_only_once(hub, tmp_path):
    fetch, asked = hub
    folder = tmp_path / fetch("hf_good").strip()
    assert set(asked) == {f"/datasets/Kevin355/Who_and_When/resolve/{REVISION}/Hand-Crafted.parquet"}
    assert [case.trace_id for case in load("who_and_when").dataset.read(folder, None)] == ["shared", "h2"]
    asked.clear()
    assert (fetch("hf_good").strip(), asked) == (str(folder), [])


def test_a_refused_download_is_one_line_that_says_what_to_do(hub):
    [line] = hub[0]("").splitlines()
    assert "set HF_TOKEN" in line
    assert "point --data" in line


def test_files_come_in_natural_order_without_clutter_or_loops(tmp_path):
    for name in ("a/10.json", "a/2.JSON", "a/._2.json", "a/x.txt", "__MACOSX/a/3.json", ".git/4.json"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    (tmp_path / "a/loop").symlink_to(tmp_path)
    assert [file.name for file in files_under(tmp_path, ".json")] == ["2.JSON", "10.json"]


def test_made_ids_never_collide_with_given_ones():
    assert list(map(UniqueIds(), ["a", "a#2", "a", "a#3", "a"])) == ["a", "a#2", "a#3", "a#3#2", "a#4"]


def test_a_broken_download_is_named(tmp_path):
    (broken := tmp_path / "data.zip").write_text("<html>Sign in</html>")
    with pytest.raises(InputError, match=r"data\.zip: not a readable zip"), unpacked(broken):
        pass
    with pytest.raises(InputError, match="not a readable Parquet file"):
        list(parquet_rows(broken))
