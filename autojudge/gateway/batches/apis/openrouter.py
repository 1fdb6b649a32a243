"""OpenRouter's batch API."""

import json
from collections.abc import Sequence
from datetime import datetime
from functools import reduce
from typing import Any

import httpx2

from autojudge.errors import RunStopped
from autojudge.gateway.batches.apis.base import CLOCK_SLACK_SECONDS, BatchApi, Results
from autojudge.gateway.batches.apis.codecs import ChatCodec, Encoded
from autojudge.gateway.batches.apis.openai import CHAT_PATH, ENDED, read_row
from autojudge.gateway.request import Request
from autojudge.gateway.servers.endpoint import Endpoint, tls
from autojudge.gateway.servers.prices import listed_name, stated_cost
from autojudge.plumbing.text import digest
from autojudge.schemas.json_schema import transform
from autojudge.store.batches import Batch

ONE_SCHEMA = "one schema for the whole batch"
_ROUTING = {"only", "allow_fallbacks"}
# The keywords in which one schema differs once it is bound to different traces.
_BOUND = {"enum", "minimum", "maximum", "minItems", "maxItems", "description"}


class _Codec(ChatCodec):
    """Leaves out of a row what only a live request takes, and keeps Google's schemas apart."""

    def __init__(self, endpoint: Endpoint, model: str) -> None:
        super().__init__(endpoint)
        self._name = model

    async def encode(self, request: Request) -> Encoded:
        body = json.loads((await super().encode(request)).body) | {"model": self._name}
        routing = body.pop("provider", {})
        if unknown := routing.keys() - _ROUTING - {"require_parameters"}:
            raise RunStopped(
                f"OpenRouter's batches cannot keep to openrouter_provider.{min(unknown)}; "
                "leave out that setting, or --batch"
            )
        form = None
        if self._name.startswith("google/"):
            # A request whose answer was rejected keeps its own schema, and so may get a batch of its own.
            schema = _schema_in(body) if request.turns else transform(_schema_in(body), _unbound)
            form = [body.get("response_format", {}).get("type"), schema]
        group = {
            "provider": {key: routing[key] for key in sorted(_ROUTING & routing.keys())},
            "form": form and digest(form),
        }
        unbound = form and form[1] and not request.turns
        return Encoded(json.dumps(body), json.dumps(group), (ONE_SCHEMA,) if unbound else ())


def _schema_in(body: Any) -> Any:
    return body.get("response_format", {}).get("json_schema", {}).get("schema")


def _unbound(node: Any) -> Any:
    return {key: value for key, value in node.items() if key not in _BOUND}


def _common(one: Any, other: Any) -> Any:
    """Return a schema without the limits on which it differs from another of the same structure."""
    if one == other:
        return one
    if isinstance(one, list):
        return [_common(*pair) for pair in zip(one, other, strict=True)]
    kept = [key for key in one if key in other]
    return {
        key: _common(one[key], other[key])
        for key in kept
        if one[key] == other[key] or key not in _BOUND or isinstance(one[key], dict)
    }


def _with_one_schema(bodies: list[str]) -> list[str]:
    """Give all the rows one schema, as Google wants. Each answer is still checked against its own."""
    if not _schema_in(json.loads(bodies[0])):
        return bodies
    schema = reduce(_common, (_schema_in(json.loads(body)) for body in bodies))

    def changed(text: str) -> str:
        body = json.loads(text)
        body["response_format"]["json_schema"]["schema"] = schema
        return json.dumps(body)

    return [changed(body) for body in bodies]


class OpenRouterBatches(BatchApi):
    """Sends the rows inline. A batch has no label, so a lost one is looked for by time, model and size."""

    has_labels = False

    def __init__(self, endpoint: Endpoint) -> None:
        super().__init__(endpoint)
        self._model = listed_name(endpoint.model_id).removesuffix(":batch")
        self.codec = _Codec(endpoint, self._model)
        self._client = httpx2.AsyncClient(
            base_url=endpoint.connect().base_url or "",
            headers={"Authorization": f"Bearer {endpoint.key}", "Content-Type": "application/json"},
            verify=tls(),
            timeout=httpx2.Timeout(600, connect=10),
        )

    async def submit(self, batch: Batch, requests: Sequence[Encoded]) -> str:
        group, bodies = json.loads(requests[0].group), [request.body for request in requests]
        bodies = _with_one_schema(bodies) if group["form"] else bodies
        head = {"endpoint": CHAT_PATH, "model": self._model}
        head |= {"provider": group["provider"]} if group["provider"] else {}
        rows = ",".join(
            f'{{"custom_id":"{key}","body":{body}}}' for key, body in zip(batch.call_ids, bodies, strict=True)
        )
        content = f'{json.dumps(head)[:-1]},"requests":[{rows}]}}'  # The requests must come last.
        with self.calling(creates=True):
            return str((await self._client.post("batches", content=content)).raise_for_status().json()["id"])

    async def find(self, batch: Batch) -> list[str]:
        since, names = int(batch.created - CLOCK_SLACK_SECONDS), []
        query: dict[str, Any] = {"created_after": since, "limit": 100}
        with self.calling():
            while True:
                page = await self._get("batches", query)
                names += [
                    listed["id"]
                    for listed in page["data"]
                    # The model may come back with a date added, and the count may wait for validation.
                    if listed["model"].startswith(self._model)
                    and (listed.get("request_counts") or {}).get("total") in (batch.size, 0, None)
                    and _seconds(listed["created_at"]) >= since
                ]
                if not page.get("has_more"):
                    return names
                query["after"] = page["last_id"]

    async def results(self, batch: Batch, name: str) -> Results | None:
        with self.calling():
            found = await self._get(f"batches/{name}", {})
            if (state := found["status"]) not in ENDED:
                return None
            results = Results(
                state, missing_are_free=state == "failed", usd=stated_cost(found.get("usage") or {})
            )
            if error := found.get("error"):
                results.errors.append(str(error.get("message") if isinstance(error, dict) else error))
            results.read(inline := found.get("results") or [], read_row)
            if len(inline) < batch.size and state != "failed":
                await self._read_pages(name, results)
        return results

    async def _read_pages(self, name: str, results: Results) -> None:
        query: dict[str, Any] = {"limit": 1000}
        while True:
            reply = await self._client.get(f"batches/{name}/results", params=query)
            # A batch that did not complete may have no results at all, and old ones are deleted.
            if reply.status_code == 410 or (reply.status_code in (404, 409) and results.state != "completed"):
                return
            page = reply.raise_for_status().json()
            results.read(page["data"], read_row)
            if not page.get("has_more"):
                return
            query["cursor"] = page["next_cursor"]

    async def _get(self, path: str, query: dict[str, Any]) -> Any:
        return (await self._client.get(path, params=query)).raise_for_status().json()

    async def close(self) -> None:
        await self._client.aclose()


def _seconds(moment: float | str) -> float:
    return datetime.fromisoformat(moment).timestamp() if isinstance(moment, str) else moment
