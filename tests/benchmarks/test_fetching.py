"""What TRAIL, Aegis and AgentRewardBench ask of a hub, here one on loopback."""

import hashlib
import os
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote

import pytest

from autojudge_benchmarks.registry import load
from tests.benchmarks.fixtures import aegis, agent_reward_bench, trail

# In a process of its own, since the hub's client reads its address once, on import.
FETCH = """
import sys
from autojudge_benchmarks.registry import load
benchmark, subsets = load(sys.argv[1]), sys.argv[2:] or None
print(sum(case.trace is not None for case in benchmark.dataset.read(benchmark.dataset.fetch(subsets), subsets)))
"""


@pytest.mark.parametrize(
    ("name", "repository", "write", "subsets", "files", "traces"),
    [
        ("trail", "PatronusAI/TRAIL", trail.write_parquet, ["gaia"], 1, 3),
        ("aegis", "Fancylalala/AEGIS", aegis.write, [], 1, 3),
        ("agent_reward_bench", "McGill-NLP/agent-reward-bench", agent_reward_bench.write, [], 2 + 3, 3),
    ],
)
def test_only_the_files_needed_are_fetched(tmp_path, name, repository, write, subsets, files, traces):
    upstream, revision, sent = write(tmp_path / "upstream"), load(name).dataset.revision, []

    class Hub(BaseHTTPRequestHandler):
        def do_GET(self):
            path = unquote(self.path).removeprefix(f"/datasets/{repository}/resolve/{revision}/")
            if path.startswith("/") or not (upstream / path).is_file():
                return self.send_error(404)
            body = (upstream / path).read_bytes()
            self.send_response(200)
            self.send_header("X-Repo-Commit", revision)
            self.send_header("ETag", hashlib.sha256(body + path.encode()).hexdigest())
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            if self.command == "GET":
                sent.append(path)
                self.wfile.write(body)
            return None

        do_HEAD = do_GET

    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        environment = {key: value for key, value in os.environ.items() if not key.startswith("HF_")}
        environment |= {"HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}", "HF_HOME": str(tmp_path)}
        environment |= {"no_proxy": "127.0.0.1"}
        done = subprocess.run(
            [sys.executable, "-c", FETCH, name, *subsets], env=environment, capture_output=True, text=True
        )
        server.shutdown()
    assert done.stdout.strip() == str(traces), done.stderr
    assert len(sent) == files
