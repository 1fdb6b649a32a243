"""These test the sub-agents, rewinds and compaction of coding agents, and the joining of a chat's turns."""

import json

import pytest

from autojudge.errors import InputError
from autojudge.importers import as_trace, read_traces
from tests.importers.builders import CASES, assistant, load, save, shown, told, user


def claude(uuid, parent, content, role="user", **rest):
    message = {"role": role, "content": content}
    return {"uuid": uuid, "parentUuid": parent, "sessionId": "s", "type": role, "message": message, **rest}


def texts(value):
    return [text for _, text in told(value)]


def test_claude_code_leaves_out_a_rewound_branch_and_says_so(tmp_path):
    lines = [
        claude("1", None, "go"),
        claude("2", "1", "gone", "assistant"),
        claude("3", "2", "wrong turn"),
        claude("4", "3", "dead end", "assistant"),
        claude("5", "2", "right turn"),
        claude("6", "5", "there", "assistant"),
    ]
    [imported] = read_traces([save(tmp_path / "s.jsonl", *lines, lines[-1])])
    assert texts(imported.trace) == ["go", "gone", "right turn", "there"]
    assert imported.notices == ("Turns that the user took back, by a rewind, are left out.",)


def test_a_claude_code_sub_agent_stands_between_its_call_and_its_result(tmp_path):
    call = {"type": "tool_use", "id": "t", "name": "Agent", "input": {"prompt": "look"}}
    result = {"type": "tool_result", "tool_use_id": "t", "content": "Report:\n  seen"}
    save(
        tmp_path / "s.jsonl",
        claude("1", None, "go"),
        claude("2", "1", [call], "assistant"),
        claude("3", "2", [result]),
    )
    inner = [
        claude("a", None, "look"),
        claude("b", "a", "looking", "assistant"),
        claude("c", "b", "seen", "assistant"),
    ]
    save(
        tmp_path / "s/subagents/agent-x.jsonl",
        *(line | {"isSidechain": True, "agentId": "x"} for line in inner),
    )
    save(tmp_path / "s/subagents/agent-x.meta.json", {"agentType": "Explore", "toolUseId": "t"})
    assert told(tmp_path) == [
        ("user", "go"),
        ("assistant", '[tool call] Agent({"prompt": "look"})'),
        ("Explore", "looking"),
        ("Agent", "Report:\n  seen"),
    ]
    assert texts(tmp_path / "s/subagents/agent-x.jsonl") == ["look", "looking", "seen"]


def test_claude_code_takes_a_slash_command_as_the_task_and_an_api_error_as_not_the_agents():
    queued = {
        "uuid": "3",
        "parentUuid": "2",
        "type": "attachment",
        "attachment": {"type": "queued_command", "prompt": "hurry"},
    }
    trace = as_trace(
        [
            claude("1", None, "<command-name>/review</command-name><command-args>12</command-args>"),
            claude("2", "1", "reviewing", "assistant"),
            queued,
            claude("4", "3", "overloaded", "assistant", isApiErrorMessage=True),
        ]
    )
    assert (trace.task, told(trace)[2:]) == ("/review 12", [("user", "hurry"), ("system", "overloaded")])


def test_sessions_joined_end_to_end_stay_apart(tmp_path):
    other = claude("2", None, "second") | {"sessionId": "other"}
    read = read_traces([save(tmp_path / "a.jsonl", claude("1", None, "first"), other)])
    assert [(one.id, one.trace.task) for one in read] == [("s", "first"), ("other", "second")]


@pytest.mark.parametrize("name", ["claude-code-session", "codex-rollout", "gemini-cli-session"])
def test_only_the_last_line_of_a_log_may_be_cut_short(tmp_path, name):
    whole, path = CASES / f"{name}.jsonl", tmp_path / "a.jsonl"
    path.write_text(whole.read_text() + '{"type": "assi')
    [imported] = read_traces([path])
    assert imported.trace == as_trace(whole)
    assert "cut short" in imported.notices[-1]
    path.write_text('{"type": "assi\n' + whole.read_text())
    assert "line 1: not valid JSON" in next(read_traces([path])).error


def codex(payload, kind="response_item"):
    return {"type": kind, "payload": payload}


def says(role, text):
    return codex({"type": "message", "role": role, "content": [{"type": "input_text", "text": text}]})


def test_codex_undoes_rolled_back_turns_and_repeats_nothing_after_compaction():
    lines = [
        *(
            says("user", "go"),
            says("assistant", "gone"),
            says("user", "undo me"),
            says("assistant", "undone"),
        ),
        codex({"type": "thread_rolled_back", "num_turns": 1}, "event_msg"),
        codex({"message": "so far", "replacement_history": [says("user", "go")["payload"]]}, "compacted"),
        codex({"type": "agent_message", "message": "only an event"}, "event_msg"),
    ]
    assert texts(lines) == ["go", "gone", "so far", "only an event"]


def test_a_codex_sub_agent_is_part_of_its_parents_trace_without_the_history_that_it_copied(tmp_path):
    child = "00000000-0000-4000-8000-000000000001"
    parent = [
        codex({"id": "p"}, "session_meta"),
        says("user", "go"),
        codex(
            {
                "type": "function_call",
                "name": "spawn_agent",
                "call_id": "c",
                "arguments": '{"message": "look"}',
            }
        ),
        codex({"type": "function_call_output", "call_id": "c", "output": json.dumps({"agent_id": child})}),
        says("assistant", "done"),
    ]
    source = {"subagent": {"thread_spawn": {"parent_thread_id": "p", "agent_nickname": "Scout"}}}
    header = codex({"id": child, "source": source}, "session_meta")
    save(tmp_path / "rollout-1-p.jsonl", *parent)
    save(
        tmp_path / f"rollout-2-{child}.jsonl",
        header,
        *parent[:2],
        says("user", "look"),
        says("assistant", "seen"),
    )
    assert told(tmp_path)[3:] == [("Scout", "seen"), ("assistant", "done")]


def test_gemini_keeps_what_compression_and_masking_replace(tmp_path):
    lines = load(CASES / "gemini-cli-session.jsonl")
    masked = {"$patch": {"updates": [{"id": lines[2]["id"], "content": [{"text": "[masked]"}]}]}}
    compressed = {"$set": {"messages": [{"id": "z", "type": "user", "content": "<state_snapshot>seeds"}]}}
    assert texts([*lines, masked, compressed]) == [*texts(lines), "<state_snapshot>seeds"]
    save(tmp_path / "a.json", lines[0] | {"messages": [lines[2]]})
    save(tmp_path / "a.jsonl", *lines)
    assert texts(tmp_path) == texts(lines)


def test_the_streams_of_claude_code_and_gemini_cli():
    stream = [
        {"type": "system", "subtype": "init", "session_id": "s"},
        {"type": "assistant", "message": assistant("done"), "session_id": "s", "parent_tool_use_id": None},
        {"type": "result", "result": "done", "session_id": "s"},
    ]
    assert (as_trace(stream).task, told(stream)) == ("", [("assistant", "done")])
    stream = [
        {"type": "init", "session_id": "s"},
        {"type": "message", **user("go")},
        {"type": "tool_use", "tool_name": "ls", "tool_id": "t", "parameters": {}},
        {"type": "tool_result", "tool_id": "t", "status": "success", "output": "a.txt"},
        *({"type": "message", "role": "assistant", "content": text, "delta": True} for text in ("do", "ne")),
        {"type": "result", "status": "success"},
    ]
    assert told(stream) == [
        ("user", "go"),
        ("assistant", "[tool call] ls({})"),
        ("ls", "a.txt"),
        ("assistant", "done"),
    ]


def test_a_folder_of_openhands_events_is_one_trace(tmp_path):
    events = load(CASES / "openhands-sdk-events.json")
    for number, event in enumerate(events):
        save(tmp_path / f"talk/events/event-{number:05}-{event['id']}.json", event)
    save(tmp_path / "talk/base_state.json", {"id": "talk"})
    assert (as_trace(tmp_path).id, told(tmp_path)) == ("talk", told(events))


def test_an_openhands_evaluation_hides_its_score_and_solution():
    events = load(CASES / "openhands-events.json")
    record = {
        "instance_id": "i",
        "history": events,
        "test_result": {"a": "SECRET"},
        "instance": {"patch": "SECRET"},
    }
    assert (as_trace(record).id, told(record)) == ("i", told(events))


def test_swe_agent_shows_a_malformed_action_and_how_the_run_ended():
    run = load(CASES / "swe-agent.traj")
    run["trajectory"].insert(1, {"action": "", "response": "no call here", "observation": ""})
    run["info"] |= {"exit_status": "submitted (exit_cost)", "submission": "another patch"}
    said = texts(run)
    assert (said[4], said[-2:]) == ("no call here", ["another patch", "submitted (exit_cost)"])


def test_a_folder_of_tau2_simulations_shares_its_policy(tmp_path):
    results = load(CASES / "tau2-results.json")
    for simulation in results.pop("simulations"):
        save(tmp_path / f"simulations/{simulation['id']}.json", simulation)
    save(tmp_path / "results.json", results)
    assert list(read_traces([tmp_path])) == list(read_traces([CASES / "tau2-results.json"]))


def test_the_turns_of_a_session_are_joined_on_request():
    path = CASES / "session-of-two-traces.jsonl"
    assert [one.id for one in read_traces([path])] == ["turn-0", "turn-1"]
    [joined] = read_traces([path], group_by="session")
    assert (joined.id, joined.trace.task) == ("chat-1", "I cannot eat nuts. Suggest a lunch.")
    assert texts(joined.trace) == [joined.trace.task, "Try lentil soup.", "And a dessert?", "Walnut cake."]
    with pytest.raises(InputError, match=r"no trace has 'chat'.*session, start_time"):
        list(read_traces([path], group_by="chat"))


@pytest.mark.parametrize("with_history", [False, True])
def test_joined_turns_go_by_time_and_repeat_only_what_was_said_again(tmp_path, with_history):
    system = {"role": "system", "content": "Be kind."}
    chat = [user("go"), assistant("Sure?"), user("yes"), assistant("Sure?"), user("yes"), assistant("Done")]
    turns = [
        {
            "session_id": "s",
            "timestamp": 1.8e9 + end,
            "messages": [system, *chat[0 if with_history else end - 2 : end]],
        }
        for end in (6, 2, 4)
    ]
    alone, joined = read_traces([save(tmp_path / "a.jsonl", *turns, {"messages": chat})], group_by="session")
    assert told(joined.trace) == told([system, *chat])
    assert alone.notices == ("A trace without 'session' in its metadata is judged alone.",)


def test_a_turn_that_cannot_be_read_is_marked_in_its_session(tmp_path):
    turns = [{"session": "s", "messages": [user(text)]} for text in ("go", "", "stop")]
    [joined] = read_traces([save(tmp_path / "a.jsonl", *turns)], group_by="session")
    assert texts(joined.trace) == ["go", "[a turn that could not be read]", "stop"]
    assert "not judgeable" in joined.notices[0]
    assert "step 3/0 | user" in shown(joined.trace)
