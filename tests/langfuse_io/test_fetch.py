import json
import logging
import os
import subprocess
import sys
from datetime import UTC, datetime, timedelta, timezone
from itertools import pairwise

import pytest

from autojudge.errors import InputError, RunStopped
from autojudge.importers import Unreadable
from autojudge.langfuse_io import Exporter, JudgedTrace, fetch_traces
from tests.importers.builders import shown
from tests.langfuse_io.receiver import PUBLIC_KEY, SECRET_KEY

NOON = datetime(2026, 3, 1, 12, tzinfo=UTC)
MINUTE = timedelta(minutes=1)
on_both_servers = pytest.mark.parametrize("receiver", ["v4", "v3"], indirect=True)


def traces(**selection):
    return [one.trace for one in fetch_traces(**selection)]


def ids(**selection):
    return [trace.id for trace in fetch_traces(**selection)]


# Its calls take a moment, as real ones do: Langfuse keeps whole milliseconds, and nothing else orders them.
APPLICATION = """
import os, time
from langfuse import Langfuse, propagate_attributes
from opentelemetry.sdk.trace import TracerProvider

client = Langfuse(base_url=os.environ["LANGFUSE_HOST"], tracer_provider=TracerProvider())
observe = client.start_as_current_observation
asked = [{"role": "user", "content": "Weather in Oslo?"}]
call = {"role": "assistant", "tool_calls": [{"id": "c", "function": {"name": "look", "arguments": "{}"}}]}
with observe(name="forecaster", as_type="agent", input="Weather in Oslo?") as agent:
    with propagate_attributes(tags=["prod"]):
        with observe(name="chat", as_type="generation", input=asked, output=call):
            time.sleep(0.005)
        with observe(name="look", as_type="tool", input={}, output="snow"):
            time.sleep(0.005)
        asked += [call, {"role": "tool", "tool_call_id": "c", "content": "snow"}]
        with observe(name="chat", as_type="generation", input=asked, output="It snows."):
            time.sleep(0.005)
    agent.update(output="It snows.")
    print(agent.trace_id)
client.flush()
"""


def test_a_trace_written_by_the_real_sdk_comes_back(receiver):
    environment = os.environ | {"LANGFUSE_TRACING_ENABLED": "true"}
    written = subprocess.run(
        [sys.executable, "-c", APPLICATION], env=environment, capture_output=True, text=True
    )
    [trace] = traces(tags=["prod"])
    assert (trace.id, trace.task) == (written.stdout.strip(), "Weather in Oslo?")
    assert [(step.speaker, step.text) for step in trace.steps] == [
        ("user", "Weather in Oslo?"),
        ("forecaster", "[tool call] look({})"),
        ("look", "snow"),
        ("forecaster", "It snows."),
    ]


@on_both_servers
def test_every_page_of_traces_and_of_observations_is_read(receiver):
    for number in range(8):
        receiver.add_chat(f"t{number}", NOON + number * MINUTE)
    for turn in range(7):
        receiver.add_chat("long/one..", NOON + (10 + turn) * MINUTE, f"q{turn}", f"a{turn}")
    *short, long = traces()
    assert [trace.id for trace in short] == [f"t{number}" for number in range(8)]
    assert long.id == "long/one.."
    assert [step.text for step in long.steps] == [f"{side}{turn}" for turn in range(7) for side in "qa"]


@on_both_servers
def test_consecutive_ranges_neither_miss_nor_repeat_a_trace(receiver):
    receiver.add_chat("straddles", NOON - MINUTE, "first")
    receiver.add_chat("straddles", NOON + MINUTE, "second")
    receiver.add_chat("on the edge", NOON)
    receiver.add_chat("rootless", NOON + 2 * MINUTE, parentObservationId="never sent")
    for edge in (NOON, NOON.astimezone(timezone(timedelta(hours=-7))), NOON.replace(tzinfo=None)):
        ranges = [ids(since=since, until=until) for since, until in pairwise([None, edge, None])]
        assert ranges == [["straddles"], ["on the edge", "rootless"]]
    just_after = NOON + timedelta(microseconds=500)
    assert (ids(until=just_after), ids(since=just_after)) == (["straddles", "on the edge"], ["rootless"])
    [whole] = traces(until=NOON)
    assert "second" in shown(whole)


@on_both_servers
def test_a_trace_needs_all_the_tags_and_our_own_exports_are_left_out(receiver):
    receiver.add_chat("both", NOON, tags=["prod", 'a "b"', "autojudge"])
    receiver.add_chat("one", NOON, tags=["prod"])
    exporter = Exporter.from_env()
    exporter.export(
        JudgedTrace(run_id="r", run_name="r", benchmark="prod", trace_id="t", status="ok", task="x")
    )
    assert exporter.close() is None
    assert len(receiver.observations) == 3
    assert ids(tags=["prod", 'a "b"']) == ["both"]
    assert ids(tags=["prod"]) == ids() == ["both", "one"]


@pytest.mark.parametrize("flattened", [True, False])
def test_content_in_metadata_is_not_clipped(receiver, flattened):
    answer = "long " * 200
    turns = [("user", "q"), ("assistant", answer)]
    run = json.dumps([{"role": role, "parts": [{"type": "text", "content": text}]} for role, text in turns])
    key = "pydantic_ai.all_messages"
    metadata = {f"attributes.{key}": run} if flattened else {"attributes": json.dumps({key: run})}
    receiver.add("t", NOON, type="SPAN", name="solver run", metadata=metadata)
    [trace] = traces()
    assert [(step.speaker, step.text) for step in trace.steps] == [("user", "q"), ("solver", answer)]


@on_both_servers
def test_a_trace_without_text_or_too_large_to_serve_is_one_bad_row(receiver):
    receiver.add("blank", NOON)
    receiver.add_chat("huge", NOON + MINUTE)
    receiver.add_chat("fine", NOON + 2 * MINUTE)
    receiver.broken["huge"] = 413
    blank, huge, fine = fetch_traces()
    assert (type(blank), type(huge)) == (Unreadable, Unreadable)
    assert "not judgeable" in blank.error
    assert "HTTP 413" in huge.error
    assert fine.trace.steps[-1].text == "5"


def test_passing_faults_are_waited_out_and_lasting_ones_stop_the_run(receiver):
    receiver.add_chat("t1", NOON)
    receiver.faults = [503, 429, 429, 429]
    assert ids() == ["t1"]
    receiver.broken["t1"] = 500
    with pytest.raises(RunStopped, match="HTTP 500"):
        ids()


@pytest.mark.parametrize("body", [b"<html>Sign in</html>", b"[]", b'{"data": 3}'])
def test_another_kind_of_server_is_not_an_empty_project(receiver, body):
    receiver.faults = [body]
    with pytest.raises(RunStopped, match="did not answer as Langfuse does"):
        ids()


def test_bad_keys_are_named_but_never_shown(receiver, monkeypatch, caplog):
    caplog.set_level(logging.DEBUG)
    monkeypatch.setenv("LANGFUSE_SECRET_KEY", "sk-lf-wrong")
    with pytest.raises(InputError, match="check LANGFUSE_PUBLIC_KEY") as raised:
        ids()
    assert not any(key in f"{raised.value}{caplog.text}" for key in (PUBLIC_KEY, "sk-lf-wrong"))


def test_an_unreachable_server_is_one_line(receiver, monkeypatch):
    monkeypatch.setenv("LANGFUSE_BASE_URL", receiver.url.replace("//", f"//me:{SECRET_KEY}@"))
    receiver.stop()
    with pytest.raises(RunStopped) as raised:
        ids()
    assert str(raised.value) == f"cannot reach Langfuse at {receiver.url} (ConnectError)"


@pytest.mark.parametrize(
    ("name", "value", "message"),
    [
        ("LANGFUSE_SECRET_KEY", " ", "set LANGFUSE_SECRET_KEY"),
        ("LANGFUSE_HOST", "not a url", "must be a URL"),
    ],
)
def test_wrong_settings_are_refused_before_any_request(receiver, monkeypatch, name, value, message):
    monkeypatch.setenv(name, value)
    for use in (fetch_traces, Exporter.from_env):
        with pytest.raises(InputError, match=message):
            use()
    assert not receiver.requests


def test_a_missing_package_says_how_to_install_it(receiver, monkeypatch):
    monkeypatch.setitem(sys.modules, "langfuse", None)
    for use in (fetch_traces, Exporter.from_env):
        with pytest.raises(InputError, match=r'pip install "\.\[langfuse\]"'):
            use()


def test_many_traces_take_few_requests(receiver):
    receiver.page_size = 1000
    for number in range(250):
        receiver.add_chat(f"t{number}", NOON + number * MINUTE, answer=f"a{number}")
    assert [trace.steps[-1].text for trace in traces()] == [f"a{number}" for number in range(250)]
    assert len(receiver.requests) == 4


def test_the_rate_limit_is_waited_out_as_the_server_asks(receiver):
    receiver.add_chat("t", NOON)
    receiver.limit_rate(1, seconds=1)
    assert ids() == ["t"]
    assert receiver.throttled == 1


def test_pages_shrink_to_the_size_limit_and_only_a_trace_past_it_fails(receiver):
    receiver.page_size, receiver.largest_body = 1000, 5000
    for number in range(12):
        receiver.add_chat(f"t{number}", NOON + number * MINUTE, answer="x" * (9000 if number == 7 else 1000))
    fetched = list(fetch_traces())
    assert [one.id for one in fetched] == [f"t{number}" for number in range(12)]
    assert [one.id for one in fetched if isinstance(one, Unreadable)] == ["t7"]


@on_both_servers
def test_traces_come_with_their_metadata_and_can_be_joined_by_session(receiver):
    about = {"sessionId": "chat", "release": "2.0", "userId": "u", "tags": ["b", "a"]}
    receiver.add_chat("second", NOON + MINUTE, "And 3 + 3?", "6", **about)
    receiver.add_chat("first", NOON, **about)
    [joined] = fetch_traces(group_by="session")
    assert [step.text for step in joined.trace.steps] == ["What is 2 + 2?", "5", "And 3 + 3?", "6"]
    assert (joined.id, joined.format) == ("chat", "Langfuse")
    assert joined.metadata == {
        "session": "chat",
        "release": "2.0",
        "user": "u",
        "tags": "a,b",
        "start_time": NOON.isoformat(),
        "last_trace_id": "second",
    }
