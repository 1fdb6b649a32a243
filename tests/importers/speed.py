"""This measures how the time and memory of reading grow: python -m tests.importers.speed"""

import json
import resource
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

from autojudge.importers import read_traces

OUTPUT = "def test_timer():\n    assert minutes(3) == 180  # FAILED at src/bakery/timer.py:14\n" * 20


def write_session(path, calls):
    """Write a Claude Code session in which the agent runs so many commands."""
    turns = [("user", "Fix the timer.")]
    for number in range(calls):
        call = {
            "type": "tool_use",
            "id": f"t{number}",
            "name": "Bash",
            "input": {"command": f"pytest {number}"},
        }
        result = {"type": "tool_result", "tool_use_id": f"t{number}", "content": f"{number}\n{OUTPUT}"}
        turns += [("assistant", [call]), ("user", [result])]
    with path.open("w") as file:
        for number, (role, content) in enumerate(turns):
            ids = {
                "uuid": f"u{number}",
                "parentUuid": f"u{number - 1}" if number else None,
                "sessionId": path.stem,
            }
            print(json.dumps(ids | {"type": role, "message": {"role": role, "content": content}}), file=file)


def measure(folder):
    """Return the steps read, the processor's seconds, and the growth of the peak memory in MB."""
    before, started = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss, time.process_time()
    steps = sum(len(one.trace.steps) for one in read_traces([folder]))
    grown = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before
    return steps, time.process_time() - started, grown / 1024


def main():
    for sessions, calls in ((1, 6_000), (1, 24_000), (2_500, 2), (10_000, 2)):
        with tempfile.TemporaryDirectory() as folder, ProcessPoolExecutor(1, get_context("spawn")) as fresh:
            for number in range(sessions):
                write_session(Path(folder, f"s{number}.jsonl"), calls)
            size = sum(file.stat().st_size for file in Path(folder).iterdir()) / 1e6
            steps, seconds, memory = fresh.submit(measure, Path(folder)).result()
        print(f"{sessions:,} files, {size:.1f} MB: {steps:,} steps in {seconds:.1f} s and {memory:.0f} MB")


if __name__ == "__main__":
    main()
