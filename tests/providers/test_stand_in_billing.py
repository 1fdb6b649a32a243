"""The stand-in's bills are the yardstick for every test of cost, so they are checked by hand here."""

import pytest

from tests.stand_in import Request, StandIn


def billed(billing, tokens, *, marked=False, in_batch=False, **body):
    """Return what each of two requests with the same start is billed, as a multiple of that start."""
    start = {"text": "word" * tokens} | ({"cache_control": {"type": "ephemeral"}} if marked else {})
    with StandIn(billing=billing) as server:
        for question in "ab":
            messages = [{"role": "user", "content": [start, {"text": question}]}]
            server.serve(Request({"model": "m", "messages": messages} | body, {}, 0, in_batch=in_batch))
    return [round(request.billed / (4 * tokens), 2) for request in server.requests]


@pytest.mark.parametrize(
    ("billing", "tokens", "how", "multiples"),
    [
        ("openai", 1008, {}, [1, 1]),
        ("openai", 1024, {}, [1, 0.1]),
        ("openai", 1024, {"in_batch": True}, [1, 1]),
        ("gemini", 4080, {"marked": True}, [1, 1]),
        ("gemini", 4096, {}, [1, 0.1]),
        ("gemini", 4096, {"marked": True}, [1.28, 0.1]),
        ("anthropic", 2048, {}, [1, 1]),
        ("anthropic", 2048, {"marked": True}, [1.25, 0.1]),
        ("anthropic", 2048, {"marked": True, "in_batch": True}, [1.25, 1.25]),
        ("gpt-5.6", 2048, {}, [1.25, 0.1]),
        ("gpt-5.6", 2048, {"prompt_cache_options": {"mode": "explicit"}}, [1, 1]),
        ("gpt-5.6", 2048, {"prompt_cache_options": {"mode": "explicit"}, "marked": True}, [1.25, 0.1]),
    ],
)
def test_a_shared_start_is_billed_by_the_providers_rules(billing, tokens, how, multiples):
    assert billed(billing, tokens, **how) == multiples
