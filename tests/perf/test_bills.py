from dataclasses import replace

import httpx
import pytest

from tests.perf import bills
from tests.stand_in import BILLING


def test_one_scan_is_billed_by_both_providers_rules(monkeypatch):
    monkeypatch.setattr(bills, "REPLY_SECONDS", 0.001)
    monkeypatch.setitem(BILLING, "openai", replace(BILLING["openai"], minutes=10**9))  # Nothing expires.
    # 2,048 tokens: enough for OpenAI's cache, and too few for Gemini's.
    body = {"model": "any", "messages": [{"role": "user", "content": "x" * 8192}]}
    with bills.Till("openai") as twin, bills.Till("gemini", twin=twin) as till:
        for _ in range(2):
            httpx.post(f"{till.url}/chat/completions", json=body, trust_env=False).raise_for_status()
    assert (till.report("", 8192), twin.report("", 8192)) == (2, pytest.approx(1.1))
    assert twin.dollars == pytest.approx(twin.costs, rel=0.001)
