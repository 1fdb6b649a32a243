"""Anthropic's Message Batches."""

from collections.abc import Sequence
from typing import Any

import httpx2
from pydantic_ai.models.batch import EncodedBatchRequest

from autojudge.gateway.batches.apis.base import (
    CLOCK_SLACK_SECONDS,
    NOT_RUN,
    BatchApi,
    Results,
    Row,
)
from autojudge.gateway.batches.apis.codecs import Encoded, LibraryCodec
from autojudge.gateway.servers.endpoint import Endpoint
from autojudge.store.batches import Batch

_STATUSES = {
    "invalid_request_error": 400,
    "authentication_error": 401,
    "billing_error": 402,
    "permission_error": 403,
    "not_found_error": 404,
    "request_too_large": 413,
    "rate_limit_error": 429,
}
_COUNTS = ("processing", "succeeded", "errored", "canceled", "expired")


class AnthropicBatches(BatchApi):
    """Sends the rows inline. A batch has no label, so a lost one is looked for by time and size."""

    most_requests = 100_000
    has_labels = False

    def __init__(self, endpoint: Endpoint) -> None:
        super().__init__(endpoint)
        self.codec = LibraryCodec(endpoint)
        model: Any = endpoint.connect()
        self._model, self._client = model, model.client.with_options(max_retries=0)

    async def submit(self, batch: Batch, requests: Sequence[Encoded]) -> str:
        rows = [
            EncodedBatchRequest(custom_id=call_id, group=request.group, body=request.body)
            for call_id, request in zip(batch.call_ids, requests, strict=True)
        ]
        with self.calling(creates=True):
            return str((await self._model.batch_create(rows)).id)

    async def find(self, batch: Batch) -> list[str]:
        names = []
        with self.calling():
            async for listed in self._client.beta.messages.batches.list(limit=100):
                if listed.created_at.timestamp() < batch.created - CLOCK_SLACK_SECONDS:
                    break
                if sum(getattr(listed.request_counts, count) for count in _COUNTS) == batch.size:
                    names.append(listed.id)
        return names

    async def results(self, batch: Batch, name: str) -> Results | None:
        with self.calling():
            found = await self._client.beta.messages.batches.retrieve(name)
            if found.processing_status != "ended":
                return None
            results = Results("ended")
            if found.results_url and not found.archived_at:
                # Not by pydantic-ai, which gives no rows at all if one line is cut off.
                reply = await self._client.get(found.results_url, cast_to=httpx2.Response)
                results.read(reply.content.splitlines(), _read_row)
        return results


def _read_row(line: Any) -> Row:
    call_id, result = str(line["custom_id"]), line["result"]
    if result["type"] == "succeeded":
        return Row(call_id, 200, result)
    if result["type"] == "errored":
        error = result["error"].get("error") or result["error"]
        return Row(call_id, _STATUSES.get(error.get("type"), 500), {"error": error})
    return Row(call_id, NOT_RUN, None)
