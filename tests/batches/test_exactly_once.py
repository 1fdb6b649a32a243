"""Whatever happens to a batch, each request is submitted once, and the whole bill is recorded."""

import copy
import random
import signal
import threading

import pytest

from autojudge.store.batches import Batches
from tests.batch_apis import Job, failure
from tests.batches.conftest import TRACES, assert_right_verdicts, name_the_task, only

APIS = ("openrouter", "openai", "anthropic", "gemini")


class Killed(BaseException):
    """Ends a command in this process, past all of its error handling."""


def finish(cli, provider, asked_again=0, **settings):
    result = cli("run", provider.config(**settings), "--json")
    assert result.code == 0, result.err
    assert len(provider.api.submitted) == TRACES + asked_again
    assert_right_verdicts()
    return result.json


@pytest.mark.parametrize(
    ("provider", "step", "done"),
    [
        # Finding a batch again, or that there is none, differs by provider. The other steps do not.
        *((name, "open", True) for name in APIS),
        *((name, "update", False) for name in APIS),
        *(
            ("openai-chat", *moment)
            for moment in [("open", False), ("update", True), ("close", False), ("close", True)]
        ),
    ],
    indirect=["provider"],
)
def test_stopped_on_either_side_of_each_write_to_the_ledger(cli, provider, monkeypatch, step, done):
    real = getattr(Batches, step)

    def dying(*arguments):
        if done:
            real(*arguments)
        raise Killed

    with monkeypatch.context() as patch:
        patch.setattr(Batches, step, dying)
        with pytest.raises(Killed):
            cli("run", provider.config())
    summary = finish(cli, provider)
    provider.assert_whole_bill(summary)
    assert summary["unconfirmed_calls"] == 0


@only("openrouter")
def test_a_process_killed_while_it_submits_finds_its_batch_again(cli, spawn, provider):
    process, dead = spawn("run", provider.config()), threading.Event()

    def kill(job):
        process.kill()
        dead.set()
        return "drop"

    provider.api.after_create = kill
    assert dead.wait(120)
    assert process.wait() == -signal.SIGKILL
    provider.assert_whole_bill(finish(cli, provider))


@only("openai-chat")
def test_ctrl_c_leaves_the_batch_running_and_says_so(cli, provider):
    def interrupt(job):
        provider.api.ending = lambda job: None
        signal.raise_signal(signal.SIGINT)

    provider.api.ending = interrupt
    result = cli("run", provider.config(), "--json")
    assert (result.code, result.json["stopped"], len(result.json["waiting"])) == (1, "interrupted", 1)
    assert "still running" in result.err
    provider.api.ending = lambda job: "completed"
    provider.assert_whole_bill(finish(cli, provider))


@only(*APIS)
@pytest.mark.parametrize(
    ("hook", "reply"), [("before_create", failure(502, "Bad gateway")), ("after_create", "drop")]
)
def test_a_lost_reply_is_not_taken_for_a_lost_batch_nor_a_strangers_for_ours(cli, provider, hook, reply):
    api, replies = provider.api, [reply]
    line = (f"theirs-{n}" for n in range(TRACES))
    theirs = Job("theirs", "", [(row, {}) for row in line], model=provider.model, state="completed")
    theirs.results = [(row, 400, failure(400, "No")[1]) for row, _ in theirs.rows]
    api.jobs.append(theirs)
    setattr(api, hook, lambda _: replies and replies.pop())
    provider.assert_whole_bill(finish(cli, provider, asked_again=len(theirs.rows)))


@only(*APIS)
def test_a_lost_batch_is_found_on_a_later_page_of_the_list(cli, provider):
    def bury(job):
        provider.api.jobs += [Job(f"theirs{n}", "", [("theirs", {})], model=provider.model) for n in range(5)]
        provider.api.after_create = lambda _: None
        return "drop"

    provider.api.after_create = bury
    result = cli("run", provider.config(), "--json")
    assert (result.code, [len(job.rows) for job in provider.api.jobs]) == (0, [TRACES, *[1] * 5])
    assert_right_verdicts()
    provider.assert_whole_bill(result.json)


@only("openrouter")
@pytest.mark.parametrize("rows", [1, TRACES])
def test_rows_that_come_with_the_batch_itself_count_once(cli, provider, rows):
    provider.api.inline = rows
    if rows == TRACES:
        provider.api.page = lambda name: failure(404, "Not found")
    provider.assert_whole_bill(finish(cli, provider))


@only(*APIS)
def test_shuffled_duplicated_and_foreign_rows_change_nothing(cli, provider):
    def tamper(job, lines):
        stranger = copy.deepcopy(lines[0])
        stranger["key" if "key" in stranger else "custom_id"] = "stranger-0"
        lines = [stranger, *lines, lines[1], provider.api.line(job.rows[2][0], *failure(500, "Oops"))]
        return random.Random(1).sample(lines, len(lines))

    provider.api.tamper = tamper
    provider.assert_whole_bill(finish(cli, provider))


@only(*APIS)
def test_only_a_missing_row_is_asked_again_and_it_stays_on_the_bill(cli, provider, server):
    provider.api.tamper = lambda job, lines: lines[job.id == "batch_1" :]
    summary = finish(cli, provider, asked_again=1)
    assert provider.api.submitted[-1].count("Task t") == 1
    assert (
        summary["paid_usd"] <= server.bill + 1e-12 <= summary["paid_usd"] + summary["unconfirmed_usd"] + 2e-12
    )
    assert summary["unconfirmed_calls"] == (provider.name != "openrouter")


@only(*APIS)
def test_only_a_failed_row_is_asked_again(cli, provider, server):
    server.script = lambda request: "500" if len(server.requests) == 2 else name_the_task(request)
    provider.assert_whole_bill(finish(cli, provider, asked_again=1))


@only(*APIS)
def test_a_download_that_was_cut_off_is_fetched_again(cli, provider):
    cuts = [0.5] * 4
    provider.api.download = lambda text: text[: int(len(text) * cuts.pop())] if cuts else text
    provider.assert_whole_bill(finish(cli, provider))


@only("openai", "anthropic", "gemini")
def test_a_file_that_stays_cut_off_keeps_its_whole_rows(cli, provider):
    provider.api.download = lambda text: text[:-20] if text.count("\n") == TRACES else text
    assert finish(cli, provider, asked_again=1)["unconfirmed_calls"] == 1


@only(*APIS)
@pytest.mark.parametrize("state", ["failed", "expired", "cancelled"])
def test_a_batch_that_ends_early_keeps_what_was_paid_for(cli, provider, state):
    provider.api.ending = lambda job: state if job.id == "batch_1" else "completed"
    gives_none = (
        state == "failed"
        or provider.name == "gemini"
        or (provider.name, state) == ("openrouter", "cancelled")
    )
    provider.assert_whole_bill(finish(cli, provider, asked_again=TRACES - (not gives_none)))


@only("openrouter", "gemini")
def test_batches_that_always_fail_end_as_an_outage(cli, provider):
    provider.api.ending = lambda job: "failed"
    summary = cli("run", provider.config(), "--json").json
    assert (summary["lost_to_outage"], len(provider.api.jobs), summary["waiting"]) == (TRACES, 4, [])


@only("anthropic")
def test_no_other_run_pays_for_what_is_in_a_batch(cli, provider, server):
    provider.api.ending = lambda job: None
    cli("run", provider.config(), "--no-wait")
    assert (
        cli("run", provider.config(name="other"), "--no-wait", "--json").json["waiting"][0]["name"]
        == "batch_1"
    )
    assert "add --batch" in cli("run", provider.config(name="live", batch=False), "--json").json["stopped"]
    moved = cli("run", provider.config(store="other.sqlite"))
    assert moved.code == 2
    assert "another ledger" in moved.err
    provider.api.ending = lambda job: "completed"
    assert cli("run", provider.config(name="live", batch=False)).code == 0
    provider.assert_whole_bill(finish(cli, provider))
    assert len(server.requests) == TRACES


@only("openrouter")
def test_a_batch_that_cannot_be_read_now_is_kept(cli, provider):
    page, provider.api.page = provider.api.page, lambda name: failure(402, "Insufficient credits")
    summary = cli("run", provider.config(), "--json").json
    assert "It is kept" in summary["stopped"]
    assert summary["waiting"]
    provider.api.page = page
    provider.assert_whole_bill(finish(cli, provider))


@only("openrouter")
def test_results_that_are_filled_in_late_are_waited_for(cli, provider):
    empty = [[]] * 15
    provider.api.tamper = lambda job, lines: empty.pop() if empty else lines
    provider.assert_whole_bill(finish(cli, provider))
