"""What the same questions cost with AutoJudge and with Scout, under each provider's caching rules."""

import os
import statistics
import subprocess
import sys
import tempfile
from threading import Thread

from autojudge import Judge, Pool
from autojudge.settings import DEFAULT_META_MODEL, DEFAULT_MODEL
from tests.perf.meter import PROGRAMS, SLOTS, Meter, answers_of, environment
from tests.perf.questions import QUESTIONS
from tests.stand_in import CHARACTERS_A_TOKEN, Request

REPLY_SECONDS = 2
# The judges' model and the meta-agent's, since what AutoJudge marks for a cache depends on the provider.
MODELS = {"gemini": (DEFAULT_MODEL, DEFAULT_META_MODEL), "openai": ("openai/gpt-5-mini", "openai/gpt-5")}
# Dollars a million tokens of input and of output, under either rules: those of the default models.
JUDGE_PRICE, META_PRICE = (0.30, 2.50), (1.50, 7.50)


class Till(Meter):
    """Bills by one provider's rules. A `twin` is sent the same requests, to bill them by another's."""

    def __init__(self, rules, script=None, twin=None):
        super().__init__(script, billing=rules, delay=REPLY_SECONDS)
        self.rules, self.twin, self.dollars = rules, twin, []

    def serve(self, request):
        if self.twin:
            copy = Request(request.body, request.headers, request.received)
            (billing := Thread(target=self.twin.serve, args=[copy])).start()
        reply = super().serve(request)
        reading, writing = META_PRICE if request.stage == "pool" else JUDGE_PRICE
        self.dollars.append((request.billed / CHARACTERS_A_TOKEN * reading + request.written * writing) / 1e6)
        if self.twin:
            billing.join()
        return reply

    def report(self, name, characters):
        """Print the bill, and return the billed multiple."""
        multiple = sum(self.billed) / characters
        print(
            f"{name}, rules of {self.rules}: {len(self.billed)} calls, billed multiple {multiple:.2f}, "
            f"{sum(self.written):,} output tokens, ${sum(self.dollars):.2f} (load {os.getloadavg()[0]:.1f})",
            flush=True,
        )
        return multiple


def execute(command, work, variables):
    """Run a command in a new folder, so that nothing is replayed."""
    with tempfile.TemporaryDirectory(dir=work) as folder:
        done = subprocess.run(
            list(map(str, command)), cwd=folder, env=environment(work) | variables, capture_output=True
        )
    if done.returncode:
        sys.exit((done.stdout + done.stderr).decode())


def ours(data, work, rules, options):
    """Return the till of a run that takes the server for OpenRouter, which is the default route."""
    model, meta_model = MODELS[rules]
    command = [PROGRAMS / "autojudge", "run", "who_and_when", "--data", data, "--no-prefect", *options]
    command += ["--model", model, "--meta-model", meta_model, "--concurrency", SLOTS]
    with Till(rules) as till:
        variables = {"OPENROUTER_BASE_URL": till.url, "OPENROUTER_API_KEY": "none", "AUTOJUDGE_BASE_URL": ""}
        execute(command, work, variables)
    return till


def scouts(command, work, answer_tokens):
    """Return a till for each provider. Scout sends both the same requests, so one scan serves."""
    script = answers_of(answer_tokens)
    with Till("openai", script) as twin, Till("gemini", script, twin) as till:
        execute(command(till.url), work, {})
    return till, twin


def runs(work):
    """Return the options of each of our runs. The first two ask the questions that Scout asks."""
    Pool.of(Judge(name=name, instructions=text) for name, text in QUESTIONS.items()).save(work / "pool.json")
    return {
        "pool, fixed": ["--pool", work / "pool.json"],
        "panel, fixed": ["--pool", work / "pool.json", "--method", "panel"],
        "panel, per-batch": ["--pool", "per-batch", "--method", "panel"],
        "the default run": [],
    }


def compare(data, characters, work, scans):
    """Print every bill, and ours over Scout's best. `scans` has Scout's command for each of its settings."""
    own, its, findings = {}, {rules: [] for rules in MODELS}, []
    for name, options in runs(work).items():
        for rules in MODELS:
            till = ours(data, work, rules, options)
            own[name, rules] = till.report(f"AutoJudge, {name}", characters)
            findings += till.findings if name == "pool, fixed" else []
    for setting, command in scans.items():
        for till in scouts(command, work, statistics.mean(findings)):
            its[till.rules].append(till.report(f"Scout, {setting}", characters))
    for (name, rules), multiple in own.items():
        print(f"{name}, rules of {rules}: {multiple / min(its[rules]):.2f} of Scout's best billed multiple")
