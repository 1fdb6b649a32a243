"""The Gemini API's Batch Mode."""

import io
import json
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from autojudge.gateway.batches.apis.base import NOT_RUN, BatchApi, Results, Row
from autojudge.gateway.batches.apis.codecs import Encoded, LibraryCodec
from autojudge.gateway.batches.apis.gemini_schema import response_schema
from autojudge.gateway.request import Request
from autojudge.gateway.servers.endpoint import Endpoint
from autojudge.store.batches import Batch

_ENDED = ("SUCCEEDED", "PARTIALLY_SUCCEEDED", "FAILED", "CANCELLED", "EXPIRED")
_STATUSES = {1: NOT_RUN, 3: 400, 5: 404, 7: 403, 8: 429, 9: 400, 11: 400, 16: 401}  # by gRPC code
_ONCE = {"retry_options": {"attempts": 1}, "timeout": 600_000}


class _GeminiCodec(LibraryCodec):
    """Sends `responseSchema`, since `responseJsonSchema` is reported to garble a batch's answers."""

    async def encode(self, request: Request) -> Encoded:
        encoded = await super().encode(request)
        body = json.loads(encoded.body)
        if schema := body["generationConfig"].pop("responseJsonSchema", None):
            body["generationConfig"]["responseSchema"] = response_schema(schema)
        return replace(encoded, body=json.dumps(body))


class GeminiBatches(BatchApi):
    """Uploads a file of rows, and labels its batch by the display name."""

    has_token_quota = True

    def __init__(self, endpoint: Endpoint) -> None:
        super().__init__(endpoint)
        self.codec = _GeminiCodec(endpoint)
        model: Any = endpoint.connect()
        self._client = model.client.aio

    async def submit(self, batch: Batch, requests: Sequence[Encoded]) -> str:
        lines = (
            f'{{"key":"{call_id}","request":{request.body}}}\n'.encode()
            for call_id, request in zip(batch.call_ids, requests, strict=True)
        )
        label = {"display_name": _label(batch)}
        with self.calling():
            config = label | {"mime_type": "application/jsonl"}
            file = await self._client.files.upload(file=io.BytesIO(b"".join(lines)), config=config)
        with self.calling(creates=True):
            job = await self._client.batches.create(
                model=self.endpoint.model_id, src=file.name, config=label | {"http_options": _ONCE}
            )
            return str(job.name)

    async def find(self, batch: Batch) -> list[str]:
        with self.calling():
            async for job in await self._client.batches.list(config={"page_size": 100}):
                if job.display_name == _label(batch):
                    return [job.name]
        return []

    async def results(self, batch: Batch, name: str) -> Results | None:
        with self.calling():
            job = await self._client.batches.get(name=name)
            if (state := job.state.name.removeprefix("JOB_STATE_") if job.state else "") not in _ENDED:
                return None
            results = Results(state.lower(), missing_are_free=state in ("FAILED", "EXPIRED"))
            if job.error:
                results.errors.append(str(job.error.message))
            if job.dest and job.dest.file_name:
                results.read(
                    (await self._client.files.download(file=job.dest.file_name)).splitlines(), _read_row
                )
        return results


def _label(batch: Batch) -> str:
    return f"autojudge-{batch.id}"


def _read_row(line: Any) -> Row:
    if "response" in line:
        return Row(str(line["key"]), 200, line["response"])
    return Row(str(line["key"]), _STATUSES.get(line["error"].get("code"), 500), {"error": line["error"]})
