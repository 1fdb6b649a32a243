"""Every public sample, step by step: the speaker, and words that the step must hold."""

import json

import pytest

from autojudge.importers import as_trace, read_traces
from tests.importers.builders import shown

MICROSOFT = "171105b7-59dd-49c0-9677-0b95395aa46a"
CLAUDE = "ClaudeAgentSDK.query"

SAMPLES = {
    "anthropic/tool_error_exchange.json": [
        ("user", "What is the weather in SF?"),
        ("assistant", 'get_weather({"location": "San Francisco, CA", "units": "f"})'),
        ("get_weather", "RuntimeError('Unexpected error, try again')"),
        ("assistant", "I apologize, but I'm getting an error"),
    ],
    "atif/openhands_hello-world.trajectory.json": [
        ("system", "You are OpenHands agent"),
        ("user", "Create a file called hello.txt"),
        ("system", "Retrieving content for"),
        ("system", "Added workspace context"),
        ("openhands", '"LOW"})\n[tool result of str_replace_editor] File created successfully'),
        ("openhands", "[tool call] finish("),
    ],
    "atif/trajectory.json": [
        ("user", "solving command-line tasks"),
        ("terminus-2", "# mkdir test_dir"),
        ("terminus-2", "# echo 'test1'"),
        ("terminus-2", "# echo 'test2'"),
        ("system", "absent: trajectory.summarization-1-summary.json"),
        ("terminus-2", "# printf 'Hello, world!"),
        ("terminus-2", "# cat hello.txt"),
        ("terminus-2", "Are you sure"),
        ("terminus-2", "confirming task completion"),
    ],
    "inspect-eval/addition_problem.eval": [("user", "What is 1 + 1?"), ("assistant", "1 + 1 = 2")],
    "langfuse/google-adk-2025-08-28.trace.json": [
        ("user", "hi"),
        ("system", "Always greet using the say_hello tool."),
        ("hello_agent", "[tool call] say_hello({})"),
        ("say_hello", '{"greeting": "Hello Langfuse 👋"}'),
        ("hello_agent", "Hello Langfuse 👋!"),
    ],
    "langfuse/microsoft-agent-2025-12-17.trace.json": [
        ("system", "You are a helpful assistant."),
        ("user", "What's the weather in Tokyo?"),
        (MICROSOFT, 'get_weather({"location":"Tokyo, Japan"})'),
        ("get_weather", "stormy with a high of 23°C"),
        (MICROSOFT, "Current conditions in Tokyo"),
    ],
    "langfuse/openai-agents-2025-09-30.trace.json": [
        ("system", "You are a helpful agent."),
        ("user", "What's the weather in Tokyo?"),
        ("Hello world", 'get_weather({"city":"Tokyo"})'),
        ("get_weather", "The weather in Tokyo is sunny."),
        ("Hello world", "is currently sunny"),
    ],
    "openinference/claude_live_spans.json": [
        ("user", "Look up the weather in New York and Seattle"),
        (CLAUDE, "I'll look up the weather in both cities"),
        (CLAUDE, 'Agent({"description": "Get current weather in New York"'),
        (CLAUDE, 'Agent({"description": "Get current weather in Seattle"'),
        ("research-specialist", "Location: New York City"),
        ("Bash", '{"stdout": "Location: New York City'),
        ("research-specialist", "Location: Seattle"),
        ("Bash", '{"stdout": "Location: Seattle'),
        ("Agent", "72°F, partly cloudy"),
        ("Agent", "89°F, partly cloudy"),
        (CLAUDE, "Got both temperatures!"),
        (CLAUDE, "Calculate 89 minus 72."),
        ("math-specialist", "print(89 - 72)"),
        ("Bash", '"stdout": "17"'),
        ("Agent", '"text": "17"'),
        (CLAUDE, "The temperature difference is 17°F"),
    ],
    "openinference/openai_agents_openinference_live_spans.json": [
        ("system", "You are a coordinator agent."),
        ("user", "What is 42 multiplied by 17"),
        ("coordinator", "[tool call] ask_math_specialist("),
        ("system", "You are a math specialist agent."),
        ("coordinator", "42 multiplied by 17, then divided by 3"),
        ("math_specialist", 'multiply_numbers({"a":42,"b":17})\n[tool call] divide_numbers({"a":0,"b":3})'),
        ("multiply_numbers", "714"),
        ("divide_numbers", "0.0"),
        ("math_specialist", 'divide_numbers({"a":714,"b":3})'),
        ("divide_numbers", "238.0"),
        ("math_specialist", "the final answer is **238**"),
        ("ask_math_specialist", "the final answer is **238**"),
        ("coordinator", "The result of"),
    ],
    "otel-genai/openai_agents_genai_live_spans.json": [
        ("system", "You are a coordinator agent."),
        ("user", "Look up the stock price for AMZN"),
        ("coordinator", "[tool call] ask_research_specialist("),
        ("system", "You are a research specialist agent."),
        ("coordinator", "current stock price of AMZN"),
        ("research_specialist", 'lookup_stock_price({"ticker": "AMZN"})'),
        ("lookup_stock_price", "AMZN: $240.98"),
        ("research_specialist", "is $240.98."),
        ("ask_research_specialist", "is $240.98."),
        ("coordinator", "[tool call] ask_math_specialist("),
        ("system", "You are a math specialist agent."),
        ("coordinator", "240.98 multiplied by 1000"),
        ("math_specialist", 'multiply_numbers({"a": 240, "b": 1000})'),
        ("multiply_numbers", "240000"),
        ("math_specialist", 'multiply_numbers({"a": 0, "b": 1000})'),
        ("multiply_numbers", "0"),
        ("math_specialist", "240000 + 980 = 240980"),
        ("ask_math_specialist", "240000 + 980 = 240980"),
        ("coordinator", "would be worth $240,980."),
    ],
    "otel-genai/pydantic_ai_live_spans.json": [
        ("system", "You are a helpful assistant."),
        ("user", "What's the weather like in Seattle"),
        ("agent", 'get_weather({"city": "Seattle"})'),
        ("get_weather", "62°F, cloudy with light rain"),
        ("agent", "Pretty typical Seattle weather!"),
    ],
    "otlp/tempo_export_with_batches.json": [
        ("system", "# Helm AI Agent System Prompt"),
        ("user", "list all helm releases"),
        ("helm_agent", "[tool call] helm_list_releases({})"),
        ("helm_list_releases", "kagent-crds-0.9.0"),
        ("helm_agent", "There are two Helm releases"),
    ],
}


@pytest.fixture(scope="module")
def samples(shared):
    return shared / "data/traces"


@pytest.mark.parametrize("name", SAMPLES)
def test_speakers_order_and_text(samples, name):
    trace = as_trace(samples / name)
    assert [step.speaker for step in trace.steps] == [speaker for speaker, _ in SAMPLES[name]]
    for step, (_, words) in zip(trace.steps, SAMPLES[name], strict=True):
        assert words in step.text
    assert trace.task == next(step.text for step in trace.steps if step.speaker == "user")
    assert not any(score in shown(trace) for score in ("toxicity", "hallucination"))


def test_steps_keep_their_sources_ids_and_results_name_their_calls(samples):
    trace = as_trace(samples / "openinference/openai_agents_openinference_live_spans.json")
    assert trace.step("cc231a27bfc88df3").heading == (
        "step cc231a27bfc88df3 | divide_numbers | tool result for call 2 of step e2d2f86c9d8425c6"
    )
    assert as_trace(samples / "anthropic/tool_error_exchange.json").step(2).note == "tool error"
    assert as_trace(samples / "atif/trajectory.json").step_ids[3:6] == [4, 5, "cont-1/5"]


def test_a_continuation_read_alone_keeps_its_copied_context(samples):
    trace = as_trace(samples / "atif/trajectory.cont-1.json")
    assert trace.step_ids == list(range(1, 9))
    assert "You are picking up work" in trace.step(2).text


def test_tau_bench_keeps_every_message_and_hides_the_answer(samples):
    path = samples / "openai-chat/tau_retail_misinterpretation_tool_output.json"
    trace, messages = as_trace(path), json.loads(path.read_text())["traj"]
    assert trace.step_ids == list(range(1, 49))
    for step, message in zip(trace.steps, messages, strict=True):
        assert step.speaker == message.get("name", message["role"])
        assert (message.get("content") or "") in step.text
        assert all(call["function"]["arguments"] in step.text for call in message.get("tool_calls") or [])
    assert "reward" not in shown(trace)


def test_each_inspect_sample_and_epoch_is_a_trace(samples):
    traces = [one.trace for one in read_traces([samples / "inspect-eval/log_streaming.eval"])]
    answers = {"1_epoch_1": "No", "1_epoch_2": "Yes.", "2_epoch_1": "No.", "2_epoch_2": "No"}
    assert {trace.id: trace.steps[-1].text for trace in traces} == answers
    assert all(trace.speakers == ["system", "user", "assistant"] for trace in traces)
    assert all("EXERCISE" in trace.steps[0].text and trace.task == trace.steps[1].text for trace in traces)


def test_the_whole_folder(samples):
    traces = [one.trace for one in read_traces([samples])]
    ids = {trace.id for trace in traces if trace.has_text}
    assert len(ids) == len(traces) == len(SAMPLES) + 5
    # The two ATIF runs have the same session id.
    assert {"trajectory", "openhands_hello-world.trajectory", "dd547580319ab0312cee07f1def50dad"} < ids


def test_devai(shared):
    trace = as_trace(shared / "data/devai/benchmark/trajectories")
    assert (trace.step_ids, trace.speakers) == (list(range(34)), ["agent"])
    assert trace.task.startswith("Develop a system to predict drug response")
    assert "[action] Running Python code interactively: open_file(" in trace.step(1).text
    assert "\n[environment] [File: /workspace/src/data_loader.py" in trace.step(1).text
