import json
import os
import subprocess
import sys
import time
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import pytest

from autojudge.langfuse_io import Exporter, JudgedCall, JudgedFinding, JudgedTrace
from tests.langfuse_io.receiver import PUBLIC_KEY

on_both_servers = pytest.mark.parametrize("receiver", ["v4", "v3"], indirect=True)


def call(stage, judge=None, cost=0.25):
    tokens = {"input_tokens": 100, "cached_tokens": 60, "output_tokens": 7}
    return JudgedCall(
        stage=stage, judge=judge, model="m", cost_usd=cost, started=1.8e9 + 0.1234, seconds=2, **tokens
    )


JUDGED = JudgedTrace(
    run_id="abc",
    run_name="nightly",
    benchmark="who_and_when",
    trace_id="t1",
    task="Add 2 and 2",
    status="ok",
    verdict={"agent": "coder", "step": 0, "sure": False, "errors": [{"a": 1}], "why": "😀" * 600, "x": None},
    findings=[
        JudgedFinding(judge="sums", instructions="Check sums", score="poor", justification="It said 5")
    ],
    calls=[call("pool"), call("judge", "sums"), call("judge", "sums"), call("aggregate", cost=None)],
    right=True,
    source_trace_id="source",
)


def replayed(judged):
    later = [replace(one, replayed=True, started=one.started + 86_400) for one in judged.calls]
    return replace(judged, calls=later)


def export(*judged, seconds=30):
    exporter = Exporter.from_env()
    for one in judged:
        exporter.export(one)
    return exporter.close(seconds=seconds)


def values(receiver, trace_id):
    return {score["name"]: score["value"] for score in receiver.scores if score["traceId"] == trace_id}


@on_both_servers
def test_a_judged_trace_has_nested_judges_costs_and_scores(receiver):
    assert export(JUDGED) is None
    root, judge, pool, first, second, aggregate = receiver.observations
    assert (root["input"], json.loads(root["output"])) == (JUDGED.task, JUDGED.verdict)
    assert (root["sessionId"], root["parentObservationId"]) == ("nightly", None)
    assert (judge["name"], judge["input"], judge["type"]) == ("sums", "Check sums", "EVALUATOR")
    assert {row["parentObservationId"] for row in (judge, pool, aggregate)} == {root["id"]}
    assert {row["parentObservationId"] for row in (first, second)} == {judge["id"]}
    assert first["usageDetails"] == {"input": 40, "input_cached_tokens": 60, "output": 7}
    assert (receiver.cost, aggregate["costDetails"]) == (0.75, {})
    fields = {"agent": "coder", "step": 0, "sure": 0, "errors": 1, "why": "😀" * 249 + "…"}
    assert values(receiver, "source") == {f"autojudge.{key}": value for key, value in fields.items()}
    assert values(receiver, root["traceId"]) == {"status": "ok", "right": 1, "finding": "poor"} | {
        f"verdict.{key}": value for key, value in fields.items()
    }
    assert [score["observationId"] for score in receiver.scores if score["name"] == "finding"] == [
        judge["id"]
    ]


@on_both_servers
@pytest.mark.parametrize("again", [JUDGED, replayed(JUDGED)], ids=["as it was", "replayed"])
def test_a_resumed_run_adds_nothing(receiver, again):
    assert export(JUDGED) is None
    before = list(receiver.observations), receiver.scores
    assert export(again, again) is None
    assert (receiver.observations, receiver.scores) == before


def test_a_later_export_stores_no_score_twice_on_a_server_that_dates_them_itself(receiver):
    traces = [replace(JUDGED, trace_id=str(number)) for number in range(10)]
    receiver.takes_lists, receiver.now = False, datetime(2027, 1, 1, tzinfo=UTC)
    assert export(*(replace(judged, right=None) for judged in traces)) is None
    before = receiver.scores
    receiver.now += timedelta(days=1)
    assert export(*map(replayed, traces)) is None
    assert receiver.scores[: len(before)] == before
    assert [score["name"] for score in receiver.scores[len(before) :]] == ["right"] * 10


def test_a_trace_that_failed_and_is_then_judged_counts_each_call_once(receiver):
    failed = replace(JUDGED, status="failed", error="boom", verdict=None, findings=[], calls=JUDGED.calls[:1])
    export(failed)
    assert (receiver.observations[0]["level"], receiver.observations[0]["statusMessage"]) == ("ERROR", "boom")
    export(replace(JUDGED, calls=[*replayed(failed).calls, *JUDGED.calls[1:]]))
    assert len({row["traceId"] for row in receiver.observations}) == 1
    assert [row["type"] for row in receiver.observations].count("GENERATION") == 4
    assert receiver.cost == 0.75
    assert [score["value"] for score in receiver.scores if score["name"] == "status"] == ["ok"]


def test_cost_is_counted_once_though_the_server_lags_or_another_run_replays_the_calls(receiver):
    receiver.lagging = True
    export(JUDGED)
    export(replayed(JUDGED), replace(replayed(JUDGED), run_id="another"))
    assert receiver.cost == 0.75


def test_runs_traces_and_repeats_stay_apart_and_pending_traces_wait(receiver):
    others = [replace(JUDGED, run_id="x"), replace(JUDGED, subset="x"), replace(JUDGED, repeat=1)]
    many = [replace(JUDGED, trace_id=str(number), source_trace_id=None) for number in range(45)]
    assert export(*others, *many, replace(JUDGED, status="pending")) is None
    assert len({row["traceId"] for row in receiver.observations}) == 48
    assert [score["name"] for score in receiver.scores].count("autojudge.agent") == 3


def test_odd_text_arrives_and_one_broken_trace_spares_the_others(receiver):
    odd = replace(JUDGED, task="\0\x1b[1m\ud800", verdict={"k\ud800": "\ud800", "n": float("nan")})
    broken = replace(JUDGED, trace_id="b", calls=[replace(call("pool"), started=float("nan"))])
    assert export(broken, odd).startswith("1 of 2 traces were not fully exported")
    assert receiver.observations[0]["input"] == "\0\x1b[1m\\ud800"
    assert values(receiver, "source") == {"autojudge.k\\ud800": "\\ud800"}


def test_scores_go_in_requests_that_the_server_takes_and_rejections_are_reported(receiver):
    assert export(replace(JUDGED, verdict={str(number): "x" * 9000 for number in range(120)})) is None
    assert len(values(receiver, "source")) == 120
    receiver.answer = lambda *_: (207, {"data": [], "meta": {}, "accepted": 12, "rejected": 1})
    assert "rejected 1 of 13 scores" in export(JUDGED)


def test_a_server_with_the_new_routes_may_still_take_one_score_at_a_time(receiver):
    receiver.takes_lists = False
    assert export(JUDGED) is None
    assert len(receiver.scores) == 13
    assert receiver.requests.count(("POST", "/api/public/scores")) == 1 + 13


def test_traces_that_come_one_by_one_share_their_requests(receiver):
    exporter = Exporter.from_env()
    for number in range(20):
        exporter.export(replace(JUDGED, trace_id=str(number)))
        time.sleep(0.005)
    assert exporter.close(seconds=30) is None
    assert len(receiver.requests) == 3


def test_the_end_of_a_run_waits_out_the_rate_limit(receiver):
    receiver.limit_rate(1, seconds=3)
    assert export(JUDGED, seconds=2) is None
    assert (len(receiver.scores), receiver.throttled) == (13, 1)


def test_spans_go_in_requests_that_the_server_takes(receiver):
    assert export(*(replace(JUDGED, trace_id=str(n), task="😀" * 50_000) for n in range(30))) is None
    assert len(receiver.observations) == 6 * 30


def test_what_an_outage_lost_is_reported_and_sent_by_the_next_run(receiver):
    receiver.broken["scores"] = 500
    assert "HTTP 500" in export(JUDGED)
    receiver.broken.clear()
    assert export(replayed(JUDGED)) is None
    assert (len(receiver.observations), receiver.cost, len(values(receiver, "source"))) == (6, 0.75, 5)


def test_spans_that_may_have_arrived_are_not_sent_twice(receiver):
    receiver.broken["otel"] = 504
    assert "HTTP 504" in export(JUDGED)
    assert receiver.requests.count(("POST", "/api/public/otel/v1/traces")) == 1


def test_paid_calls_are_sent_when_the_server_cannot_be_read(receiver):
    receiver.broken["observations"] = 500
    assert export(JUDGED, replace(replayed(JUDGED), trace_id="old")).startswith("1 of 2 traces")
    assert (len(receiver.observations), receiver.cost) == (6, 0.75)


def test_bad_keys_are_a_warning_without_the_keys(receiver, monkeypatch):
    monkeypatch.setenv("LANGFUSE_SECRET_KEY", "sk-lf-wrong")
    warning = export(JUDGED)
    assert "HTTP 401" in warning
    assert not any(text in warning for text in (PUBLIC_KEY, "sk-lf-wrong", "\n"))


RUN = """
from opentelemetry import trace
from autojudge.langfuse_io import Exporter, JudgedTrace

exporter = Exporter.from_env()
for number in range(500):
    exporter.export(JudgedTrace(run_id="r", run_name="r", trace_id=str(number), status="ok"))
print(exporter.close(seconds=1))
assert isinstance(trace.get_tracer_provider(), trace.ProxyTracerProvider)
"""


@pytest.mark.parametrize("outage", ["silent", "down"])
def test_the_process_ends_cleanly_in_an_outage(receiver, outage):
    receiver.silent = True
    if outage == "down":
        receiver.stop()
    # Waiting for all these batches, or their retries, would take many minutes.
    ended = subprocess.run([sys.executable, "-c", RUN], capture_output=True, text=True, timeout=60)
    assert (ended.returncode, ended.stderr) == (0, "")
    assert ended.stdout.startswith("500 of 500 traces were not fully exported")


def test_without_keys_there_is_no_exporter_and_no_import(receiver):
    check = (
        "import sys, autojudge.langfuse_io as io; print(io.Exporter.from_env(), 'langfuse' in sys.modules)"
    )
    no_keys = os.environ | {"LANGFUSE_PUBLIC_KEY": "", "LANGFUSE_SECRET_KEY": ""}
    assert subprocess.check_output([sys.executable, "-c", check], env=no_keys, text=True) == "None False\n"
