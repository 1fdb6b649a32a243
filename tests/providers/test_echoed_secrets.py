"""A server that quotes the credentials it was sent, in its errors."""

import html
import json
from base64 import b64encode
from urllib.parse import quote, quote_plus

import pytest

from tests.batch_apis import OpenAI, failure
from tests.examples import write_traces
from tests.runs.helpers import config, everything_stored, table
from tests.stand_in import Error

PASSWORD, IN_QUERY, IN_HEADER = 'Zq9/ä "<Wx7@', "Qv4+Jk8", "Hd5Yt2"
BASIC = b64encode(f"bob:{PASSWORD}".encode()).decode()
FORMS = (str, quote, quote_plus, json.dumps, html.escape, lambda text: b64encode(text.encode()).decode())
ECHO = f"no: Basic {BASIC} " + " ".join(form(s) for s in (PASSWORD, IN_QUERY, IN_HEADER) for form in FORMS)
PIECES = ["Zq9", "Wx7", "Qv4", "Jk8", IN_HEADER, BASIC[:8], BASIC[-10:-2], "WnE5", "UXY0", "SGQ1"]


@pytest.fixture
def run(cli, server):
    def run(password=PASSWORD, query="?code=Qv4%2BJk8", **settings):
        write_traces("traces", 2)
        url = server.url.replace("://", f"://bob:{quote(password, safe='')}@") + query
        settings |= {"provider_settings.extra_headers.X-Auth": f"Token {IN_HEADER}"}
        result = cli("run", config(server, base_url=url, method="single", **settings))
        everything = result.out + result.err + everything_stored("results").decode(errors="replace")
        assert [piece for piece in PIECES if piece in everything] == []
        return everything

    return run


@pytest.mark.parametrize(
    "error",
    [
        Error(400, ECHO),
        Error(401, ECHO),
        Error(400, f"maximum context length is 10 tokens, {ECHO}"),
        Error(500, body={"detail": ECHO}),
        Error(200, ECHO),
    ],
)
def test_a_live_error_is_shown_and_stored_without_them(run, server, error):
    server.script = lambda request: error
    assert "no: Basic ***" in run()
    assert server.requests[0].headers["authorization"] == f"Basic {BASIC}"


@pytest.mark.parametrize(
    "body",
    [{"sent": f"Basic {BASIC}"}, [PASSWORD], {"choices": [{"message": {"content": {"x" * 60: BASIC}}}]}],
)
def test_nor_are_they_quoted_from_a_reply_that_is_no_completion(run, server, body):
    server.script = lambda request: Error(200, body=body)
    run()
    assert table("verdicts")["status"].to_list() == ["failed"] * 2


@pytest.mark.parametrize("where", ["submission", "row", "whole batch"])
def test_a_batchs_error_is_shown_and_stored_without_them(run, server, where):
    api = OpenAI(server)
    if where == "submission":
        api.before_create = lambda rows: failure(400, ECHO)
    elif where == "row":
        server.script = lambda request: Error(400, ECHO)
    else:
        api.after_create = lambda job: setattr(job, "error", ECHO)
        api.ending = lambda job: "failed"
    assert "no: Basic ***" in run(query="", batch=True, **{"provider_settings.extra_headers.Code": IN_QUERY})


def test_a_short_password_is_masked_and_the_words_around_it_are_kept(run, server):
    server.script = lambda request: Error(401, f"{request.headers['authorization']} is bob:or, or a word")
    assert "HTTP 401: Basic *** is ***, *** a word" in run(password="or")
