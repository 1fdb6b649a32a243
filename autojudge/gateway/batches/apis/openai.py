"""OpenAI's batch API, which compatible servers copy, and its rows, which OpenRouter and vLLM also use."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

from autojudge.gateway.batches.apis.base import (
    CLOCK_SLACK_SECONDS,
    NOT_RUN,
    BatchApi,
    Results,
    Row,
    ServiceError,
)
from autojudge.gateway.batches.apis.codecs import ChatCodec, Encoded, LibraryCodec
from autojudge.gateway.servers.endpoint import Endpoint
from autojudge.store.batches import Batch

CHAT_PATH = "/v1/chat/completions"
ENDED = ("completed", "failed", "expired", "cancelled")
LABEL = "autojudge_batch"
_STATUSES = {
    "invalid_request": 400,
    "content_policy": 403,
    "refusal": 403,
    "context_length": 400,
    "rate_limit": 429,
}


def request_lines(batch: Batch, requests: Sequence[Encoded], path: str = CHAT_PATH) -> Iterator[bytes]:
    """Yield the lines of an input file."""
    for call_id, request in zip(batch.call_ids, requests, strict=True):
        yield f'{{"custom_id":"{call_id}","method":"POST","url":"{path}","body":{request.body}}}\n'.encode()


def read_row(line: Any) -> Row:
    """Return a line of an output or error file. vLLM's has a status, and its error beside it."""
    call_id, response, error = str(line["custom_id"]), line.get("response") or {}, line.get("error")
    status = int(response.get("status_code") or 200)
    if not error:
        body = response.get("body")
        return Row(call_id, status if body or status >= 400 else 500, body)
    error = error.get("error") or error if isinstance(error, dict) else {"message": str(error)}
    code = error.get("code")
    if code in ("batch_expired", "batch_cancelled"):
        return Row(call_id, NOT_RUN, None)
    if status < 400:
        kinds = f"{code} {error.get('type')} {error.get('error_type')}"
        named = next((status for kind, status in _STATUSES.items() if kind in kinds), 500)
        status = code if isinstance(code, int) and code >= 400 else named
    return Row(call_id, status, {"error": error})


class OpenAIBatches(BatchApi):
    """Uploads a file of rows, and labels its batch through `metadata`."""

    def __init__(self, endpoint: Endpoint) -> None:
        super().__init__(endpoint)
        model: Any = endpoint.connect()
        self.codec = LibraryCodec(endpoint) if model.batch_max_requests else ChatCodec(endpoint)
        self._path: Any = "/v1/responses" if model.batch_max_requests else CHAT_PATH
        self._client = model.client.with_options(max_retries=0, timeout=600)

    async def submit(self, batch: Batch, requests: Sequence[Encoded]) -> str:
        content = b"".join(request_lines(batch, requests, self._path))
        with self.calling():
            file = await self._client.files.create(file=("requests.jsonl", content), purpose="batch")
        try:
            with self.calling(creates=True):
                created = await self._client.batches.create(
                    input_file_id=file.id,
                    endpoint=self._path,
                    completion_window="24h",
                    metadata={LABEL: batch.id},
                )
                return str(created.id)
        except ServiceError as error:
            if not error.in_doubt:  # Or the traces would stay in the account's files for a month.
                with suppress(ServiceError), self.calling():
                    await self._client.files.delete(file.id)
            raise

    async def find(self, batch: Batch) -> list[str]:
        with self.calling():
            async for listed in self._client.batches.list(limit=100):
                if (listed.metadata or {}).get(LABEL) == batch.id:
                    return [listed.id]
                if listed.created_at < batch.created - 24 * CLOCK_SLACK_SECONDS:
                    break
        return []

    async def results(self, batch: Batch, name: str) -> Results | None:
        with self.calling():
            found = await self._client.batches.retrieve(name)
            if found.status not in ENDED:
                return None
            results = Results(found.status, missing_are_free=found.status != "completed")
            for file_id in filter(None, [found.output_file_id, found.error_file_id]):
                results.read((await self._client.files.content(file_id)).content.splitlines(), read_row)
            for error in (found.errors and found.errors.data) or ():
                if error.line:
                    refusal = {"error": {"message": error.message, "code": error.code}}
                    results.rows.append(Row(batch.call_id(error.line - 1), 400, refusal))
                results.errors.append(f"{error.message} ({error.code})")
        return results
