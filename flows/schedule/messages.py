"""Say how a scheduled run ended, and post that to a webhook, whose URL is a secret."""

import html
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import httpx

from autojudge.plumbing.text import to_json
from autojudge_flows.schedule.history import Firing
from autojudge_tasks.run.wording import dollars

_PAUSES = (0, 0.5, 2)  # the seconds before each attempt
_TIMEOUT_SECONDS = 10
_HEADERS = {"Content-Type": "application/json"}


class _SecretURL(httpx.URL):
    """A URL that does not print. httpx logs each URL at the level INFO, which Prefect may collect."""

    def __str__(self) -> str:
        return f"{self.scheme}://***"


def describe(firing: Firing, folder: Path) -> str:
    """Return what became of a firing of the schedule in this folder."""
    sentences = [_outcome(firing, str(folder / firing.name)), firing.could_have_missed, *firing.remarks]
    if firing.notify_error:
        sentences.append(f"The notification was not delivered: {firing.notify_error}.")
    return " ".join(filter(None, sentences))


def _outcome(firing: Firing, place: str) -> str:
    """Return the sentence that gives a firing's status, cost and result."""
    if firing.waiting:
        return f"{place} waits for a batch, which the next scheduled run collects."
    if firing.status == "open":
        return f"{place} was interrupted, and will be resumed."
    if firing.status == "empty":
        return f"No new traces ({firing.note})."
    about = f"{place} paid {dollars(firing.paid_usd)}"
    if firing.regressions:
        return f"Regression against {firing.baseline}: {'; '.join(firing.regressions)}. {about}."
    if firing.note:
        return f"{about} and is {firing.status}: {firing.note}."
    if firing.new_baseline:
        return f"{about} and is complete. It is the new baseline, since {firing.new_baseline}."
    gate = f", with no regression against {firing.baseline}" if firing.baseline else ""
    return f"{about} and is complete{gate}."


def post(url: str, text: str, details: Mapping[str, Any]) -> str | None:
    """Post a message as JSON. Return why it was not delivered, in words that do not quote the URL."""
    # Chat services read <...> in the text as a link or a mention.
    body = to_json({"text": html.escape(text, quote=False), **details})
    problem = None
    for pause in _PAUSES:
        time.sleep(pause)
        try:
            with httpx.Client(timeout=_TIMEOUT_SECONDS) as client:
                request = client.build_request("POST", url, content=body, headers=_HEADERS)
                request.url = _SecretURL(request.url)
                reply = client.send(request)
        except (httpx.HTTPError, httpx.InvalidURL) as error:
            problem = f"the webhook could not be reached ({type(error).__name__})"
            continue
        problem = None if reply.is_success else f"the webhook answered {reply.status_code}"
        if not reply.is_server_error and reply.status_code != httpx.codes.TOO_MANY_REQUESTS:
            break
    return problem
