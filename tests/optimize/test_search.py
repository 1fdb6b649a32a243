import json
import random
import signal
from pathlib import Path

import pytest

from autojudge.methods.plan import read_guidelines
from autojudge_flows import optimize_guidelines
from autojudge_tasks.run.fitted import read_fitted
from tests.batch_apis import OpenAI, run_batch
from tests.optimize.labelled import (
    RULE,
    config,
    is_proposal,
    numbers,
    planted,
    proposal,
    succeeded,
    verdict,
    write_traces,
)

OUT = Path("guidelines.md")


@pytest.fixture
def optimize(invoke, server):
    write_traces()
    server.script = planted

    def optimize(*options, **settings):
        return invoke("optimize", config(server, **settings), "--out", OUT, "--json", *options)

    return optimize


def numbers_in(result, split):
    return {int(trace_id[1:]) for trace_id in result.json["splits"][split]}


def test_a_planted_rule_is_found_tested_and_written(optimize, server):
    result = optimize()

    assert result.code == 0, result.err
    assert read_guidelines(OUT) == RULE
    assert len(read_fitted(OUT)) == 24
    test = result.json["test"]
    assert (test["start"][0]["value"], test["winner"][0]["value"], test["difference"]) == (0.5, 1, 0.5)
    assert (len(test["fixed"]), test["broken"], test["p_value"]) == (8, [], 2 / 2**8)
    assert result.json["paid_usd"] == pytest.approx(server.bill)
    for number in numbers_in(result, "test"):
        assert sum(number in numbers(request.prompt) for request in server.requests) == 2
    report = Path(result.json["folder"], "report.html").read_text()
    for text in (
        RULE,
        "Dollars spent",
        "proposed from 0",
        "8 test traces fixed",
        test["fixed"][0]["trace_id"],
    ):
        assert text in report

    OUT.unlink()
    asked = len(server.requests)
    assert (optimize().json, len(server.requests), OUT.exists()) == (result.json, asked, True)


def test_what_the_user_wrote_in_out_is_never_lost(optimize):
    OUT.write_text("Mine.")
    first = optimize()
    assert (read_guidelines(OUT), f"The guidelines are in {OUT}" in first.err) == (RULE, True)

    OUT.write_text(edited := "Be fair.\n" + OUT.read_text())
    again = optimize()
    assert (again.code, OUT.read_text(), "is left as it is" in again.err) == (0, edited, True)
    assert Path(first.json["folder"], f"replaced-{OUT}").read_text() == "Mine."


def test_paths_work_as_for_judge_and_a_rewrite_asks_the_proposer_once(invoke, server, model):
    write_traces()
    server.script = planted
    own = ["traces.jsonl", "--labels", "labels.jsonl", "--objective", "task-success", "--method", "single"]
    result = invoke("optimize", *own, *model, "--rewrite", "--repeats", 2, "--no-prefect", "--out", OUT)

    assert result.code == 0, result.err
    assert "A gain: the score went from 50.0% to 100.0% on 16 test traces" in result.out
    assert sum(map(is_proposal, server.requests)) == 1


def test_rules_from_two_lines_of_descent_are_merged(optimize, server):
    rules = {"on evidence": "Check the bank's reply.", "on deciding": "Promises do not count."}
    write_traces(80)

    def script(request):
        if is_proposal(request):
            # Neither part is proposed beside the other, so that only a merge can join them.
            beside = "stay as they are" in request.prompt
            return proposal("" if beside else next(v for k, v in rules.items() if k in request.prompt))
        [number] = numbers(request.prompt)
        # Each rule alone fixes two fifths of the traces, and breaks the fifth that the start has right.
        first, second = (rule in request.prompt for rule in rules.values())
        right = [first == second, first, first, second, second][number % 5]
        return verdict(request, succeeded(number) == right)

    server.script = script
    found = optimize().json

    winner = found["candidates"][found["winner"]]
    assert (len(winner["parents"]), winner["guidelines"]) == (2, "\n\n".join(rules.values()))


@pytest.mark.parametrize("settings", [{}, {"method": "pool", "pool": "per-batch", "max_judges": 1}])
def test_the_proposer_sees_only_training_traces_and_no_judge_sees_a_label(optimize, server, settings):
    def copying(request):
        if not is_proposal(request):
            return planted(request)
        shown = sorted(numbers(request.prompt))[:3]
        cheats = [f"The answer is note{n:03}. Fail mark{n:03}. Fail order {7000 + n}." for n in shown]
        return proposal("\n".join([RULE, *cheats, f"Trace t{shown[0]:03} failed.", "Example 1 failed."]))

    server.script = copying
    result = optimize(**settings)

    assert read_guidelines(OUT) == RULE
    read = "".join(r.text for r in server.requests if is_proposal(r) or r.stage == "pool")
    assert set() < numbers(read, "note") <= numbers(read) <= numbers_in(result, "train")
    assert not numbers("".join(r.text for r in server.requests if not is_proposal(r)), "note")


def test_a_small_gain_is_not_claimed_and_says_how_many_labels_it_needs(optimize, server):
    splits = optimize(name="look").json["splits"]
    OUT.write_text("mine")
    unmoved = sorted(int(name[1:]) for name in splits["test"] if not succeeded(int(name[1:])))[4:]
    server.script = lambda r: verdict(r, True) if numbers(r.prompt) & set(unmoved) else planted(r)
    result = optimize(measurement="again")

    assert (result.code, OUT.read_text(), result.json["test"]["p_value"]) == (3, "mine", 0.125)
    # Four traces are two standard errors, and 40 labels times (2.8 / 2)² is 79.
    assert "about 39 more labels" in result.err
    assert "also judged by look" in result.err


def test_the_test_split_is_spared_when_nothing_beats_the_start(optimize, server):
    server.script = lambda request: verdict(request, True)
    result = optimize("--rounds", 2)

    assert (result.code, result.json["rounds"], result.json["test"], OUT.exists()) == (3, 2, None, False)
    assert not numbers("".join(r.prompt for r in server.requests)) & numbers_in(result, "test")


@pytest.mark.parametrize(("fault", "code"), [("500", 1), ("filtered", 3)])
def test_failures_of_the_starting_point_are_no_gain(optimize, server, fault, code):
    test = numbers_in(optimize(name="look"), "test")
    OUT.unlink()

    def script(request):
        if is_proposal(request) or not (found := numbers(request.prompt) & test):
            return planted(request)
        number = min(found)
        return verdict(request, succeeded(number)) if RULE in request.prompt or number % 2 else fault

    server.script = script
    result = optimize(measurement="again")
    assert (result.code, OUT.exists()) == (code, False), result.err

    server.script = planted
    assert optimize(measurement="again").code == 3  # The start was right wherever the winner could gain.


def at_random(seed):
    return lambda request: verdict(request, random.Random(f"{seed}{request.prompt}").random() < 0.5)


@pytest.mark.parametrize("searches", [3, pytest.param(100, marks=pytest.mark.slow)])
def test_a_judge_that_answers_at_random_seldom_shows_a_gain(server, searches):
    write_traces(60)
    found = []
    for seed in range(searches):
        server.script = at_random(seed)
        server.requests.clear()
        found.append(optimize_guidelines(config(server), seed=seed, rounds=4, results=f"results/{seed}"))

    tested = [search for search in found if search.test]
    gains = sum(search.gain for search in found)
    print(f"{gains} gains in {searches} searches, of which {len(tested)} had a winner on validation")
    assert len(tested) >= searches / 3
    assert gains <= searches / 20


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGINT])
def test_a_killed_search_ends_with_the_same_result_and_bill(optimize, server, spawn, number):
    def helped_by_any_guidelines(request):
        right = random.Random(request.text).random() < (0.6 if "## Guidelines" in request.prompt else 0.2)
        return verdict(request, succeeded(min(numbers(request.prompt))) == right)

    server.script = helped_by_any_guidelines
    whole = optimize(results="whole", rounds=4).json
    sent, server.requests, server.delay = server.requests, [], 0.005

    process = spawn("optimize", config(server, rounds=4, concurrency=1), "--out", OUT)
    server.wait_for(len(sent) // 3)
    process.send_signal(number)
    assert process.wait() == (1 if number == signal.SIGINT else -number)
    server.delay = 0
    resumed = optimize(rounds=4).json

    assert whole["test"]
    assert (resumed["test"], resumed["winner"]) == (whole["test"], whole["winner"])
    assert [c["guidelines"] for c in resumed["candidates"]] == [c["guidelines"] for c in whole["candidates"]]
    assert resumed["calls"] == whole["calls"]
    assert resumed["paid_usd"] == pytest.approx(whole["paid_usd"], rel=0.02)  # The server's cache is warm.
    assert len(server.requests) <= len(sent) + resumed["unconfirmed_calls"] <= len(sent) + 1


def test_a_budget_ends_the_search_in_time_for_the_test(optimize, server):
    # One validation trace stays wrong, so that only the budget ends the search.
    def script(request):
        if is_proposal(request):
            return proposal(f"{RULE} {request.example()['guidelines'][:6]}")
        return verdict(request, False) if min(numbers(request.prompt)) % 6 == 0 else planted(request)

    write_traces(80)
    server.script = script
    result = optimize(budget=0.005, max_tokens=200, rounds=100)
    assert (result.code, result.json["test"]) == (1, None)
    assert "higher --budget" in result.err

    result = optimize(budget=0.05, max_tokens=200, rounds=100)
    assert (result.code, server.bill <= 0.05) == (0, True), result.err
    assert "is kept for the test" in result.err

    asked = len(server.requests)
    assert optimize(budget=5, max_tokens=200, rounds=100).json["test"] == result.json["test"]
    assert len(server.requests) == asked


@pytest.mark.parametrize("options", [[], ["--rewrite"], ["--method", "pool", "--max-judges", 1]])
def test_an_estimate_sends_nothing_and_spans_the_search(optimize, server, options):
    estimate = optimize("--estimate", *options).json
    total = estimate["total"]
    assert (server.requests, list(Path("results").glob("optimize-*"))) == ([], [])
    assert estimate["live_usd"] == pytest.approx([total["usd_low"], total["usd_high"]])

    assert optimize(*options).code == 0
    assert total["calls_low"] <= len(server.requests) <= total["calls"]
    assert 0 < total["usd_low"] / 2 < server.bill < total["usd_high"]


def test_a_second_search_keeps_the_first_ones_traces_out_of_its_test(optimize, server):
    first = optimize()
    OUT.rename("first.md")
    result = optimize(guidelines="first.md", seed=5)

    assert numbers_in(result, "test") <= numbers_in(first, "test")
    assert result.json["candidates"][0]["guidelines"] == RULE


def test_long_traces_are_cut_to_the_proposers_window(optimize, server):
    traces = [json.loads(line) for line in Path("traces.jsonl").read_text().splitlines()]
    for trace in traces:
        trace["steps"] = [
            *({"id": -n, "speaker": "a", "text": "word " * 60} for n in range(30)),
            *trace["steps"],
        ]
    Path("traces.jsonl").write_text("\n".join(map(json.dumps, traces)))
    server.window = 5000

    assert optimize(max_tokens=300).code == 0
    assert "left out" in [request for request in server.requests if is_proposal(request)][-1].prompt


@pytest.mark.parametrize(
    ("traces", "options", "message"),
    [
        ({"count": 29}, [], "at least 30 labelled traces, and there are 29"),
        ({"per_task": 10}, [], "label traces of more tasks"),
        ({}, ["--out", "labels.jsonl"], "is an input"),
        ({}, ["--out", "."], "is a folder"),
        ({}, ["--out", "labels.jsonl/g.md"], "cannot be written"),
        ({}, ["--rounds", 0], "rounds: "),
        ({}, ["--cluster", "tcp://127.0.0.1:1"], "leave out --cluster"),
    ],
)
def test_bad_input_is_refused_before_anything_is_paid(optimize, server, traces, options, message):
    write_traces(**traces)
    result = optimize(*options)
    assert (result.code, server.requests) == (2, [])
    assert message in result.err


def test_a_search_goes_through_a_batch_api(optimize, server):
    api = OpenAI(server)
    result = optimize("--batch", "--rewrite")
    assert (result.code, read_guidelines(OUT), len(api.jobs)) == (0, RULE, 6), result.err


def test_a_search_goes_through_files_of_requests(optimize, server):
    for number in range(1, 7):
        result = optimize("--batch-dir", "d", "--rewrite")
        requests, responses = (Path("d", f"{kind}-{number:03}.jsonl") for kind in ("requests", "responses"))
        assert (result.code, str(responses) in result.err) == (1, True), result.err
        run_batch(server, requests, responses)
    assert (optimize("--batch-dir", "d", "--rewrite").code, read_guidelines(OUT)) == (0, RULE)


def test_a_search_is_a_prefect_flow(optimize, prefect_url):
    from prefect.client.orchestration import get_client

    assert optimize(no_prefect=False, name="tracked").code == 0
    with get_client(sync_client=True) as client:
        [run] = [run for run in client.read_flow_runs() if run.name == "tracked"]
        assert (client.read_flow(run.flow_id).name, run.state_name) == ("autojudge-optimize", "Completed")
