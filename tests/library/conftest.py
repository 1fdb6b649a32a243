import pytest

import autojudge
from tests.examples import SCHEMA, TAXONOMY, TRACE


@pytest.fixture
def judge(server):
    """`autojudge.judge` on the stand-in server, with a ledger that lasts for the test."""

    def judge(trace=TRACE, taxonomy=TAXONOMY, schema=SCHEMA, **settings):
        usual = {"model": "any", "base_url": server.url, "store": "ledger.sqlite", "retry_wait": 0.001}
        return autojudge.judge(trace, taxonomy, schema, **usual | settings)

    return judge
