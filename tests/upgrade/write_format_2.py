"""Writes format_2.tar.xz: a results folder as release 0.2.0 (commit 19b1b39) left it.

    python -m tests.upgrade.write_format_2 CLONE_OF_THAT_COMMIT

The answers and the labels are scripted. See write_format_1.py for how the commands reach the stand-in.
"""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import httpx

from tests.benchmarks.fixtures import who_and_when
from tests.runs.chats import chat, perfect, write
from tests.stand_in import StandIn
from tests.upgrade import write_format_1
from tests.upgrade.write_format_1 import MODEL, pack, through

ARCHIVE = Path(__file__).with_name("format_2.tar.xz")
OWN = 'objective = "task-success"\nmethod = "single"\n'
FILES = write_format_1.FILES | {
    "unfinished.toml": 'benchmark = "sample"\nconcurrency = 1',
    "own.toml": f'{OWN}traces = "traces"\nlabels = "labels.jsonl"',
    "rotated.toml": f'{OWN}traces = "logs"\nname = "rotated"',
    "search.toml": f'{OWN}traces = "many.jsonl"\nlabels = "many-labels.jsonl"\nrounds = 1',
    "watch.toml": f'{OWN}traces = "traces"',
}
COMMANDS = write_format_1.COMMANDS | {
    "unfinished": ["run", "unfinished.toml", "--budget", "0.008"],
    "rotated": ["run", "rotated.toml"],
    "search": ["optimize", "search.toml", "--out", "guidelines.md"],
}
FIRE_TWICE = """
import asyncio
from autojudge_tasks.execute import fire
from autojudge_tasks.schedule.plan import Schedule
from autojudge_tasks.watcher import Watcher
for config in ("nightly.toml", "watch.toml") * 2:
    asyncio.run(fire(Schedule.load(config, {}), Watcher()))
"""


def script(request):
    return perfect(request) if "Chat <" in request.prompt else None


def write_inputs():
    who_and_when.write(Path("invented"))
    write("traces/chats.jsonl", (chat(f"own{n}", n % 2, id=f"c{n}") for n in range(4)))
    write("labels.jsonl", ({"trace_id": f"c{n}", "success": True} for n in range(3)))
    write("logs/mon.jsonl", (chat(f"mon{n}", False) for n in range(3)))
    write("logs/tue.jsonl", (chat(f"tue{n}", n > 0) for n in range(4)))
    write("many.jsonl", (chat(f"many{n}", n % 2, id=f"m{n}") for n in range(30)))
    write("many-labels.jsonl", ({"trace_id": f"m{n}", "success": bool(n % 2)} for n in range(30)))
    for name, text in FILES.items():
        Path(name).write_text(f"{MODEL}{text}\n")


def use_the_workbench(command, variables):
    """Label two traces from the random queue and one by choice, and begin a draft."""
    serve = [*command, "serve", "rotated.toml", "--port", "0", "--no-prefect"]
    with subprocess.Popen(
        serve, env=variables, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    ) as process:
        address = next(word for line in process.stdout for word in line.split() if word.startswith("http://"))
        with httpx.Client(base_url=address, follow_redirects=True, trust_env=False, timeout=60) as web:
            chosen = {"subset": "all", "id": "wed:4"}
            web.post("/traces/rotated", params=chosen, data={"action": "agree"}).raise_for_status()
            for _ in range(2):
                page = web.get("/queue/rotated")
                web.post(page.url, data={"field:success": str("&lt;well" in page.text).lower()})
            web.get("/runs/rotated").raise_for_status()
            draft = web.post("/new", data={"sample": "fence_length"}).url.path
        process.terminate()
    return draft


def main(release):
    with tempfile.TemporaryDirectory() as project, StandIn() as server:
        os.chdir(project)
        server.script = script
        write_inputs()
        variables = {name: value for name, value in os.environ.items() if "proxy" not in name.lower()}
        variables |= through(server) | {"PYTHONPATH": f"{release}:{release}/.links"}
        command = [sys.executable, "-m", "autojudge_ui"]

        def autojudge(*arguments):
            return json.loads(
                subprocess.run([*command, *arguments, "--json"], env=variables, stdout=subprocess.PIPE).stdout
            )

        # That release keeps the verdicts of a deleted file, and counts a renamed one twice.
        autojudge(*COMMANDS["rotated"], "--no-prefect")
        Path("logs/mon.jsonl").unlink()
        Path("logs/tue.jsonl").rename("logs/wed.jsonl")
        printed = {name: autojudge(*arguments, "--no-prefect") for name, arguments in COMMANDS.items()}
        printed["compare"] = autojudge("compare", printed["single"]["folder"], printed["finished"]["folder"])
        autojudge("themes", "results/rotated")
        printed["draft"] = use_the_workbench(command, variables)
        printed["rotated"]["metrics"] = autojudge("score", "results/rotated")
        subprocess.run([sys.executable, "-c", FIRE_TWICE], env=variables, check=True)
        Path("printed.json").write_text(json.dumps(printed))
        pack(Path(project), ARCHIVE)


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve())
