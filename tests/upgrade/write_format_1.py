"""Writes format_1.tar.xz: a results folder as the release with format 1 (commit 7e83bc2) left it.

    python -m tests.upgrade.write_format_1 CLONE_OF_THAT_COMMIT

The answers are the stand-in server's. The ledger's hashes include the server's URL, so the commands
name a fixed one, and reach the stand-in as their proxy.
"""

import json
import os
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

from tests.benchmarks.fixtures import who_and_when
from tests.examples import write_traces
from tests.stand_in import PRICE, StandIn

ARCHIVE = Path(__file__).with_name("format_1.tar.xz")
MODEL = 'model = "any"\nbase_url = "http://stand-in.test/v1"\nmax_judges = 1\nmax_tokens = 500\n' + "".join(
    f"prices.any.{kind} = {usd}\n" for kind, usd in PRICE.items()
)
FILES = {
    "finished.toml": 'benchmark = "sample"\nlimit = 3\npool = "per-batch"',
    "single.toml": 'benchmark = "sample"\nlimit = 3\nmethod = "single"',
    "unfinished.toml": 'benchmark = "sample"\nmethod = "single"\ntemperature = 0.5\nconcurrency = 1',
    "own.toml": 'traces = "traces"\nobjective = "task-success"\nmethod = "single"',
    "sweep.toml": 'benchmark = "sample"\nlimit = 2\nmethod = "single"\n[grid]\ntemperature = [0.1, 0.7]',
    "table.toml": 'limit = 1\ndownload = false\n[benchmarks.who_and_when]\ndata = "invented"',
    "nightly.toml": 'benchmark = "sample"\nlimit = 2\nmethod = "single"',
}
COMMANDS = {
    "finished": ["run", "finished.toml"],
    "single": ["run", "single.toml"],
    "unfinished": ["run", "unfinished.toml", "--budget", "0.003"],
    "own": ["run", "own.toml"],
    "sweep": ["sweep", "sweep.toml"],
    "table": ["table", "table.toml"],
}
FIRE_TWICE = """
from autojudge_ui.launch import launcher
with launcher() as launch:
    from autojudge_flows.schedule import fire
    from autojudge_tasks.history_plan import Schedule
    for _ in range(2):
        launch(lambda: fire(Schedule.load("nightly.toml", {})))
"""


def through(server):
    """The variables that send requests for stand-in.test to the stand-in server."""
    return {"HTTP_PROXY": server.url.removesuffix("/v1"), "NO_PROXY": "127.0.0.1"}


def pack(project, archive):
    """Write the project into an archive, without this machine's paths and users."""
    for manifest in project.rglob("manifest.json"):
        manifest.write_text(manifest.read_text().replace(str(project), "/project"))
    with tarfile.open(archive, "w:xz") as file:
        file.add(
            project, ".", filter=lambda member: member.replace(uid=0, gid=0, uname="", gname="", deep=False)
        )


def main(release):
    with tempfile.TemporaryDirectory() as scratch, StandIn() as server:
        project = Path(scratch, "project")
        who_and_when.write(project / "invented")
        write_traces(project / "traces", 2)
        for name, text in FILES.items():
            (project / name).write_text(f"{MODEL}{text}\n")
        variables = {name: value for name, value in os.environ.items() if "proxy" not in name.lower()}
        variables |= through(server) | {"PYTHONPATH": f"{release}:{release}/.links", "PREFECT_HOME": scratch}

        def python(*arguments):
            command = [sys.executable, *arguments]
            return subprocess.run(command, cwd=project, env=variables, stdout=subprocess.PIPE).stdout

        def autojudge(*arguments):
            return json.loads(python("-m", "autojudge_ui", *arguments, "--json"))

        printed = {name: autojudge(*arguments) for name, arguments in COMMANDS.items()}
        printed["compare"] = autojudge("compare", printed["single"]["folder"], printed["finished"]["folder"])
        (project / "printed.json").write_text(json.dumps(printed))
        python("-c", FIRE_TWICE)
        pack(project, ARCHIVE)


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve())
