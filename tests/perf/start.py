"""This measures a light start, a rerun and a large run's memory. docs/performance.md gives the figures."""

import json
import os
import subprocess
import sys
import tempfile
from statistics import median

from tests.perf.meter import MODELS, PROGRAMS, environment

TIMES = 5
IMPORTS = [sys.executable, "-c", "import pydantic_ai, polars"]


def usage(command, work):
    """Run a command, and return the resources that it and its children used."""
    with tempfile.TemporaryFile() as log:
        process = subprocess.Popen(
            list(map(str, command)), cwd=work, env=environment(work), stdout=log, stderr=log
        )
        _, process.returncode, used = os.wait4(process.pid, 0)
        if process.returncode:
            log.seek(0)
            sys.exit(log.read().decode())
    return used


def seconds(command, work):
    used = usage(command, work)
    return used.ru_utime + used.ru_stime


def judging(count, work, url):
    """Write so many small traces to one file, and return the command that judges them."""
    with (file := work / f"{count}.jsonl").open("w") as lines:
        for n in range(count):
            said = [f"What is {n} plus one?", f"Let me add one to {n}.", "Go on.", f"It is {n + 1}."]
            turns = [{"role": ("user", "assistant")[at % 2], "content": text} for at, text in enumerate(said)]
            lines.write(json.dumps({"id": f"trace-{n}", "messages": turns}) + "\n")
    return [PROGRAMS / "autojudge", "judge", file, "--objective", "task-success", *MODELS, "--base-url", url]


def against_imports(name, commands, work):
    """Print the commands' median processor time over that of the imports, which are timed in between."""
    pairs = [(seconds(command, work), seconds(IMPORTS, work)) for command in commands]
    ours, imports = map(median, zip(*pairs, strict=True))
    report(f"{name}: {ours:.2f} s of processor time, {ours / imports:.2f} times the imports' {imports:.2f} s")


def report(line):
    print(f"{line} (load {os.getloadavg()[0]:.1f} on {os.cpu_count()} cores)", flush=True)


def one_trace(work, url):
    command = judging(1, work, url)
    against_imports("One trace", [[*command, "--results", f"one-{n}"] for n in range(TIMES)], work)


def rerun(work, url):
    command = [*judging(1000, work, url), "--results", "rerun"]
    usage([*command, "--no-prefect"], work)
    against_imports("A rerun of 1,000 finished traces", [command] * TIMES, work)


def memory(work, url):
    def megabytes(count):
        options = ["--method", "single", "--no-prefect", "--json", "--results", f"memory-{count}"]
        peak = usage([*judging(count, work, url), *options], work).ru_maxrss
        return peak * (1 if sys.platform == "darwin" else 1024) / 1e6

    few, many = megabytes(1000), megabytes(100_000)
    report(
        f"Peak memory: {many:.0f} MB for 100,000 traces, {many / few:.2f} times the {few:.0f} MB for 1,000"
    )


PARTS = {"start": one_trace, "rerun": rerun, "memory": memory}
