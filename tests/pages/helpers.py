"""Real runs without Prefect, a real Workbench, and a real browser."""

import asyncio
import json
import re
import shutil
import subprocess
import sys
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path

from autojudge.gateway import Gateway
from autojudge_tasks.config import RunConfig
from autojudge_tasks.runs.export import write_files
from autojudge_tasks.runs.job import Job
from autojudge_tasks.runs.rows import RowLoop
from autojudge_tasks.runs.run import opened
from autojudge_tasks.schedule.history import Firing, History, HistoryFolder

CHROMIUM = shutil.which("chromium")
KEY = "sk-secret-0451-0451"
NASTY = (
    "</textarea></title></style>'\"><script>window.hacked=1</script><img src=/hacked onerror=window.hacked=1>"
    "{{7*7}} &amp; \x00\x1b[31m\u202e"
)
NASTY_SHOWN = NASTY.replace("\x00\x1b[31m\u202e", r"\x00\x1b[31m\u202e")


def judge_job(job, rows=None):
    """Writes the folder as a run would. With `rows`, the rest are left pending."""

    async def judge(run):
        async with Gateway(job.config, run.store, run.payer) as gateway:
            for row in list(job.rows())[:rows]:
                await RowLoop(job.plan, gateway, run.outcomes).judge([row])

    with opened(job) as run:
        asyncio.run(judge(run))
        write_files(run)
    return job.folder


def make_run(server, rows=None, **options):
    defaults = {"base_url": server.url, "model": "any", "max_judges": 2, "retry_wait": 0}
    defaults |= {} if "traces" in options else {"benchmark": "sample"}
    return judge_job(Job.prepare(RunConfig.resolve(defaults | options)), rows)


def write_trace(path, texts, *, speaker="Agent", task="A task", **more):
    steps = [{"id": number, "speaker": speaker, "text": text} for number, text in enumerate(texts)]
    Path(path).write_text(json.dumps({"task": task, "steps": steps} | more))
    return Path(path)


def knowing(right):
    """A script for the sample, whose verdicts are right for the traces that `right(request, id)` picks."""
    from autojudge_benchmarks.sample import BENCHMARK

    cases = list(BENCHMARK.dataset.read(BENCHMARK.dataset.fetch(None), None))

    def script(request):
        if request.stage != "verdict":
            return None
        case = next(case for case in cases if case.trace.task in request.prompt)
        step = case.label["step"] if right(request, case.trace_id) else (case.label["step"] + 1) % 4
        evidence = [{"step": step, "quote": case.trace.step(step).text}]
        return {"cited_evidence": evidence, "reason": "Scripted.", "agent": case.label["agent"], "step": step}

    return script


@contextmanager
def serving(*options, **popen):
    """Yields the address and the process of `autojudge serve`."""
    command = [sys.executable, "-m", "autojudge_ui", "serve", "--port", "0", *map(str, options)]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, **popen) as process:
        try:
            line = process.stderr.readline()
            address = re.search(r"http://127\.0\.0\.1:\d+", line)
            assert address, line + process.stderr.read()
            yield address[0], process
        finally:
            process.terminate()
            sys.stderr.write(process.communicate()[1])


@contextmanager
def chromium():
    """Playwright keeps an event loop running in this thread meanwhile, so no other can."""
    from playwright.sync_api import sync_playwright

    quiet = ["--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM, args=quiet)


def write_history(path, values, *, name="nightly"):
    """A firing a day, with these accuracies. The first is the baseline, and None is an incomplete firing."""
    folder, firings = HistoryFolder(Path(path)), []
    for day, value in enumerate(values, start=1):
        started = datetime(2026, 3, day, 2, tzinfo=UTC)
        figure = 0.2 if value is None else value
        change = None if value is None or day == 1 else value - values[0]
        regressed = change is not None and change < -0.2
        firing = Firing(
            name=f"{started:%Y-%m-%dT%H%M}",
            measurement=str(day),
            status="incomplete" if value is None else "complete",
            started=started,
            paid_usd=0.5,
            regressions=["step_accuracy fell."] * regressed,
        )
        row = {"firing": firing.name, "started": started, "complete": value is not None, "run": ""}
        row |= {"benchmark": name, "subset": "test", "metric": "step_accuracy", "unit": "fraction"}
        row |= {"value": figure, "ci_low": figure - 0.08, "ci_high": figure + 0.08, "baseline": 0.27}
        row |= {"n": 126, "coverage": 1.0, "served_models": "any", "regression": regressed}
        if change is not None:
            row |= {"reference": values[0], "difference": change, "p_adjusted": 0.001 if regressed else 0.6}
            row |= {"difference_low": change - 0.1, "difference_high": change + 0.1}
        folder.put(firing, [row])
        firings.append(firing)
    folder.save(History(name=name, firings=firings, baseline=firings[0].name if firings else None))
    return folder.path
